/* -t. A frame is held until it, or one inside it, turns out to be long enough. */
#include "decoder/filter/stage.h"
#include "support/sorted.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* Gaps, markers and the like wait with the frames around them. Past this many, the outermost
 * frames are shown whatever their length, so that memory follows depth alone. */
#define OTHERS_HELD_MAX 4096

struct duration {
	struct stage stage;
	uint64_t longest;
};

struct duration_thread {
	event_list held; /* begins with an enter event, if with anything */
	size_t others;   /* how many of those are not enter events */
	uint32_t depth;  /* of the frames that were let through */
};

/* Lets the first @count held events through. */
static bool release(struct duration_thread *thread, size_t count, event_list *out)
{
	event_list *held = &thread->held;

	if (!count)
		return true;
	if (!vec_reserve(out, out->count + count))
		return false;
	for (size_t i = 0; i < count; i++) {
		struct pttrace_event *event = &out->items[out->count++];

		*event = held->items[i];
		event->depth = thread->depth;
		if (event->kind == PTTRACE_ENTER)
			thread->depth++;
		else
			thread->others--;
	}
	held->count -= count;
	memmove(held->items, held->items + count, held->count * sizeof(*held->items));
	return true;
}

/* Releases what waits for no frame, and more if too much is held. */
static bool release_others(struct duration_thread *thread, event_list *out)
{
	const event_list *held = &thread->held;
	size_t count = 0, left = thread->others;
	size_t allowed = left > OTHERS_HELD_MAX ? OTHERS_HELD_MAX / 2 : left;

	for (; count < held->count; count++) {
		if (held->items[count].kind != PTTRACE_ENTER)
			left--;
		else if (left <= allowed)
			break;
	}
	return release(thread, count, out);
}

static bool forget_innermost(struct duration_thread *thread, event_list *out)
{
	event_list *held = &thread->held;
	size_t at = --held->count;

	if (held->items[at].kind == PTTRACE_ENTER)
		return true;
	while (held->items[at].kind != PTTRACE_ENTER)
		at--;
	memmove(&held->items[at], &held->items[at + 1], (held->count - at) * sizeof(*held->items));
	return release_others(thread, out);
}

static bool pass_leave(struct duration_thread *thread, const struct pttrace_event *event,
		       event_list *out)
{
	if (!release(thread, thread->held.count, out) || !vec_push(out, *event))
		return false;
	out->items[out->count - 1].depth = --thread->depth;
	return true;
}

/* The last part of a suspended call stands for all of it. */
static inline uint64_t length_of(const struct pttrace_event *leave)
{
	return leave->notes & PTTRACE_SAME_CALL && pttrace_ends_whole_call(leave)
		       ? pttrace_call_duration(leave)
		       : leave->duration;
}

static bool duration_apply(struct stage *stage, void *state, const struct pttrace_batch *batch,
			   event_list *out)
{
	struct duration *duration = (struct duration *)stage;
	struct duration_thread *thread = state;
	event_list *held = &thread->held;
	uint64_t least = stage->context->options->min_duration;
	bool ok = vec_reserve(held, held->count + batch->count);

	for (size_t i = 0; ok && i < batch->count; i++) {
		const struct pttrace_event *event = &batch->events[i];

		if (event->kind != PTTRACE_LEAVE) {
			held->items[held->count++] = *event;
			if (event->kind != PTTRACE_ENTER) {
				thread->others++;
				ok = release_others(thread, out);
			}
		} else if (length_of(event) < least && held->count) {
			duration->longest = MAX(duration->longest, length_of(event));
			ok = forget_innermost(thread, out);
		} else {
			ok = pass_leave(thread, event, out);
		}
	}
	return ok;
}

static uint64_t duration_first_held(const struct stage *stage, const void *state)
{
	const struct duration_thread *thread = state;

	(void)stage;
	return thread->held.count ? thread->held.items->time : UINT64_MAX;
}

/* A frame that has been open for long enough will pass. */
static bool duration_catch_up(struct stage *stage, void *state, uint64_t now, event_list *out)
{
	uint64_t least = stage->context->options->min_duration;
	struct duration_thread *thread = state;

	return now < least || (release(thread, vec_count_up_to(&thread->held, now - least), out) &&
			       release_others(thread, out));
}

static enum stage_answer duration_position(const struct stage *stage, const void *state,
					   uint64_t start, uint64_t end,
					   struct stage_position *position)
{
	(void)state, (void)position;
	return end - start < stage->context->options->min_duration ? STAGE_DROPS_THEM
								   : STAGE_NEEDS_THEM;
}

static void duration_absorb(struct stage *stage, const struct stage *other)
{
	struct duration *duration = (struct duration *)stage;

	duration->longest = MAX(duration->longest, ((const struct duration *)other)->longest);
}

static bool duration_wanted(const struct pttrace_options *options)
{
	return options->min_duration;
}

static void duration_review(struct stage *stage, bool emptied, struct complaints *complaints)
{
	if (emptied)
		complain(complaints, "-t matches no call; the longest took %" PRIu64 "ns",
			 ((struct duration *)stage)->longest);
}

const struct stage_type duration_stage = {
	.size = sizeof(struct duration),
	.thread_size = sizeof(struct duration_thread),
	.item_size = sizeof(struct pttrace_event),
	.wanted = duration_wanted,
	.apply = duration_apply,
	.first_held = duration_first_held,
	.catch_up = duration_catch_up,
	.position = duration_position,
	.absorb = duration_absorb,
	.review = duration_review,
};
