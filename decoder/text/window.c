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

static struct text_lane *lane_of(struct text_window *window, int32_t tid)
{
	const struct recording *recording = window->context.recording;
	struct text_lane *lane = map_get(&window->lanes, (uint32_t)tid);

	if (!lane) {
		const struct text_thread *thread = text_thread(recording->text, tid);

		lane = arena_alloc(&window->arena, sizeof(*lane));
		if (!lane || !map_put(&window->lanes, (uint32_t)tid, lane))
			return NULL;
		lane->tid = tid;
		lane->pid = thread && thread->pid ? thread->pid : tid > 0 ? tid : 0;
		lane->clock = lane->floor = recording->start_time;
	}
	return lane;
}

static bool add_step(struct text_window *window, struct text_lane *lane, struct text_step step)
{
	if (!lane->steps.count && !vec_push(&window->busy, lane))
		return false;
	window->size++;
	window->latest = MAX(window->latest, lane->clock);
	step.branch.time = lane->clock;
	return vec_push(&lane->steps, step);
}

static bool add_open(struct text_window *window, struct text_lane *lane, const place_t *place,
		     uint32_t indent)
{
	struct text_step step = { { .kind = BRANCH_OPEN, .to = place }, .indent = indent };

	window->open_calls++;
	return place &&
	       vec_push(&lane->frames, (struct text_frame){ place, lane->clock, indent }) &&
	       add_step(window, lane, step);
}

static bool add_close(struct text_window *window, struct text_lane *lane, uint64_t duration,
		      uint16_t notes)
{
	struct text_frame frame = lane->frames.items[--lane->frames.count];
	struct text_step step = { { .kind = BRANCH_CLOSE, .notes = notes },
				  duration,
				  frame.indent };

	window->open_calls--;
	if (duration != NO_DURATION)
		lane->clock = sum(frame.time, duration);
	return add_step(window, lane, step);
}

static const struct text_frame *top_of(const struct text_lane *lane)
{
	return lane->frames.count ? &lane->frames.items[lane->frames.count - 1] : NULL;
}

/* Ends the frames at @indent and deeper, whose returns the text lacks. */
static bool close_lost(struct text_window *window, struct text_lane *lane, uint32_t indent)
{
	while (top_of(lane) && top_of(lane)->indent >= indent)
		if (!add_close(window, lane, NO_DURATION,
			       lane->after_gap ? PTTRACE_LOST_IN_GAP : PTTRACE_UNCERTAIN))
			return false;
	return true;
}

/* The call began before the text does, or its entry was lost or never printed. It is opened
 * before the deeper lines that lead up to its return. */
static bool add_lone_return(struct text_window *window, struct text_lane *lane,
			    const struct line *line)
{
	const place_t *place = scan_left(&line->text)
				       ? function_of(window, line)
				       : place_printf(window->context.places, "(unknown)");
	struct text_step open = { { .kind = BRANCH_OPEN, .to = place }, .indent = line->indent };
	struct text_step close = { { .kind = BRANCH_CLOSE }, NO_DURATION, line->indent };
	size_t at = lane->steps.count;

	if (!place)
		return false;
	while (at && lane->steps.items[at - 1].indent > line->indent)
		at--;
	lane->clock = MAX(lane->clock, line->time);
	if (!at && lane->begun && !top_of(lane) && !window->context.recording->text->only_returns) {
		close.branch.to = place;
		return add_step(window, lane, close);
	}
	if (line->has_duration) {
		uint64_t start = at ? lane->steps.items[at - 1].branch.time : lane->floor;

		close.duration = line->duration;
		if (!line->has_time)
			lane->clock = MAX(lane->clock, sum(start, line->duration));
	}
	if (!window->context.recording->text->only_returns)
		open.branch.notes = PTTRACE_ENTERED_EARLIER;
	open.branch.time = lane->clock;
	if (!add_step(window, lane, open))
		return false;
	memmove(&lane->steps.items[at + 1], &lane->steps.items[at],
		(lane->steps.count - 1 - at) * sizeof(open));
	lane->steps.items[at] = open;
	return add_step(window, lane, close);
}

static bool add_return(struct text_window *window, struct text_lane *lane, const struct line *line)
{
	bool indented = window->context.recording->text->indented;
	const struct text_frame *top;

	if (indented && !close_lost(window, lane, line->indent + 1))
		return false;
	top = top_of(lane);
	if (!top || (indented && top->indent < line->indent))
		return add_lone_return(window, lane, line);
	if (scan_left(&line->text) && function_of(window, line) != top->place)
		return add_close(window, lane, NO_DURATION, PTTRACE_UNCERTAIN) &&
		       add_lone_return(window, lane, line);
	lane->clock = MAX(lane->clock, line->time);
	return add_close(window, lane, line->has_duration ? line->duration : NO_DURATION, 0);
}

/* What interrupts or preempts a return is printed at the depth of the call that is still open. So
 * only after a gap does a call at the same depth mean that a return is missing. */
static bool add_call(struct text_window *window, struct text_lane *lane, const struct line *line)
{
	if (window->context.recording->text->indented &&
	    !close_lost(window, lane, line->indent + !lane->after_gap))
		return false;
	lane->after_gap = false;
	lane->clock = MAX(lane->clock, line->time);
	if (!line->has_time && !top_of(lane))
		lane->clock = MAX(lane->clock, window->latest);
	if (!add_open(window, lane, function_of(window, line), line->indent))
		return false;
	return line->kind == LINE_OPEN ||
	       add_close(window, lane, line->has_duration ? line->duration : NO_DURATION, 0);
}

