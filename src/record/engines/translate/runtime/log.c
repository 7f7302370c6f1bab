/* The runtime's own records in the call log, and all else that goes to the recorder. */
#include "src/record/engines/translate/runtime/assembler.h"
#include "src/record/engines/translate/runtime/cache.h"

#include <sys/param.h>

/* The recorder is woken when a ring is this many parts full, so that writing seldom waits. */
#define WAKE_FRACTION 8
#define LOG_SLACK 256 /* for the runtime's small records */
#define CALLS_KEPT (CALL_DEPTH_MAX / 2)

static uint8_t *log_end(struct thread_slot *slot)
{
	return slot->log + cursor_log_size(slot->cursor);
}

static void commit(struct thread_slot *slot, const uint8_t *end)
{
	uint64_t size = end - log_end(slot);

	atomic_store_explicit(&slot->cursor, slot->cursor + (size << CURSOR_LOG_SHIFT),
			      memory_order_release);
}

static void put_ticks(struct thread_slot *slot, enum call_tag tag, uint64_t ticks)
{
	uint8_t *at = log_end(slot);

	put_8(&at, tag);
	put_64(&at, ticks);
	slot->not_last_stamp = ~ticks;
	commit(slot, at);
}

void log_time(struct runtime_thread *thread, uint64_t ticks)
{
	put_ticks(thread->slot, CALL_TIME, ticks);
}

void log_pause(struct runtime_thread *thread)
{
	put_ticks(thread->slot, CALL_PAUSE, ticks_now());
	thread->slot->pause_end = (uint64_t)log_end(thread->slot) - 8;
}

void log_branch(struct runtime_thread *thread, enum call_branch kind, uint64_t address, uint64_t sp)
{
	uint8_t *at = log_end(thread->slot);

	put_8(&at, CALL_BRANCH);
	put_8(&at, kind);
	put_64(&at, address);
	put_64(&at, sp);
	commit(thread->slot, at);
}

/* It is no call, and never matches. */
static struct open_call *bottom_call(struct thread_slot *slot)
{
	return &slot->calls[CALL_DEPTH_MAX - 1];
}

static void put_count(uint8_t *record, enum call_tag tag, unsigned count)
{
	put_8(&record, tag);
	put_8(&record, count);
	put_8(&record, count >> 8);
}

uint8_t *log_room(struct runtime_thread *thread, size_t size)
{
	if (cursor_log_size(thread->slot->cursor) + size + CALL_DEPTH_MAX * sizeof(uint64_t) +
		    LOG_SLACK >
	    LOG_SIZE)
		log_flush(thread);
	return log_end(thread->slot);
}

void log_record(struct runtime_thread *thread, enum call_tag tag, unsigned count,
		const uint8_t *end)
{
	put_count(log_end(thread->slot), tag, count);
	commit(thread->slot, end);
}

/* Most calls return as expected, and then nobody needs their stack pointers. Those of the others
 * are logged afterwards, once. */
static void log_stack_pointers(struct thread_slot *slot)
{
	uint8_t *record = log_end(slot), *at = record + 3;
	unsigned count = 0;

	for (struct open_call *call = innermost_call(slot); call < bottom_call(slot); call++) {
		if (call->status == CALL_UNLOGGED)
			continue;
		if (call->status < CALL_LOGGED)
			break;
		call->status = CALL_SP_LOGGED;
		put_64(&at, call->sp);
		count++;
	}
	put_count(record, CALL_STACK, count);
	if (count)
		commit(slot, at);
}

void log_return(struct runtime_thread *thread, uint64_t to, uint64_t sp, bool always)
{
	struct thread_slot *slot = thread->slot;
	struct open_call *first = innermost_call(slot), *call = first;
	unsigned logged = 0;

	log_stack_pointers(slot);
	for (; call < bottom_call(slot) && call->sp <= sp; call++) {
		logged += call->status == CALL_SP_LOGGED;
		always |= call->status != CALL_UNLOGGED;
	}
	bottom_call(slot)->status = CALL_UNLOGGED;
	put_count(log_end(slot), CALL_DROP, logged);
	slot->cursor += (call - first) * sizeof(*call) + (logged ? 3 << CURSOR_LOG_SHIFT : 0);
	if (always || is_traced(to))
		log_branch(thread, CALL_BRANCH_RETURN, to, sp);
}

void forget_continuations(void)
{
	for (struct runtime_thread *thread = runtime.threads; thread; thread = thread->next) {
		if (thread->is_free)
			continue;
		for (struct open_call *call = innermost_call(thread->slot);
		     call < bottom_call(thread->slot); call++)
			keep_from_matching(call);
	}
}

static void ring_write(struct thread_slot *slot, uint64_t position, const void *bytes, size_t size)
{
	size_t start = position & (settings.ring_size - 1);
	size_t first = MIN(size, settings.ring_size - start);

	memcpy(slot->ring + start, bytes, first);
	memcpy(slot->ring, (const char *)bytes + first, size - first);
}

