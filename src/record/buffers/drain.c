#include "src/record/buffers/drain.h"

#include "src/record/buffers/history.h"
#include "support/cursor.h"
#include "support/vec.h"

#include <unistd.h>

/* Snapshots keep the ended threads' history up to this many times one thread's. */
#define RETIRED_HISTORIES 16

/* For snapshots, a SWITCH or ITRACE_START record is kept in a slot of this size. A switch can leave
 * less trace than that, so their history is larger than the trace's, up to a total for all CPUs. */
#define SWITCH_SLOT 64
#define SWITCHES_PER_TRACE 4
#define SWITCHES_TOTAL_MAX (UINT64_C(128) << 20)

/* If this many bytes before the last snapshot's end have changed, the ring has wrapped since. */
#define FINGERPRINT 1024

/* A ring, and the trace that came from it. */
struct stream {
	struct drain *drain;
	struct ring *ring; /* NULL once retired */
	uint32_t index;
	int32_t cpu, tid;
	uint64_t tail;     /* up to where the ring has been read */
	uint64_t position; /* up to where the file has the trace */
	struct history trace, switches;
	uint64_t paused_at; /* the hardware's head at the last snapshot */
	struct history before_pause;
};

struct drain {
	struct drain_setup setup;
	struct drain_totals totals;
	VEC(struct stream *) live;
	VEC(struct stream *) retired; /* those with trace, oldest first */

	uint64_t retired_bytes; /* in their histories */
	size_t first_unsaved;   /* the earlier ones have no history */
	uint32_t next_index, cpu_ring_count;
};

struct drain *drain_new(const struct drain_setup *setup)
{
	struct drain *drain = calloc(1, sizeof(*drain));

	if (drain)
		drain->setup = *setup;
	return drain;
}

static void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	ring_free(stream->ring);
	history_free(&stream->trace);
	history_free(&stream->switches);
	history_free(&stream->before_pause);
	free(stream);
}

void drain_free(struct drain *drain)
{
	if (!drain)
		return;
	for (size_t i = 0; i < drain->live.count; i++)
		stream_free(drain->live.items[i]);
	for (size_t i = 0; i < drain->retired.count; i++)
		stream_free(drain->retired.items[i]);
	vec_free(&drain->live);
	vec_free(&drain->retired);

	free(drain);
}

struct drain_totals drain_totals(const struct drain *drain)
{
	return drain->totals;
}

int drain_add(struct drain *drain, struct ring *ring, struct pttrace_error *error)
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream || !vec_push(&drain->live, stream)) {
		free(stream);
		ring_free(ring);
		return error_nomem(error);
	}
	*stream = (struct stream){
		.drain = drain,
		.ring = ring,
		.cpu = ring->cpu,
		.tid = ring->tid,
		.trace.size = drain->setup.snapshot_size,
		.before_pause.size = FINGERPRINT,
	};
	drain->cpu_ring_count += ring->cpu >= 0;
	if (ring->aux)
		stream->index = drain->next_index++;
	return 0;
}

static int take_mapping(struct drain *drain, const struct perf_event_header *record,
			const struct perf_trailer *who, struct pttrace_error *error)
{
	struct cursor body =
		cursor_over(record + 1, (const char *)who - (const char *)(record + 1));
	const struct perf_mmap2 *fixed = cursor_take(&body, sizeof(*fixed));
	struct perf_mapping mapping = { .path = cursor_string(&body) };
	struct perf_trailer owner = *who;

	if (!fixed || body.failed)
		return ring_damaged(error);
	mapping.start = fixed->start;
	mapping.size = fixed->size;
	mapping.offset = fixed->offset;
	if (!(record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)) {
		mapping.major = fixed->file.major;
		mapping.minor = fixed->file.minor;
		mapping.inode = fixed->file.inode;
	} else if (fixed->id.size <= BUILD_ID_MAX) {
		mapping.build_id.size = fixed->id.size;
		memcpy(mapping.build_id.bytes, fixed->id.bytes, fixed->id.size);
	}
	owner.pid = fixed->pid;
	owner.tid = fixed->tid;
	drain->setup.on_mapping(drain->setup.context, &mapping, &owner);
	return 0;
}

static uint64_t switch_history_size(const struct drain *drain)
{
	uint64_t size = drain->setup.snapshot_size * SWITCHES_PER_TRACE;

	while (size * drain->cpu_ring_count > SWITCHES_TOTAL_MAX)
		size /= 2;
	return size;
}

static int keep_switch(struct stream *stream, const struct perf_event_header *record,
		       struct pttrace_error *error)
{
	uint8_t slot[SWITCH_SLOT] = { 0 };

