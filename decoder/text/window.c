#include "decoder/text/window.h"

#include "decoder/model/kernel.h"
#include "decoder/text/atrace.h"

#include <stdio.h>
#include <sys/param.h>

#define FRAME_NAME_MAX 4096

static uint64_t sum(uint64_t time, uint64_t duration)
{
	return time + duration < time ? UINT64_MAX : time + duration;
}

static const place_t *named(struct text_window *window, struct scan name, const char *module)
{
	char text[FRAME_NAME_MAX + 1];
	size_t size = scan_left(&name) < FRAME_NAME_MAX ? scan_left(&name) : FRAME_NAME_MAX;
	const struct function *function;

	memcpy(text, name.at, size);
	text[size] = '\0';
	function = symbolizer_named(window->context.recording->symbolizer, text, module, NULL, 0);
	return function ? place_of(window->context.places, function) : NULL;
}

static const place_t *function_of(struct text_window *window, const struct line *line)
{
	char module[72];

	if (!scan_left(&line->module))
		return named(window, line->text, KERNEL_MODULE);
	snprintf(module, sizeof(module), "[%.*s]", (int)scan_left(&line->module), line->module.at);
	return named(window, line->text, module);
}

static struct window_thread *thread_of(struct text_window *window, int32_t tid)
{
	const struct recording *recording = window->context.recording;
	struct window_thread *thread = map_get(&window->threads, (uint32_t)tid);

	if (!thread) {
		const struct text_thread *known = text_thread(recording->text, tid);

		thread = arena_alloc(&window->arena, sizeof(*thread));
		if (!thread || !map_put(&window->threads, (uint32_t)tid, thread))
			return NULL;
		thread->tid = tid;
		thread->pid = known && known->pid ? known->pid : tid > 0 ? tid : 0;
		thread->clock = thread->floor = recording->start_time;
	}
	return thread;
}

static bool add_step(struct text_window *window, struct window_thread *thread,
		     struct text_step step)
{
	if (!thread->steps.count && !vec_push(&window->busy, thread))
		return false;
	window->size++;
	window->latest = MAX(window->latest, thread->clock);
	step.branch.time = thread->clock;
	return vec_push(&thread->steps, step);
}

static bool add_open(struct text_window *window, struct window_thread *thread, const place_t *place,
		     uint32_t indent)
{
	struct text_step step = { { .kind = BRANCH_OPEN, .to = place }, .indent = indent };

	window->open_calls++;
	return place &&
	       vec_push(&thread->frames, (struct text_frame){ place, thread->clock, indent }) &&
	       add_step(window, thread, step);
}

static bool add_close(struct text_window *window, struct window_thread *thread, uint64_t duration,
		      uint16_t notes)
{
	struct text_frame frame = thread->frames.items[--thread->frames.count];
	struct text_step step = { { .kind = BRANCH_CLOSE, .notes = notes },
				  duration,
				  frame.indent };

	window->open_calls--;
	if (duration != NO_DURATION)
		thread->clock = sum(frame.time, duration);
	return add_step(window, thread, step);
}

static const struct text_frame *top_of(const struct window_thread *thread)
{
	return thread->frames.count ? &thread->frames.items[thread->frames.count - 1] : NULL;
}

/* Ends the frames at @indent and deeper, whose returns the text lacks. */
static bool close_lost(struct text_window *window, struct window_thread *thread, uint32_t indent)
{
	while (top_of(thread) && top_of(thread)->indent >= indent)
		if (!add_close(window, thread, NO_DURATION,
			       thread->after_gap ? PTTRACE_LOST_IN_GAP : PTTRACE_UNCERTAIN))
			return false;
	return true;
}

/* The call began before the text does, or its entry was lost or never printed. It is opened
 * before the deeper lines that lead up to its return. */
