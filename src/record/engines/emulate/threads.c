#include "src/record/engines/emulate/threads.h"

#include "decoder/model/crash.h"
#include "src/record/buffers/ring.h"
#include "src/record/engines/emulate/block.h"
#include "src/record/engines/emulate/packet.h"
#include "support/now.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#define UNTRACED_PROGRAMS_NAMED 5

static struct thread_slot *slot_of(const struct ring *ring)
{
	return (struct thread_slot *)ring->control;
}

/* By slot; NULL where there is none. */
typedef VEC(struct ring *) ring_list;

static ring_list *rings_of(struct process_channel *channel)
{
	return (ring_list *)channel->state;
}

static uint64_t slot_offset(const struct process_channel *channel, uint32_t index)
{
	const struct channel_layout *layout = &channel->channels->setup.layout;

	return layout->header_size + index * layout->slot_size;
}

static int adopt(struct emulated_threads *threads, struct process_channel *channel, uint32_t index,
		 struct pttrace_error *error)
{
	struct ring *ring = ring_map_shared(channel->fd, slot_offset(channel, index),
					    DATA_RING_SIZE, threads->aux_size);

	if (!ring)
		return error_os(error, errno, "cannot map a thread's trace buffer");
	ring->tid = slot_of(ring)->tid;
	if (recorder_add_ring(threads->recorder, ring, error))
		return -1;
	rings_of(channel)->items[index] = ring;
	return 0;
}

static bool make_private(int fd, void *view, uint64_t offset, size_t size)
{
	return mmap(view, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
		    offset) != MAP_FAILED;
}

/* Adds the branches that filled no packet, and an interrupt, which says where the thread was.
 * It may still run, so this goes into a private view of its ring. */