static bool add_marker(struct text_window *window, struct text_lane *lane, const struct line *line)
{
	struct atrace_marker marker = atrace_parse(line->text.at, scan_left(&line->text));
	bool as_frames = !window->context.recording->text->has_graph;
	struct text_step step = {
		{ .kind = BRANCH_MARKER, .detail = marker.kind, .value = marker.value },
		NO_DURATION,
		top_of(lane) ? top_of(lane)->indent + 1 : line->indent
	};
	struct branch *branch = &step.branch;

	lane->clock = MAX(lane->clock, line->time);
	if (marker.kind != PTTRACE_MARKER_END) {
		branch->to =
			named(window, (struct scan){ marker.text, marker.text + marker.size }, "");
	} else if (!lane->spans.count) {
		branch->to = place_printf(window->context.places, ATRACE_STRAY_END);
		branch->detail = PTTRACE_MARKER_TEXT;
	} else if (as_frames) {
		lane->spans.count--;
		*branch = (struct branch){ .kind = BRANCH_CLOSE };
		return add_step(window, lane, step);
	} else {
		struct text_frame span = lane->spans.items[--lane->spans.count];

		branch->to = span.place;
		branch->value = (int64_t)(MAX(lane->clock, span.time) - span.time);
	}
	if (marker.kind == PTTRACE_MARKER_BEGIN) {
		if (!vec_push(&lane->spans, (struct text_frame){ branch->to, lane->clock }))
			return false;
		if (as_frames)
			*branch = (struct branch){ .kind = BRANCH_OPEN, .to = branch->to };
	}
	return branch->to && add_step(window, lane, step);
}

/* Indentation tells which calls outlast a gap. Nothing tells that of spans. */
static bool add_gap(struct text_window *window, struct text_lane *lane)
{
	struct text_step gap = { { .kind = BRANCH_GAP, .detail = GAP_EVENTS_LOST },
				 .indent = top_of(lane) ? top_of(lane)->indent + 1 : 0 };
	struct text_step close = { { .kind = BRANCH_CLOSE, .notes = PTTRACE_LOST_IN_GAP },
				   NO_DURATION };

	if (lane->steps.count && lane->steps.items[lane->steps.count - 1].branch.kind == BRANCH_GAP)
		return true;
	lane->after_gap = true;
	gap.branch.to = place_printf(window->context.places, KERNEL_GAP_REASON);
	if (!gap.branch.to || !add_step(window, lane, gap))
		return false;
	for (; lane->spans.count; lane->spans.count--)
		if (!window->context.recording->text->has_graph && !add_step(window, lane, close))
			return false;
	return true;
}

/* A loss concerns at least the threads that its CPU ran before and after it. */
static bool add_loss(struct text_window *window, struct text_lane *lane, uint32_t cpu)
{
	struct text_lane *before = map_get(&window->lanes, (uint32_t)window->last_tid[cpu]);

	window->lost[cpu] = false;
	return (!before || add_gap(window, before)) && add_gap(window, lane);
}

bool window_add(struct text_window *window, const struct line *line)
{
	struct text_lane *lane;

	window->lost[line->cpu] |= line->kind == LINE_LOST;
	if (line->kind < LINE_MARKER)
		return true;
	lane = lane_of(window, line->task.tid);
	if (!lane || (window->lost[line->cpu] && !add_loss(window, lane, line->cpu)))
		return false;
	window->last_tid[line->cpu] = lane->tid;
	if (line->kind == LINE_MARKER)
		return add_marker(window, lane, line);
	if (line->kind == LINE_CLOSE)
		return add_return(window, lane, line);
	return add_call(window, lane, line);
}

bool window_settle(struct text_lane *lane)
{
	VEC(uint64_t) starts = { 0 }; /* of the frames whose close was passed */
	uint64_t limit = UINT64_MAX;
	bool fits = true;

	for (size_t i = lane->steps.count; fits && i--;) {
		struct text_step *step = &lane->steps.items[i];
		uint64_t time = step->branch.time;

		if (step->branch.kind == BRANCH_OPEN && starts.count &&
		    starts.items[--starts.count] != NO_DURATION)
			time = starts.items[starts.count];
		limit = MAX(time < limit ? time : limit, lane->floor);
		step->branch.time = limit;
		if (step->branch.kind == BRANCH_CLOSE)
			fits = vec_push(&starts,
					step->duration == NO_DURATION
						? NO_DURATION
						: MAX(limit, step->duration) - step->duration);
	}
	vec_free(&starts);
	lane->floor = lane->steps.items[lane->steps.count - 1].branch.time;
	lane->begun = true;
	return fits;
}

void window_clear(struct text_window *window)
{
	for (size_t i = 0; i < window->busy.count; i++)
		vec_free(&window->busy.items[i]->steps);
	window->busy.count = window->size = 0;
}

void window_free(struct text_window *window)
{
	size_t position = 0;

	for (struct text_lane *lane; (lane = map_next(&window->lanes, &position));) {
		vec_free(&lane->frames);
		vec_free(&lane->spans);
		vec_free(&lane->steps);
	}
	map_free(&window->lanes);
	vec_free(&window->busy);
	arena_free(&window->arena);
}