	if (record->size > sizeof(slot))
		return ring_damaged(error);
	if (!stream->switches.size)
		stream->switches.size = switch_history_size(stream->drain);
	memcpy(slot, record, record->size);
	return history_add(&stream->switches, slot, sizeof(slot)) ? 0 : error_nomem(error);
}

static int take_record(void *context, const struct perf_event_header *record,
		       struct pttrace_error *error)
{
	struct stream *stream = context;
	struct drain *drain = stream->drain;
	const struct perf_trailer *who = perf_trailer_of(record);
	int taken =
		stream->ring->on_record ? stream->ring->on_record(stream->ring, record, error) : 0;

	if (taken)
		return taken;
	if (!who)
		return ring_damaged(error);
	switch (record->type) {
	case PERF_RECORD_MMAP2:
		return take_mapping(drain, record, who, error);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_ITRACE_START:
		/* A flight recorder runs for days, and these would fill its file. */
		if (drain->setup.snapshot_size)
			return keep_switch(stream, record, error);
		break;
	case PERF_RECORD_AUX:
		if (stream->ring->overwrites)
			return 0;
		break;
	case PERF_RECORD_LOST:
		drain->totals.lost_records += ((const uint64_t *)(record + 1))[1];
		break;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		break;
	default:
		return 0;
	}
	perf_writer_record(drain->setup.writer, record);
	return 0;
}

static void write_trace(struct stream *stream, uint64_t position, const struct iovec parts[2])
{
	const struct drain_setup *setup = &stream->drain->setup;
	struct perf_aux aux = {
		.index = stream->index,
		.cpu = stream->cpu,
		.tid = stream->tid,
		.position = position,
		.reference = setup->read_tsc(setup->context),
		.parts = { parts[0], parts[1] },
	};
	uint64_t taken = perf_writer_aux(setup->writer, &aux);

	if (taken)
		stream->position = position + taken;
}

static int take_trace(struct stream *stream, uint64_t head, struct pttrace_error *error)
{
	struct ring *ring = stream->ring;
	uint64_t tail = stream->tail;
	struct iovec parts[2];

	if (head == tail)
		return 0;
	if (head - tail > ring->aux_size)
		return ring_damaged(error);
	ring_span(ring->aux, ring->aux_size, tail, head, parts);
	if (!stream->drain->setup.snapshot_size)
		write_trace(stream, stream->position, parts);
	else if (!history_add_span(&stream->trace, parts))
		return error_nomem(error);
	stream->drain->totals.trace_bytes += head - tail;
	stream->tail = head;
	/* With the tail inside a page, the PT driver can put its STOP entry behind the head, and
	 * the hardware then overwrites trace that has not been read. */
	if (ring->is_hardware)
		head -= head % getpagesize();
	__atomic_store_n(&ring->control->aux_tail, head, __ATOMIC_RELEASE);
	return 1;
}

static int drain_stream(struct stream *stream, struct pttrace_error *error)
{
	struct ring *ring = stream->ring;
	/* Read first, so that a file cut short has the mappings of all the trace that it has. */
	uint64_t head = __atomic_load_n(&ring->control->aux_head, __ATOMIC_ACQUIRE);
	int records = ring_read(ring, take_record, stream, error), trace = 0;

	if (records >= 0 && ring->aux && !ring->overwrites)
		trace = take_trace(stream, head, error);
	if (records < 0 || trace < 0)
		return -1;
	if ((records || trace) && ring->on_drained)
		ring->on_drained(ring);
	return 0;
}

int drain_all(struct drain *drain, struct pttrace_error *error)
{
	int result = 0;

	/* One damaged ring must not cost the others their last trace. */
	for (size_t i = 0; i < drain->live.count; i++)
		result |= drain_stream(drain->live.items[i], error);
	return result;
}

static void forget_oldest_retired(struct drain *drain)
{
	struct stream *stream = drain->retired.items[drain->first_unsaved++];

	drain->retired_bytes -= history_held(&stream->trace);
	history_free(&stream->trace);
	history_free(&stream->switches);
}

static int keep_retired(struct drain *drain, struct stream *stream, struct pttrace_error *error)
{
	if (!vec_push(&drain->retired, stream)) {
		stream_free(stream);
		return error_nomem(error);
	}
	drain->retired_bytes += history_held(&stream->trace);
	while (drain->retired_bytes > RETIRED_HISTORIES * drain->setup.snapshot_size)
		forget_oldest_retired(drain);
	return 0;
}