static bool wait_for_recorder(uint32_t seen)
{
	return !runtime.is_evicting && channel_wait(&runtime.shared->channel, seen);
}

/* Waits for room. The packet is dropped if the recorder is gone. */
static void send_packet(struct thread_slot *slot, struct packet packet, const void *bytes)
{
	struct channel_header *channel = &runtime.shared->channel;
	uint64_t head = slot->head, end = head + packet_span(&packet);

	for (uint32_t seen = channel->progress; end - slot->tail > settings.ring_size;
	     seen = channel->progress)
		if (!wait_for_recorder(seen))
			return;
	ring_write(slot, head, &packet, sizeof(packet));
	ring_write(slot, head + sizeof(packet), bytes, packet.size);
	atomic_store_explicit(&slot->head, end, memory_order_release);
	if ((head ^ end) >= settings.ring_size / WAKE_FRACTION)
		channel_notify(channel);
}

/* In this order, the recorder can tell a chunk that is in the ring from one that is not. */
static void begin_chunk(struct thread_slot *slot, uint64_t ticks, size_t open_calls)
{
	slot->cursor = CURSOR_START - open_calls * sizeof(struct open_call);
	slot->chunk_ticks = ticks;
	slot->not_last_stamp = ~ticks;
	slot->sequence++;
	*bottom_call(slot) = (struct open_call){ .return_address = UINT64_C(1) << 62 };
}

void log_begin(struct runtime_thread *thread)
{
	begin_chunk(thread->slot, ticks_now(), 0);
}

/* No return of a later chunk can refer to these calls. With a filter, the innermost stay all the
 * same, to tell which of them were logged. Returns how many. */
static size_t keep_open_calls(struct thread_slot *slot)
{
	const struct open_call *innermost = innermost_call(slot);
	size_t count = settings.filtered ? MIN(bottom_call(slot) - innermost, CALLS_KEPT) : 0;

	for (size_t i = count; i--;) {
		struct open_call *call = bottom_call(slot) - count + i;

		*call = innermost[i];
		keep_from_matching(call);
		if (call->status != CALL_UNLOGGED)
			call->status = CALL_IN_EARLIER_CHUNK;
	}
	return count;
}

void log_flush(struct runtime_thread *thread)
{
	struct thread_slot *slot = thread->slot;
	uint64_t ticks = ~slot->not_last_stamp;

	log_stack_pointers(slot);
	thread->bytes_flushed += cursor_log_size(slot->cursor);
	send_packet(slot,
		    (struct packet){ slot->chunk_ticks, slot->sequence,
				     cursor_log_size(slot->cursor), PACKET_CHUNK },
		    slot->log);
	begin_chunk(slot, ticks, keep_open_calls(slot));
}

void log_flush_if_full(struct runtime_thread *thread)
{
	uint64_t cursor = thread->slot->cursor;

	if (cursor_log_size(cursor) >= LOG_FULL - LOG_START || (uint16_t)cursor < 256)
		log_flush(thread);
}

void log_packet(struct runtime_thread *thread, enum packet_kind kind, uint32_t value,
		const void *bytes, size_t size)
{
	if (kind != PACKET_START) {
		log_pause(thread);
		log_flush(thread);
	}
	send_packet(thread->slot,
		    (struct packet){ kind == PACKET_START ? thread->born : ticks_now(), value, size,
				     kind },
		    bytes);
}

uint32_t log_new_edge(struct call_edge edge, unsigned *size)
{
	struct shared *shared = runtime.shared;
	uint32_t number = runtime.edge_count++;

	for (uint32_t seen = shared->channel.progress;
	     number - shared->edges_saved >= EDGE_RING && wait_for_recorder(seen);)
		seen = shared->channel.progress;
	shared->edges[number % EDGE_RING] = edge;
	atomic_store_explicit(&shared->edges_made, number + 1, memory_order_release);
	if (number % (EDGE_RING / 2) == EDGE_RING / 2 - 1)
		channel_notify(&shared->channel);

	*size = number < CALL_EDGES_2 ? 2 : number < CALL_EDGES_3 ? 3 : 4;
	if (*size == 2)
		return (CALL_EDGE_2 + (number >> 8)) | (number & 0xff) << 8;
	if (*size == 3)
		return (CALL_EDGE_3 + (number >> 16)) | (number & 0xffff) << 8;
	return (CALL_EDGE_4 + (number >> 24)) | number << 8;
}

struct recorder_reply ask_recorder(const struct runtime_request *request, bool keep)
{
	struct shared *shared = runtime.shared;
	struct recorder_reply reply = { OBSTACLE_PTRACE };
	uint32_t seen, number;

	lock(&runtime.asking);
	shared->request = *request;
	number = runtime.is_evicting ? shared->answered + 1 : ++shared->asked;
	do
		seen = shared->channel.progress;
	while (shared->answered != number && wait_for_recorder(seen));
	if (shared->answered == number)
		reply = shared->reply;
	if (!keep)
		unlock(&runtime.asking);
	return reply;
}
