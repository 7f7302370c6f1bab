#include "decoder/callers.h"

#include <string.h>

void callers_free(thread_callers *all)
{
	for (size_t i = 0; i < all->count; i++)
		vec_free(&all->items[i].frames);
	vec_free(all);
}

struct callers *callers_of(thread_callers *all, const struct pttrace_thread *thread)
{
	return vec_extend(all, (size_t)thread->index + 1) ? &all->items[thread->index] : NULL;
}

/* Backwards, an enter event is still open if nothing after it is as shallow. Few events are, so
 * this loop's branch is well predicted, which one that pushed and popped would not be. */
bool callers_follow(struct callers *callers, const struct pttrace_event *events, size_t count)
{
	const struct pttrace_event *event = events + count;
	caller_list *frames = &callers->frames;
	size_t unknown;

	if (!count)
		return true;
	unknown = event[-1].depth + (size_t)(event[-1].kind == PTTRACE_ENTER);
	if (unknown && !vec_reserve(frames, unknown))
		return false;
	frames->count = unknown;
	while (event > events && unknown)
		if ((--event)->depth < unknown)
			frames->items[unknown = event->depth] = *event;
	return true;
}

bool callers_follow_from(struct callers *callers, uint64_t time, struct pttrace_batch *batch,
			 caller_list *scratch)
{
	const struct pttrace_event *events = batch->events;
	size_t earlier = 0, later, open;

	if (callers->reached_time)
		return callers_follow(callers, events, batch->count);
	while (earlier < batch->count && events[earlier].time < time)
		earlier++;
	later = batch->count - earlier;
	batch->count = 0;
	if (!callers_follow(callers, events, earlier))
		return false;
	if (!later)
		return true;
	open = callers->frames.count;
	if (!vec_reserve(scratch, open + later))
		return false;
	if (open)
		memcpy(scratch->items, callers->frames.items, open * sizeof(*events));
	memcpy(scratch->items + open, events + earlier, later * sizeof(*events));
	batch->events = scratch->items;
	batch->count = open + later;
	callers->reached_time = true;
	return callers_follow(callers, events + earlier, later);
}
