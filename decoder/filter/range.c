/* -r. What lies in the range reads like a trace that began and ended there. */
#include "decoder/filter/stage.h"

#include <inttypes.h>
#include <sys/param.h>

struct range {
	struct stage stage;
	uint64_t from, to; /* both are inside */
	uint64_t last_time;
};

struct range_thread {
	event_list frames;            /* the enter event of each open one */
	struct pttrace_event skipped; /* the gap for trace that was not decoded, if any */
	bool begun, ended;
};

static bool begin(const struct range *range, struct range_thread *thread, event_list *out)
{
	thread->begun = true;
	if (thread->skipped.kind == PTTRACE_GAP && !vec_push(out, thread->skipped))
		return false;
	for (size_t i = 0; i < thread->frames.count; i++) {
		thread->frames.items[i].time = range->from;
		thread->frames.items[i].notes |= PTTRACE_ENTERED_EARLIER;
		if (!vec_push(out, thread->frames.items[i]))
			return false;
	}
	return true;
}

static bool end(const struct range *range, struct range_thread *thread, event_list *out)
{
	thread->ended = true;
	while (thread->frames.count) {
		struct pttrace_event leave = thread->frames.items[--thread->frames.count];

		leave.kind = PTTRACE_LEAVE;
		leave.duration = range->to - leave.time;
		leave.time = range->to;
		leave.notes |= PTTRACE_NEVER_RETURNED;
		if (!vec_push(out, leave))
			return false;
	}
	return true;
}

/* The part of a gap or a stretch off the CPU that lies in the range. False if there is none. */
static bool clip_stretch(const struct range *range, struct pttrace_event *event)
{
	uint64_t start = event->duration < event->time ? event->time - event->duration : 0;

	if (start > range->to)
		return false;
	if (event->time > range->to)
		event->time = range->to;
	event->duration = event->time - (start > range->from ? start : range->from);
	return true;
}

static bool take(const struct range *range, struct range_thread *thread, struct pttrace_event event,
		 event_list *out)
{
	bool past = event.time > range->to;

	if (!thread->begun && event.time >= range->from && !begin(range, thread, out))
		return false;
	if (thread->begun && (event.kind == PTTRACE_OFF_CPU || event.kind == PTTRACE_GAP))
		return (!clip_stretch(range, &event) || vec_push(out, event)) &&
		       (!past || end(range, thread, out));
	if (past)
		return end(range, thread, out);
	if (event.kind == PTTRACE_GAP && event.gap_reason == PTTRACE_GAP_SKIPPED)
		thread->skipped = (struct pttrace_event){ range->from, .function = event.function,
							  .kind = PTTRACE_GAP,
							  .gap_reason = event.gap_reason };
	if (event.kind == PTTRACE_ENTER && event.notes & PTTRACE_SAME_CALL &&
	    event.time - (uint64_t)event.call_age < range->from)
		event.notes &= ~PTTRACE_SAME_CALL;
	if (event.kind == PTTRACE_ENTER && !vec_push(&thread->frames, event))
		return false;
	if (event.kind == PTTRACE_LEAVE) {
		const struct pttrace_event *enter = &thread->frames.items[--thread->frames.count];

		event.notes = (event.notes & ~PTTRACE_SAME_CALL) | enter->notes;
		if (enter->time == range->from && enter->notes & PTTRACE_ENTERED_EARLIER)
			event.duration = event.time - enter->time;
	}
	return !thread->begun || vec_push(out, event);
}

static bool range_apply(struct stage *stage, void *state, const struct pttrace_batch *batch,
			event_list *out)
{
	struct range *range = (struct range *)stage;
	struct range_thread *thread = state;

	if (batch->events[batch->count - 1].time > range->last_time)
		range->last_time = batch->events[batch->count - 1].time;
	for (size_t i = 0; i < batch->count && !thread->ended; i++)
		if (!take(range, thread, batch->events[i], out))
			return false;
	return true;
}

static enum stage_answer range_position(const struct stage *stage, const void *state,
					uint64_t start, uint64_t end,
					struct stage_position *position)
{
	const struct range *range = (const struct range *)stage;
	const struct range_thread *thread = state;

	(void)start;
	position->verdict = thread->begun | thread->ended << 1;
	if (thread->ended || (!thread->begun && end < range->from))
		return STAGE_DROPS_THEM;
	return thread->begun && end <= range->to ? STAGE_JUDGES_THEM : STAGE_NEEDS_THEM;
}

static bool range_start_at(void *state, struct stage_position position)
{
	struct range_thread *thread = state;

	thread->begun = position.verdict & 1;
	thread->ended = position.verdict >> 1;
	return true;
}

static void range_absorb(struct stage *stage, const struct stage *other)
{
	struct range *range = (struct range *)stage;

	range->last_time = MAX(range->last_time, ((const struct range *)other)->last_time);
}

/* The frames that are open as the range begins are entered then. */
static uint64_t range_first_held(const struct stage *stage, const void *state)
{
	const struct range_thread *thread = state;

	return !thread->begun && (thread->frames.count || thread->skipped.kind == PTTRACE_GAP)
		       ? ((const struct range *)stage)->from
		       : UINT64_MAX;
}

static bool range_catch_up(struct stage *stage, void *state, uint64_t now, event_list *out)
{
	return range_first_held(stage, state) > now || begin((struct range *)stage, state, out);
}

static bool range_wanted(const struct pttrace_options *options)
{
	return options->from || options->to;
}

static uint64_t after_start(const struct stage_context *context, uint64_t nanoseconds)
{
	uint64_t time;

	return __builtin_add_overflow(context->start_time, nanoseconds, &time) ? UINT64_MAX : time;
}

static int range_start(struct stage *stage, struct pttrace_error *error)
{
	struct range *range = (struct range *)stage;
	const struct pttrace_options *options = stage->context->options;

	range->from = options->from ? after_start(stage->context, options->from) : 0;
	range->to = options->to ? after_start(stage->context, options->to) : UINT64_MAX;
	if (range->from > range->to)
		return error_set(error, PTTRACE_EINVAL, "the time range ends before it begins");
	return 0;
}

static void range_review(struct stage *stage, bool emptied, struct complaints *complaints)
{
	const struct range *range = (struct range *)stage;
	uint64_t start_time = stage->context->start_time;

	if (emptied && range->last_time < range->from && range->last_time >= start_time)
		complain(complaints,
			 "-r matches no call; the last ends %" PRIu64
			 "ns after the start of the recording",
			 range->last_time - start_time);
	else if (emptied)
		complain(complaints,
			 "-r matches no call; times count from the start of the recording");
}

const struct stage_type range_stage = {
	.size = sizeof(struct range),
	.thread_size = sizeof(struct range_thread),
	.item_size = sizeof(struct pttrace_event),
	.wanted = range_wanted,
	.start = range_start,
	.apply = range_apply,
	.first_held = range_first_held,
	.catch_up = range_catch_up,
	.position = range_position,
	.start_at = range_start_at,
	.absorb = range_absorb,
	.review = range_review,
};
