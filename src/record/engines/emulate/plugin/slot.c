/* A thread's slot in the shared memory, and the records that it writes there. */
#include "decoder/perfdata/writer.h"
#include "src/record/engines/emulate/plugin/plugin.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
	NAP_NS = 500 * 1000,
	CLAIM_TRIES = 2000, /* naps, for the recorder to free the slots of threads that ended */
};

bool wait_for_recorder(void)
{
	if (!recorder_listens())
		return false;
	nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
	return true;
}

static int claim(void)
{
	struct shared_header *shared = process.shared;

	for (int tries = 0; tries < CLAIM_TRIES && recorder_listens(); tries++) {
		for (unsigned i = 0; i < process.settings.slot_count; i++) {
			unsigned char state = SLOT_FREE;
			unsigned used = shared->slots_used;

			if (shared->states[i] != SLOT_FREE ||
			    !atomic_compare_exchange_strong(&shared->states[i], &state,
							    SLOT_CLAIMED))
				continue;
			while (used <= i &&
			       !atomic_compare_exchange_weak(&shared->slots_used, &used, i + 1))
				continue;
			return (int)i;
		}
		wait_for_recorder();
	}
	return -1;
}

/* There is no descriptor to map from, but mremap() with an old size of 0 maps shared memory again,
 * and further. A last page shows the AUX ring's first, so that no packet has to be split. */
static struct slot *map_slot(int index)
{
	uint64_t offset = slot_offset(&process.settings, index),
		 size = slot_size(&process.settings);
	uint8_t *slot = mremap(process.shared, 0, offset + size + PAGE, MREMAP_MAYMOVE);

	if (slot == MAP_FAILED)
		return NULL;
	munmap(slot, offset);
	slot += offset;
	if (mremap(slot + PAGE + DATA_RING_SIZE, 0, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
		   slot + size) != MAP_FAILED)
		return (struct slot *)slot;
	munmap(slot, size + PAGE);
	return NULL;
}

/* Takes the trace of a thread that is not recorded, so that no other code needs to know. */
static struct slot *map_sink(void)
{
	void *slot = mmap(NULL, slot_size(&process.settings) + PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (slot == MAP_FAILED)
		abort(); /* as QEMU itself does without memory */
	process.shared->untraced_threads++;
	return slot;
}

void slot_open(struct guest_thread *thread, int inherited)
{
	int index = inherited >= 0 ? inherited : claim();
	struct slot *slot = index >= 0 ? map_slot(index) : NULL;

	if (!slot) {
		slot = map_sink();
		index = inherited = -1;
	}
	thread->slot = slot;
	thread->slot_index = index;
	thread->block = BLOCK_KERNEL;
	trace_open(&thread->trace, slot);
	trace_commit(&thread->trace, thread->block);
	life_init(&slot->thread);
	pthread_mutex_lock(&slot->thread);
	slot->pid = getpid();
	slot->tid = gettid();
	slot->end_time = 0;
	slot->in_exec = false;
	if (index >= 0 && inherited < 0)
		process.shared->states[index] = SLOT_LIVE;
}

void slot_unmap(struct guest_thread *thread)
{
	munmap(thread->slot, slot_size(&process.settings) + PAGE);
}

static uint64_t put(struct slot *slot, uint64_t position, const void *bytes, size_t size)
{
	uint8_t *ring = (uint8_t *)slot + PAGE;

	for (size_t i = 0; i < size; i++)
		ring[position++ % DATA_RING_SIZE] = ((const uint8_t *)bytes)[i];
	return position;
}

void slot_record(struct guest_thread *thread, uint64_t time, struct perf_event_header header,
		 const void *body)
{
	struct slot *slot = thread->slot;
	struct perf_trailer trailer = { slot->pid, slot->tid, time };
	size_t size = header.size, padding = -size % 8;
	uint64_t head = slot->control.data_head;

	header.size = sizeof(header) + size + padding + sizeof(trailer);
	while (head + header.size - __atomic_load_n(&slot->control.data_tail, __ATOMIC_ACQUIRE) >
	       DATA_RING_SIZE)
		if (thread->slot_index < 0 || !wait_for_recorder())
			return;
	head = put(slot, head, &header, sizeof(header));
	head = put(slot, head, body, size);
	head = put(slot, head, &(uint64_t){ 0 }, padding);
	head = put(slot, head, &trailer, sizeof(trailer));
	__atomic_store_n(&slot->control.data_head, head, __ATOMIC_RELEASE);
}

void slot_record_name(struct guest_thread *thread, bool is_exec)
{
	struct {
		int32_t pid, tid;
		char name[16];
	} body = { thread->slot->pid, thread->slot->tid };
	struct perf_event_header header = { PERF_RECORD_COMM,
					    is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0,
					    sizeof(body) };

	prctl(PR_GET_NAME, body.name);
	slot_record(thread, trace_reserve_time(&thread->trace), header, &body);
}
