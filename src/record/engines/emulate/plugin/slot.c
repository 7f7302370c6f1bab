/* A thread's slot in the channel, and the records that it writes there. */
#include "decoder/perfdata/writer.h"
#include "src/record/engines/emulate/plugin/plugin.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* How long a thread waits for the recorder to free the slots of threads that ended. */
#define CLAIM_TIMEOUT_NS 1000000000

bool wait_for_recorder(uint32_t *seen)
{
	struct channel_header *channel = &process.shared->channel;
	bool is_open = channel_wait(channel, *seen);

	*seen = channel->progress;
	return is_open;
}

static void *map_private(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		abort(); /* as QEMU itself does without memory */
	return memory;
}

void channel_replace(void)
{
	struct channel_layout layout = layout_of(&process.settings);
	struct shared_header *parent = process.shared, *own = NULL;
	int files[HANDED_COUNT];

	if (recorder_listens() &&
	    channel_request(&process.settings.address, &parent->channel, files, HANDED_COUNT)) {
		own = channel_map_header(files[HANDED_CHANNEL], &layout);
		for (int i = 0; i < HANDED_COUNT; i++)
			close(files[i]);
	}
	if (!own) {
		parent->untraced_threads++;
		own = map_private(HEADER_SIZE);
		own->channel.recorder = FUTEX_OWNER_DIED;
	}
	process.shared = own;
	munmap(parent, HEADER_SIZE);
}

static int claim_free_slot(void)
{
	struct shared_header *shared = process.shared;

	for (uint32_t i = 0; i < shared->channel.slot_capacity; i++) {
		unsigned char state = SLOT_FREE;
		uint32_t used = shared->channel.slot_count;

		if (shared->states[i] != SLOT_FREE ||
		    !atomic_compare_exchange_strong(&shared->states[i], &state, SLOT_CLAIMED))
			continue;
		while (used <= i &&
		       !atomic_compare_exchange_weak(&shared->channel.slot_count, &used, i + 1))
			continue;
		return (int)i;
	}
	return -1;
}

static int claim(void)
{
	uint64_t deadline = monotonic_now() + CLAIM_TIMEOUT_NS;
	uint32_t seen = 0;
	int index = -1;

	while (recorder_listens() && (index = claim_free_slot()) < 0 && monotonic_now() < deadline)
		wait_for_recorder(&seen);
	return index;
}

static uint64_t mapped_size(void)
{
	return layout_of(&process.settings).slot_size + PAGE;
}

/* A last page shows the AUX ring's first, so that no packet has to be split. */
static struct thread_slot *map_slot(int index)
{
	struct channel_layout layout = layout_of(&process.settings);
	uint8_t *slot = channel_map_slot(&process.shared->channel, &layout, index, PAGE);

	if (!slot)
		return NULL;
	if (mremap(slot + PAGE + DATA_RING_SIZE, 0, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
		   slot + layout.slot_size) != MAP_FAILED)
		return (struct thread_slot *)slot;
	munmap(slot, mapped_size());
	return NULL;
}

/* Takes the trace of a thread that is not recorded, so that no other code needs to know. */
static struct thread_slot *map_sink(void)
{
	process.shared->untraced_threads++;
	return map_private(mapped_size());
}

void slot_open(struct guest_thread *thread, int inherited)
{
	int index = inherited >= 0 ? inherited : claim();
	struct thread_slot *slot = index >= 0 ? map_slot(index) : NULL;

	if (!slot) {
		slot = map_sink();
		index = inherited = -1;
	}
	thread->slot = slot;
	thread->slot_index = index;
	thread->block = BLOCK_KERNEL;
	trace_open(&thread->trace, slot);
	trace_commit(&thread->trace, thread->block);
	liveness_init(&slot->thread);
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
	munmap(thread->slot, mapped_size());
}

static uint64_t put(struct thread_slot *slot, uint64_t position, const void *bytes, size_t size)
{
	uint8_t *ring = (uint8_t *)slot + PAGE;

	for (size_t i = 0; i < size; i++)
		ring[position++ % DATA_RING_SIZE] = ((const uint8_t *)bytes)[i];
	return position;
}

void slot_record(struct guest_thread *thread, uint64_t time, struct perf_event_header header,
		 const void *body)
{
	struct thread_slot *slot = thread->slot;
	struct perf_trailer trailer = { slot->pid, slot->tid, time };
	size_t size = header.size, padding = -size % 8;
	uint64_t head = slot->control.data_head;
	uint32_t seen = 0;

	header.size = sizeof(header) + size + padding + sizeof(trailer);
	while (head + header.size - __atomic_load_n(&slot->control.data_tail, __ATOMIC_ACQUIRE) >
	       DATA_RING_SIZE)
		if (thread->slot_index < 0 || !wait_for_recorder(&seen))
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