static bool add_lone_return(struct text_window *window, struct window_thread *thread,
			    const struct line *line)
{
	const place_t *place = scan_left(&line->text)
				       ? function_of(window, line)
				       : place_printf(window->context.places, "(unknown)");
	struct text_step open = { { .kind = BRANCH_OPEN, .to = place }, .indent = line->indent };
	struct text_step close = { { .kind = BRANCH_CLOSE }, NO_DURATION, line->indent };
	size_t at = thread->steps.count;

	if (!place)
		return false;
	while (at && thread->steps.items[at - 1].indent > line->indent)
		at--;
	thread->clock = MAX(thread->clock, line->time);
	if (!at && thread->begun && !top_of(thread) &&
	    !window->context.recording->text->only_returns) {
		close.branch.to = place;
		return add_step(window, thread, close);
	}
	if (line->has_duration) {
		uint64_t start = at ? thread->steps.items[at - 1].branch.time : thread->floor;

		close.duration = line->duration;
		if (!line->has_time)
			thread->clock = MAX(thread->clock, sum(start, line->duration));
	}
	if (!window->context.recording->text->only_returns)
		open.branch.notes = PTTRACE_ENTERED_EARLIER;
	open.branch.time = thread->clock;
	if (!add_step(window, thread, open))
		return false;
	memmove(&thread->steps.items[at + 1], &thread->steps.items[at],
		(thread->steps.count - 1 - at) * sizeof(open));
	thread->steps.items[at] = open;
	return add_step(window, thread, close);
}

static bool add_return(struct text_window *window, struct window_thread *thread,
		       const struct line *line)
{
	bool indented = window->context.recording->text->indented;
	const struct text_frame *top;

	if (indented && !close_lost(window, thread, line->indent + 1))
		return false;
	top = top_of(thread);
	if (!top || (indented && top->indent < line->indent))
		return add_lone_return(window, thread, line);
	if (scan_left(&line->text) && function_of(window, line) != top->place)
		return add_close(window, thread, NO_DURATION, PTTRACE_UNCERTAIN) &&
		       add_lone_return(window, thread, line);
	thread->clock = MAX(thread->clock, line->time);
	return add_close(window, thread, line->has_duration ? line->duration : NO_DURATION, 0);
}

/* What interrupts or preempts a return is printed at the depth of the call that is still open. So
 * only after a gap does a call at the same depth mean that a return is missing. */
static bool add_call(struct text_window *window, struct window_thread *thread,
		     const struct line *line)
{
	if (window->context.recording->text->indented &&
	    !close_lost(window, thread, line->indent + !thread->after_gap))
		return false;
	thread->after_gap = false;
	thread->clock = MAX(thread->clock, line->time);
	if (!line->has_time && !top_of(thread))
		thread->clock = MAX(thread->clock, window->latest);
	if (!add_open(window, thread, function_of(window, line), line->indent))
		return false;
	return line->kind == LINE_OPEN ||
	       add_close(window, thread, line->has_duration ? line->duration : NO_DURATION, 0);
}

static bool add_marker(struct text_window *window, struct window_thread *thread,
		       const struct line *line)
{
	struct atrace_marker marker = atrace_parse(line->text.at, scan_left(&line->text));
	bool as_frames = !window->context.recording->text->has_graph;
	struct text_step step = {
		{ .kind = BRANCH_MARKER, .detail = marker.kind, .value = marker.value },
		NO_DURATION,
		top_of(thread) ? top_of(thread)->indent + 1 : line->indent
	};
	struct branch *branch = &step.branch;

	thread->clock = MAX(thread->clock, line->time);
	if (marker.kind != PTTRACE_MARKER_END) {
		branch->to =
			named(window, (struct scan){ marker.text, marker.text + marker.size }, "");
	} else if (!thread->spans.count) {
		branch->to = place_printf(window->context.places, ATRACE_STRAY_END);
		branch->detail = PTTRACE_MARKER_TEXT;
	} else if (as_frames) {
		thread->spans.count--;
		*branch = (struct branch){ .kind = BRANCH_CLOSE };
		return add_step(window, thread, step);
	} else {
		struct text_frame span = thread->spans.items[--thread->spans.count];

		branch->to = span.place;
		branch->value = (int64_t)(MAX(thread->clock, span.time) - span.time);
	}
	if (marker.kind == PTTRACE_MARKER_BEGIN) {
		if (!vec_push(&thread->spans, (struct text_frame){ branch->to, thread->clock }))
			return false;
		if (as_frames)
			*branch = (struct branch){ .kind = BRANCH_OPEN, .to = branch->to };
	}
	return branch->to && add_step(window, thread, step);
}