static int end_trace(struct process_channel *channel, uint32_t index, struct pttrace_error *error)
{
	uint64_t offset = slot_offset(channel, index);
	struct ring *ring = rings_of(channel)->items[index];
	cpu_state_t cpu = slot_of(ring)->cpu;
	uint64_t head = cpu[CPU_PROGRESS] >> 8;
	uint8_t packets[32], *end = packets;

	if (block_kind(cpu[CPU_BLOCK]) != BLOCK_KERNEL) {
		if (!make_private(channel->fd, ring->control, offset, PAGE) ||
		    !make_private(channel->fd, ring->aux, offset + PAGE + DATA_RING_SIZE,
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

static void report_end(struct emulated_threads *threads, const struct thread_slot *slot)
{
	struct perf_trailer who = { slot->pid, slot->tid, slot->end_time };

	if (!who.time)
		who.time = monotonic_now();
	perf_writer_task(threads->recorder->writer, PERF_RECORD_EXIT, who.pid, who.pid, &who);
	if (slot->crash.signal)
		recorder_crash(threads->recorder,
			       &(struct crash){ who.time, slot->crash.ip, slot->crash.address,
						who.pid, who.tid, slot->crash.signal,
						slot->crash.code, .has_ip = true });
	if (slot->untraced[0] && threads->untraced_programs++ < UNTRACED_PROGRAMS_NAMED)
		recorder_say(threads->recorder, MESSAGE_WARNING, "%.*s",
			     (int)sizeof(slot->untraced), slot->untraced);
}

static bool has_ended(const struct thread_slot *slot)
{
	/* An exec hands the slot on while neither emulator holds it. */
	return !is_alive(&slot->thread) && !slot->in_exec && !is_alive(&slot->thread);
}

static int retire(struct emulated_threads *threads, struct process_channel *channel, uint32_t index,
		  bool ended, struct pttrace_error *error)
{
	struct shared_header *header = channel_reader_header(channel->reader);
	struct ring *ring = rings_of(channel)->items[index];
	struct thread_slot last = *slot_of(ring);

	if (end_trace(channel, index, error))
		return -1;
	rings_of(channel)->items[index] = NULL;
	if (recorder_retire_ring(threads->recorder, ring, error))
		return -1;
	if (!ended)
		return 0;
	report_end(threads, &last);
	/* Gives the memory back, and leaves zeros for the next thread. */
	if (!fallocate(channel->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		       slot_offset(channel, index), channel->channels->setup.layout.slot_size))
		header->states[index] = SLOT_FREE;
	else
		header->states[index] = SLOT_CLAIMED;
	return 0;
}

enum visit {
	VISIT_RUNNING,
	VISIT_LAST, /* the process runs on */
	VISIT_EXITED,
};

static int visit_slots(struct emulated_threads *threads, struct process_channel *channel,
		       enum visit visit, struct pttrace_error *error)
{
	struct shared_header *header = channel_reader_header(channel->reader);
	ring_list *rings = rings_of(channel);

	if (header->triggered)
		recorder_trigger(threads->recorder);
	if (!vec_extend(rings, channel_reader_slot_count(channel->reader)))
		return error_nomem(error);
	for (uint32_t i = 0; i < rings->count; i++) {
		struct thread_slot *slot;
		bool ended;

		if (!rings->items[i] && header->states[i] == SLOT_LIVE &&
		    adopt(threads, channel, i, error))
			return -1;
		if (!rings->items[i])
			continue;
		slot = slot_of(rings->items[i]);
		ended = visit == VISIT_EXITED || has_ended(slot);
		if (visit == VISIT_RUNNING && !ended)
			slot->control.aux_head = slot->cpu[CPU_PROGRESS] >> 8;
		else if (retire(threads, channel, i, ended, error))
			return -1;
	}
	return 0;
}

static int finish_process(void *context, struct process_channel *channel, bool exited,
			  struct pttrace_error *error)
{
	const struct shared_header *header = channel_reader_header(channel->reader);
	struct emulated_threads *threads = context;

	threads->untraced_threads += header->untraced_threads;
	if (header->refused_reservation)
		recorder_say(
			threads->recorder, MESSAGE_WARNING,
			"process %d was refused %" PRIu64
			" GiB of address space, which is more than the emulator can keep track of; use another engine",
			channel->pid, header->refused_reservation >> 30);
	return visit_slots(threads, channel, exited ? VISIT_EXITED : VISIT_LAST, error);
}

static void release_process(struct process_channel *channel)
{
	vec_free(rings_of(channel));
}

int threads_open(struct emulated_threads *threads, struct recorder *recorder,
		 const struct shared_settings *settings, const int *files,
		 struct pttrace_error *error)
{
	struct channels_setup setup = {
		.layout = layout_of(settings),
		.state_size = sizeof(ring_list),
		.files = files + HANDED_CHANNEL + 1,
		.file_count = HANDED_COUNT - 1,
		.context = threads,
		.finish = finish_process,
		.release = release_process,
	};

	*threads = (struct emulated_threads){ recorder, channels_new(recorder, &setup, error),
					      settings->aux_size };
	return threads->channels ? 0 : -1;
}

int threads_update(struct emulated_threads *threads, struct pttrace_error *error)
{
	for (size_t i = 0; i < threads->channels->open.count; i++)
		if (visit_slots(threads, threads->channels->open.items[i], VISIT_RUNNING, error))
			return -1;
	return 0;
}

int threads_finish(struct emulated_threads *threads, struct pttrace_error *error)
{
	int result = channels_stop(threads->channels, error);

	if (threads->untraced_programs > UNTRACED_PROGRAMS_NAMED)
		recorder_say(threads->recorder, MESSAGE_WARNING,
			     "%" PRIu64 " more programs ran untraced",
			     threads->untraced_programs - UNTRACED_PROGRAMS_NAMED);
	if (threads->untraced_threads)
		recorder_say(threads->recorder, MESSAGE_WARNING,
			     "%" PRIu64 " threads ran untraced: there was no trace buffer for them",
			     threads->untraced_threads);
	return result;
}
