#include "src/view/browser/event_index.h"

#include "support/now.h"

#define SEGMENT_EVENTS 32768
/* A thread with few events is cut too, or reading one segment would decode all the others. */
#define SEGMENT_DECODE_NS 8000000

void index_add(struct event_index *index, const struct pttrace_batch *batch, uint64_t offset)
{
	const struct pttrace_event *events = batch->events;
	uint64_t now = nanoseconds_on(CLOCK_MONOTONIC_COARSE);
	struct indexed_thread *thread;
	struct segment *segment;
	uint32_t lowest;

	if (!batch->count || !view_reach(index->view, &index->threads, batch->thread->index))
		return;
	thread = &index->threads.items[batch->thread->index];
	if (!thread->events || now >= thread->cut_at ||
	    thread->segments.items[thread->segments.count - 1].count + batch->count >
		    SEGMENT_EVENTS) {
		struct segment next = { thread->events, offset, .lowest = UINT32_MAX };

		if (!view_got(index->view, vec_push(&thread->segments, next)))
			return;
		thread->cut_at = now + SEGMENT_DECODE_NS;
	}
	segment = &thread->segments.items[thread->segments.count - 1];
	lowest = segment->lowest;
	for (size_t i = 0; i < batch->count; i++)
		if (events[i].depth < lowest && events[i].kind <= PTTRACE_LEAVE)
			lowest = events[i].depth;
	segment->lowest = lowest;
	segment->count += batch->count;
	thread->time = events[batch->count - 1].time;
	thread->events += batch->count;
}

void index_free(struct event_index *index)
{
	for (size_t i = 0; i < index->threads.count; i++)
		vec_free(&index->threads.items[i].segments);
	for (size_t i = 0; i < CACHED_SEGMENTS; i++)
		vec_free(&index->cache[i].events);
	vec_free(&index->threads);
}

bool index_is_late(const struct event_index *index)
{
	return index->view->failed || monotonic_now() >= index->deadline;
}

void index_hand_back(struct event_index *index, uint64_t offset)
{
	if (index->reader.is_placed &&
	    pttrace_seek(index->view->trace, offset, index->view->error) < 0)
		index->view->failed = true;
	index->reader.is_placed = false;
}

static bool holds(const struct cached_segment *cached, struct event_id id)
{
	return cached->first.thread == id.thread &&
	       id.position - cached->first.position < cached->count;
}

/* Seeks, unless the reader is at the next event that @cached lacks. */
static void place_reader(struct event_index *index, const struct segment *segment,
			 struct cached_segment *cached)
{
	struct index_reader *reader = &index->reader;
	struct view *view = index->view;

	if (reader->is_placed && reader->next.thread == cached->first.thread &&
	    reader->next.position == segment->first + cached->events.count)
		return;
	cached->events.count = 0;
	*reader = (struct index_reader){ true, cached->first };
	if (pttrace_seek(view->trace, segment->offset, view->error) < 0)
		view->failed = true;
}

static void take_events(struct index_reader *reader, const struct segment *segment,
			struct cached_segment *cached)
{
	size_t count = segment->count - cached->events.count;

	count = count < reader->rest.count ? count : reader->rest.count;
	for (size_t i = 0; i < count; i++)
		cached->events.items[cached->events.count++] = *reader->rest.events++;
	reader->rest.count -= count;
	reader->next.position += count;
}

/* Goes on with a segment that an earlier call left unfinished. */
static enum progress load(struct event_index *index, uint32_t thread, const struct segment *segment)
{
	struct cached_segment *cached = &index->cache[index->filling];
	struct index_reader *reader = &index->reader;
	struct view *view = index->view;

	if (index_is_late(index))
		return NOT_YET;
	/* A segment must not grow once it is cached. */
	index->threads.items[thread].cut_at = 0;
	if (cached->count || cached->first.thread != thread ||
	    cached->first.position != segment->first)
		cached->count = cached->events.count = 0;
	cached->first = (struct event_id){ segment->first, thread };
	if (view_got(view, vec_reserve(&cached->events, segment->count)))
		place_reader(index, segment, cached);
	while (!view->failed && cached->events.count < segment->count) {
		if (!reader->rest.count && index_is_late(index))
			return NOT_YET;
		if (!reader->rest.count && !view_next(view, &reader->rest))
			view_fail(view, PTTRACE_EIO, "the recording changed while it was open");
		else if (reader->rest.count && reader->rest.thread->index != thread)
			reader->rest.count = 0;
		else
			take_events(reader, segment, cached);
	}
	if (view->failed)
		return NOT_YET;
	cached->count = segment->count;
	index->latest = index->filling;
	index->filling = (index->filling + 1) % CACHED_SEGMENTS;
	return DONE;
}

static const struct segment *segment_of(const struct event_index *index, struct event_id id)
{
	const struct indexed_thread *thread;

	if (id.thread >= index->threads.count)
		return NULL;
	thread = &index->threads.items[id.thread];
	if (id.position >= thread->events)
		return NULL;
	return &thread->segments.items[vec_count_up_to(&thread->segments, id.position) - 1];
}

/* Makes index->latest the segment that holds @id. */
static enum progress fetch(struct event_index *index, struct event_id id)
{
	const struct segment *segment = segment_of(index, id);

	if (!segment)
		return NOT_FOUND;
	for (size_t i = 0; i < CACHED_SEGMENTS; i++) {
		if (holds(&index->cache[i], id)) {
			index->latest = i;
			return DONE;
		}
	}
	return load(index, id.thread, segment);
}

enum progress index_event(struct event_index *index, struct event_id id,
			  const struct pttrace_event **event)
{
	enum progress progress = holds(&index->cache[index->latest], id) ? DONE : fetch(index, id);
	const struct cached_segment *cached = &index->cache[index->latest];

	if (progress == DONE)
		*event = &cached->events.items[id.position - cached->first.position];
	return progress;
}

enum progress index_find(struct event_index *index, struct event_id *id, int direction,
			 uint32_t depth)
{
	struct event_id at = { id->position + direction, id->thread };

	for (const struct segment *segment; (segment = segment_of(index, at));) {
		const struct pttrace_event *events;

		if (segment->lowest > depth) {
			at.position = direction > 0 ? segment->first + segment->count
						    : segment->first - 1;
			continue;
		}
		if (!holds(&index->cache[index->latest], at) && fetch(index, at) != DONE)
			return NOT_YET;
		events = index->cache[index->latest].events.items;
		for (size_t i; (i = at.position - segment->first) < segment->count;
		     at.position += direction) {
			if (events[i].depth <= depth && events[i].kind <= PTTRACE_LEAVE) {
				*id = at;
				return DONE;
			}
		}
	}
	return NOT_FOUND;
}