int drain_retire(struct drain *drain, struct ring *ring, struct pttrace_error *error)
{
	for (size_t i = drain->live.count; i--;) {
		struct stream *stream = drain->live.items[i];
		bool has_trace = ring->aux;
		int result;

		if (stream->ring != ring)
			continue;
		result = drain_stream(stream, error);
		drain->live.items[i] = drain->live.items[--drain->live.count];
		ring_free(ring);
		stream->ring = NULL;
		if (has_trace)
			return keep_retired(drain, stream, error) | result;
		stream_free(stream);
		return result;
	}
	return 0;
}

/* Otherwise readers would give the trace from before @oldest to its thread. */
static void mark_forgotten_switches(struct stream *stream, const struct perf_event_header *oldest)
{
	const uint64_t id_and_count[2] = { 0 };

	perf_writer_event(stream->drain->setup.writer, PERF_RECORD_LOST, 0, id_and_count,
			  sizeof(id_and_count), perf_trailer_of(oldest));
}

static void save_switches(struct stream *stream)
{
	struct iovec parts[2];

	history_span(&stream->switches, parts);
	if (stream->switches.total > stream->switches.size && stream->ring &&
	    stream->ring->overwrites)
		mark_forgotten_switches(stream, parts[0].iov_base);
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		for (size_t at = 0; at < parts[i].iov_len; at += SWITCH_SLOT)
			perf_writer_record(stream->drain->setup.writer,
					   (void *)((char *)parts[i].iov_base + at));
	stream->switches.total = 0;
}

/* All of the history goes out, even what an earlier snapshot had: readers know that one snapshot
 * goes on from another only by their overlap. */
static void save_history(struct stream *stream)
{
	struct iovec parts[2];

	if (!stream->trace.total || stream->trace.total == stream->position)
		return;
	history_span(&stream->trace, parts);
	write_trace(stream, stream->trace.total - history_held(&stream->trace), parts);
}

/* The kernel does not say whether the buffer has wrapped, but it hands it out full of zeros. */
static bool has_wrapped(const struct ring *ring, uint64_t head)
{
	for (uint64_t at = head; at < ring->aux_size; at++)
		if (ring->aux[at])
			return true;
	return false;
}

static bool has_wrapped_since_pause(const struct stream *stream)
{
	const struct ring *ring = stream->ring;

	for (uint64_t i = 0; i < FINGERPRINT; i++)
		if (ring->aux[(stream->paused_at - FINGERPRINT + i) & (ring->aux_size - 1)] !=
		    stream->before_pause.bytes[i])
			return true;
	return false;
}

/* The program ran on while the last snapshot was taken. So this one must not overlap it, or
 * readers would join the two without a gap. */
static uint64_t count_new_bytes(const struct stream *stream, uint64_t head)
{
	const struct ring *ring = stream->ring;

	if (!stream->before_pause.total)
		return has_wrapped(ring, head) ? ring->aux_size : head;
	if (has_wrapped_since_pause(stream))
		return ring->aux_size - FINGERPRINT;
	return (head - stream->paused_at) & (ring->aux_size - 1);
}

/* The hardware's head is an offset in the buffer, and is right only while it is paused. */
static bool save_overwritten(struct stream *stream)
{
	const struct ring *ring = stream->ring;
	uint64_t head =
		__atomic_load_n(&ring->control->aux_head, __ATOMIC_ACQUIRE) & (ring->aux_size - 1);
	uint64_t size = count_new_bytes(stream, head);
	struct iovec parts[2];

	ring_span(ring->aux, ring->aux_size, head - size, head, parts);
	write_trace(stream, stream->position, parts);
	stream->paused_at = head;
	ring_span(ring->aux, ring->aux_size, head - FINGERPRINT, head, parts);
	return history_add_span(&stream->before_pause, parts);
}

int drain_snapshot(struct drain *drain, struct pttrace_error *error)
{
	int result = drain_all(drain, error);

	while (drain->first_unsaved < drain->retired.count) {
		save_switches(drain->retired.items[drain->first_unsaved]);
		save_history(drain->retired.items[drain->first_unsaved]);
		forget_oldest_retired(drain);
	}
	for (size_t i = 0; i < drain->live.count; i++) {
		struct stream *stream = drain->live.items[i];

		save_switches(stream);
		if (!stream->ring->overwrites)
			save_history(stream);
		else if (!save_overwritten(stream))
			result = error_nomem(error);
	}
	return result;
}

void drain_mark_ends(struct drain *drain, uint64_t time)
{
	for (size_t i = 0; i < drain->live.count; i++) {
		const struct stream *stream = drain->live.items[i];
		struct perf_trailer who = { stream->tid, stream->tid, time, stream->cpu };

		if (stream->ring->aux)
			perf_writer_lost_trace(drain->setup.writer, stream->position, &who);
	}
}
