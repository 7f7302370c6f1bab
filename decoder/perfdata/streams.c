/* Joins each buffer's pieces into one stream, and marks where trace was lost. */
#include "decoder/model/limits.h"
#include "decoder/perfdata/scan.h"
#include "support/sorted.h"

#include <inttypes.h>

/* The stops of one stream that are not yet passed, in order. */
struct stops {
	const struct aux_stop *next, *end;
};

static int compare_pieces(const void *left, const void *right)
{
	const struct aux_piece *a = left, *b = right;

	return a->buffer != b->buffer ? COMPARE(a->buffer, b->buffer)
				      : COMPARE(a->file_offset, b->file_offset);
}

/* Only one of cpu and tid is set by now. */
static int compare_stops(const void *left, const void *right)
{
	const struct aux_stop *a = left, *b = right;

	if (a->cpu != b->cpu || a->tid != b->tid)
		return a->cpu != b->cpu ? COMPARE(a->cpu, b->cpu) : COMPARE(a->tid, b->tid);
	if (a->time != b->time || a->is_unknown != b->is_unknown)
		return a->time != b->time ? COMPARE(a->time, b->time)
					  : COMPARE(a->is_unknown, b->is_unknown);
	return COMPARE(a->offset, b->offset);
}

static bool is_loss(const struct aux_stop *stop)
{
	return stop->flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL);
}

/* Gives each stop its stream's key: a CPU, or a thread and the time of its birth. */
static void sort_stops(struct scan *scan, bool per_cpu)
{
	size_t count = 0;

	for (size_t i = 0; i < scan->stops.count; i++) {
		struct aux_stop stop = scan->stops.items[i];
		const struct thread_life *life =
			per_cpu ? NULL : tasks_life(scan->recording->tasks, stop.tid, stop.time);

		spill_visit(&scan->stops, i);
		stop.time = life ? life->born : 0;
		*(per_cpu ? &stop.tid : &stop.cpu) = -1;
		if (is_loss(&stop) || stop.is_unknown || scan->lost_records)
			scan->stops.items[count++] = stop;
	}
	scan->stops.count = count;
	if (count)
		qsort(scan->stops.items, count, sizeof(struct aux_stop), compare_stops);
}

