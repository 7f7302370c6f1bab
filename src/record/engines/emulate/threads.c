#include "src/record/engines/emulate/threads.h"

#include "src/record/buffers/ring.h"
#include "src/record/engines/emulate/block.h"
#include "src/record/engines/emulate/packet.h"
#include "support/now.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#define UNTRACED_PROGRAMS_NAMED 5

static struct slot *slot_of(const struct ring *ring)
{
	return (struct slot *)ring->control;
}

static int adopt(struct threads *threads, uint32_t index, struct pttrace_error *error)
{
	const struct shared_settings *settings = &threads->memory->settings;
	struct ring *ring =
		ring_map_shared(threads->memory->files[HANDED_MEMORY], slot_offset(settings, index),
				DATA_RING_SIZE, settings->aux_size);

	if (!ring)
		return error_os(error, errno, "cannot map a thread's trace buffer");
	ring->tid = slot_of(ring)->tid;
	if (recorder_add_ring(threads->recorder, ring, error))
		return -1;
	threads->rings.items[index] = ring;
	return 0;
}

static bool make_private(const struct threads *threads, void *view, uint64_t offset, size_t size)
{
	return mmap(view, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
		    threads->memory->files[HANDED_MEMORY], offset) != MAP_FAILED;
}

/* Adds the branches that filled no packet, and an interrupt, which says where the thread was.
 * It may still run, so this goes into a private view of its ring. */
static int end_trace(struct threads *threads, uint32_t index, struct pttrace_error *error)
{
	uint64_t offset = slot_offset(&threads->memory->settings, index);
	struct ring *ring = threads->rings.items[index];
	cpu_state_t cpu = slot_of(ring)->cpu;
	uint64_t head = cpu[CPU_PROGRESS] >> 8;
	uint8_t packets[32], *end = packets;

	if (block_kind(cpu[CPU_BLOCK]) != BLOCK_KERNEL) {
		if (!make_private(threads, ring->control, offset, PAGE) ||
		    !make_private(threads, ring->aux, offset + PAGE + DATA_RING_SIZE,
				  ring->aux_size))
			return error_os(error, errno, "cannot map a thread's trace buffer");
		end = packet_tnt(end, cpu[CPU_PROGRESS] & 0xff);
		end = packet_ip(end, PACKET_FUP, block_start(cpu[CPU_BLOCK]), NO_LAST_IP);
		end = packet_pgd(end);
	}
	for (const uint8_t *byte = packets; byte < end; byte++)
		ring->aux[head++ % ring->aux_size] = *byte;
	ring->control->aux_head = head;
	return 0;
}

static void report_end(struct threads *threads, const struct slot *slot)
{
	struct perf_trailer who = { slot->pid, slot->tid, slot->end_time };

	if (!who.time)
		who.time = monotonic_now();
	perf_writer_task(threads->recorder->writer, PERF_RECORD_EXIT, who.pid, who.pid, &who);
	if (slot->untraced[0] && threads->untraced_programs++ < UNTRACED_PROGRAMS_NAMED)
		recorder_say(threads->recorder, MESSAGE_WARNING, "%.*s",
			     (int)sizeof(slot->untraced), slot->untraced);
}

static bool has_ended(const struct slot *slot)
{
	/* An exec hands the slot on while neither emulator holds it. */
	return !is_alive(&slot->thread) && !slot->in_exec && !is_alive(&slot->thread);
}

static int retire(struct threads *threads, uint32_t index, struct pttrace_error *error)
{
	struct memory *memory = threads->memory;
	struct ring *ring = threads->rings.items[index];
	bool ended = has_ended(slot_of(ring));
	struct slot last = *slot_of(ring);

	if (end_trace(threads, index, error))
		return -1;
	threads->rings.items[index] = NULL;
	if (recorder_retire_ring(threads->recorder, ring, error))
		return -1;
	if (!ended)
		return 0;
	report_end(threads, &last);
	/* Gives the memory back, and leaves zeros for the next thread. */
	if (!fallocate(memory->files[HANDED_MEMORY], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		       slot_offset(&memory->settings, index), slot_size(&memory->settings)))
		memory->header->states[index] = SLOT_FREE;
	else
		memory->header->states[index] = SLOT_CLAIMED;
	return 0;
}

static int visit_slots(struct threads *threads, bool is_last, struct pttrace_error *error)
{
	struct shared_header *header = threads->memory->header;
	uint32_t used = header->slots_used;

	if (used > threads->memory->settings.slot_count)
		used = threads->memory->settings.slot_count;
	if (!vec_extend(&threads->rings, used))
		return error_nomem(error);
	for (uint32_t i = 0; i < threads->rings.count; i++) {
		struct slot *slot;

		if (!threads->rings.items[i] && header->states[i] == SLOT_LIVE &&
		    adopt(threads, i, error))
			return -1;
		if (!threads->rings.items[i])
			continue;
		slot = slot_of(threads->rings.items[i]);
		if (!is_last && !has_ended(slot))
			slot->control.aux_head = slot->cpu[CPU_PROGRESS] >> 8;
		else if (retire(threads, i, error))
			return -1;
	}
	return 0;
}

int threads_update(struct threads *threads, struct pttrace_error *error)
{
	return visit_slots(threads, false, error);
}

int threads_finish(struct threads *threads, struct pttrace_error *error)
{
	if (visit_slots(threads, true, error))
		return -1;
	if (threads->untraced_programs > UNTRACED_PROGRAMS_NAMED)
		recorder_say(threads->recorder, MESSAGE_WARNING, "%llu more programs ran untraced",
			     (unsigned long long)threads->untraced_programs -
				     UNTRACED_PROGRAMS_NAMED);
	return 0;
}