/* Indentation tells which calls outlast a gap. Nothing tells that of spans. */
static bool add_gap(struct text_window *window, struct window_thread *thread, const char *reason)
{
	struct text_step gap = { { .kind = BRANCH_GAP, .detail = GAP_EVENTS_LOST },
				 .indent = top_of(thread) ? top_of(thread)->indent + 1 : 0 };
	struct text_step close = { { .kind = BRANCH_CLOSE, .notes = PTTRACE_LOST_IN_GAP },
				   NO_DURATION };

	if (thread->steps.count &&
	    thread->steps.items[thread->steps.count - 1].branch.kind == BRANCH_GAP)
		return true;
	thread->after_gap = true;
	gap.branch.to = place_printf(window->context.places, "%s", reason);
	if (!gap.branch.to || !add_step(window, thread, gap))
		return false;
	for (; thread->spans.count; thread->spans.count--)
		if (!window->context.recording->text->has_graph && !add_step(window, thread, close))
			return false;
	return true;
}

/* A loss concerns at least the threads that its CPU ran before and after it. */
static bool add_loss(struct text_window *window, struct window_thread *thread, uint32_t cpu)
{
	struct window_thread *before = map_get(&window->threads, (uint32_t)window->last_tid[cpu]);

	window->lost[cpu] = false;
	return (!before || add_gap(window, before, KERNEL_GAP_REASON)) &&
	       add_gap(window, thread, KERNEL_GAP_REASON);
}

bool window_add(struct text_window *window, const struct line *line)
{
	struct window_thread *thread;

	window->lost[line->cpu] |= line->kind == LINE_LOST;
	if (line->kind < LINE_MARKER)
		return true;
	thread = thread_of(window, line->task.tid);
	if (!thread || (window->lost[line->cpu] && !add_loss(window, thread, line->cpu)))
		return false;
	window->last_tid[line->cpu] = thread->tid;
	if (line->kind == LINE_MARKER)
		return add_marker(window, thread, line);
	if (line->kind == LINE_GARBLED) {
		thread->clock = MAX(thread->clock, line->time);
		return add_gap(window, thread, "a line that is not understood");
	}
	if (line->kind == LINE_CLOSE)
		return add_return(window, thread, line);
	return add_call(window, thread, line);
}

bool window_finish_times(struct window_thread *thread)
{
	VEC(uint64_t) starts = { 0 }; /* of the frames whose close was passed */
	uint64_t limit = UINT64_MAX;
	bool fits = true;

	for (size_t i = thread->steps.count; fits && i--;) {
		struct text_step *step = &thread->steps.items[i];
		uint64_t time = step->branch.time;

		if (step->branch.kind == BRANCH_OPEN && starts.count &&
		    starts.items[--starts.count] != NO_DURATION)
			time = starts.items[starts.count];
		limit = MAX(time < limit ? time : limit, thread->floor);
		step->branch.time = limit;
		if (step->branch.kind == BRANCH_CLOSE)
			fits = vec_push(&starts,
					step->duration == NO_DURATION
						? NO_DURATION
						: MAX(limit, step->duration) - step->duration);
	}
	vec_free(&starts);
	thread->floor = thread->steps.items[thread->steps.count - 1].branch.time;
	thread->begun = true;
	return fits;
}

void window_clear(struct text_window *window)
{
	for (size_t i = 0; i < window->busy.count; i++)
		vec_free(&window->busy.items[i]->steps);
	window->busy.count = window->size = 0;
}

void window_init(struct text_window *window, const struct source_context *context)
{
	*window = (struct text_window){ .context = *context };
}

void window_free(struct text_window *window)
{
	size_t position = 0;

	for (struct window_thread *thread; (thread = map_next(&window->threads, &position));) {
		vec_free(&thread->frames);
		vec_free(&thread->spans);
		vec_free(&thread->steps);
	}
	map_free(&window->threads);
	vec_free(&window->busy);
	arena_free(&window->arena);
}