static size_t stops_before(const struct scan *scan, const struct aux_stop *key)
{
	size_t low = 0, high = scan->stops.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_stops(&scan->stops.items[middle], key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct stops stops_of(const struct scan *scan, const struct aux_stream *stream, bool unknown)
{
	struct aux_stop first = { 0, stream->first_time, stream->tid, stream->cpu, 0, unknown };
	struct aux_stop last = first;

	if (!scan->stops.count)
		return (struct stops){ NULL, NULL };
	last.offset = UINT64_MAX;
	return (struct stops){ scan->stops.items + stops_before(scan, &first),
			       scan->stops.items + stops_before(scan, &last) };
}

static const char *loss_reason(const struct aux_stop *stop)
{
	return stop->flags & PERF_AUX_FLAG_TRUNCATED ? "trace buffer full"
						     : "a hypervisor interrupted tracing";
}

/* Whether @offset can be where the piece's own bytes end and its padding begins. */
static bool is_near_end(const struct aux_piece *piece, uint64_t offset)
{
	return offset > piece->offset && offset - piece->offset <= piece->size &&
	       piece->size - (offset - piece->offset) <= PADDING_MAX;
}

/* Appends the piece, split at each loss. @is_exact says that it has no padding left. */
static bool append_piece(struct aux_stream *stream, struct aux_piece piece, bool is_exact,
			 struct stops *stops)
{
	uint64_t done = 0;

	for (; stops->next != stops->end; stops->next++) {
		const struct aux_stop *stop = stops->next;
		uint64_t at = stop->offset > piece.offset ? stop->offset - piece.offset : 0;

		if (at > piece.size)
			break;
		if (!is_loss(stop))
			continue;
		/* Padding must not complete a packet that was cut. */
		if (!is_exact && is_near_end(&piece, stop->offset))
			piece.size = at;
		if (!aux_append(stream, piece.file_offset + done, at - done, piece.reference) ||
		    !aux_add_break(stream, loss_reason(stop)))
			return false;
		done = at;
	}
	return aux_append(stream, piece.file_offset + done, piece.size - done, piece.reference);
}

/* A full buffer stays so until it is drained, so a stop whose record was lost is at the end of a
 * piece: the last one before the LOST record in the file, or the first one after it. */
static bool is_beside_lost_record(struct stops *unknown, const struct aux_piece *pieces, size_t i)
{
	while (i && unknown->next != unknown->end &&
	       unknown->next->offset < pieces[i - 1].file_offset)
		unknown->next++;
	return unknown->next != unknown->end && unknown->next->offset < pieces[i + 1].file_offset;
}

static bool add_whole_run(const struct scan *scan, struct aux_stream *stream,
			  const struct aux_piece *pieces, size_t count)
{
	struct stops stops = stops_of(scan, stream, false), unknown = stops_of(scan, stream, true);

	for (size_t i = 0; i < count; i++) {
		const struct aux_stop *first = stops.next;
		struct aux_piece piece = pieces[i];
		bool is_last = i + 1 == count;
		bool joins = !is_last && is_near_end(&piece, pieces[i + 1].offset);
		bool end_is_known;

		if (joins)
			piece.size = pieces[i + 1].offset - piece.offset;
		if (!append_piece(stream, piece, joins, &stops))
			return false;
		end_is_known = is_last || !is_beside_lost_record(&unknown, pieces, i) ||
			       (stops.next != first && is_near_end(&piece, stops.next[-1].offset));
		if (!is_last && !(joins && end_is_known) &&
		    !aux_add_break(stream, joins ? "records lost" : "trace lost"))
			return false;
	}
	for (; stops.next != stops.end; stops.next++)
		if (is_loss(stops.next))
			return aux_add_break(stream, loss_reason(stops.next));
	return true;
}

static int add_snapshots(struct scan *scan, struct aux_stream *stream,
			 const struct aux_piece *pieces, size_t count)
{
	uint64_t start = pieces[0].file_offset; /* of what is new in the piece */

	for (size_t i = 0; i < count; i++) {
		struct aux_piece last = pieces[i], next = pieces[i + 1 < count ? i + 1 : i];
		int joins = i + 1 < count ? join_snapshots(scan, &last, &next) : 1;
		uint64_t end = last.file_offset + last.size;

		if (joins < 0)
			return -1;
		if (!aux_append(stream, start, end > start ? end - start : 0, last.reference) ||
		    (!joins && !aux_add_break(stream, "between snapshots")))
			return error_nomem(scan->error);
		start = next.file_offset;
	}
	return 0;
}

static struct aux_stream new_stream(const struct recording *recording,
				    const struct aux_piece *first)
{
	const struct thread_life *life;

	if (first->cpu >= 0)
		return (struct aux_stream){ .cpu = first->cpu, .pid = -1, .tid = -1 };
	life = tasks_life(recording->tasks, first->tid,
			  pt_setup_time(&recording->pt, first->reference));
	return (struct aux_stream){ .cpu = -1,
				    .pid = life ? life->pid : first->tid,
				    .tid = first->tid,
				    .first_time = life ? life->born : 0 };
}

static int add_stream(struct scan *scan, const struct aux_piece *pieces, size_t count)
{
	struct recording *recording = scan->recording;
	struct aux_stream *stream;
	int result;

	if (recording->streams.count == STREAMS_MAX)
		return error_set(scan->error, PTTRACE_ELIMIT,
				 "%s has more than the limit of %d trace buffers", recording->path,
				 STREAMS_MAX);
	if (!vec_push(&recording->streams, new_stream(recording, pieces)))
		return error_nomem(scan->error);
	stream = &recording->streams.items[recording->streams.count - 1];
	if (recording->pt.is_snapshot)
		result = add_snapshots(scan, stream, pieces, count);
	else
		result = scan_allocated(scan, add_whole_run(scan, stream, pieces, count));
	if (!recording->timed)
		stream->first_time = 0;
	return result;
}

static bool share_stream(const struct aux_piece *a, const struct aux_piece *b)
{
	return a->buffer == b->buffer && (a->cpu >= 0 || a->tid == b->tid);
}

int build_streams(struct scan *scan)
{
	struct recording *recording = scan->recording;
	struct aux_piece *pieces = scan->pieces.items;
	size_t count = scan->pieces.count;
	uint64_t total = 0;

	if (!count)
		return 0;
	qsort(pieces, count, sizeof(*pieces), compare_pieces);
	sort_stops(scan, pieces[0].cpu >= 0);
	for (size_t from = 0, to = 0; from < count; from = to) {
		while (to < count && share_stream(&pieces[from], &pieces[to]))
			to++;
		if (add_stream(scan, &pieces[from], to - from) < 0)
			return -1;
		total += recording->streams.items[recording->streams.count - 1].size;
	}
	return scan_allocated(
		scan,
		recording_set_fact(recording, "buffers", "%zu, per %s", recording->streams.count,
				   pieces[0].cpu >= 0 ? "CPU" : "thread") &&
			recording_set_fact(recording, "trace bytes", "%" PRIu64, total));
}
