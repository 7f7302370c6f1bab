/* What the timeline exports share. */
#pragma once

#include "src/view/names.h"

#include <stdio.h>

#define TIMELINE_NEEDS_TIMES "the html and folded formats can show its calls"

/* Perfetto drops a slice past 255 levels, and then takes its end for that of a caller. The last
 * level is kept for instants. */
#define TIMELINE_LEVELS 254
#define TIMELINE_TOO_DEEP "deeper frames are left out"

/* Where frames are left out, an instant says so, once for each call on the last level. */
struct depth_limit {
	uint64_t left_out;
	bool is_marked;
};

enum depth_action {
	FRAME_KEPT,
	FRAME_LEFT_OUT,
	FRAME_TO_MARK, /* left out, and the first under its caller */
};

static inline enum depth_action limit_depth(struct depth_limit *limit,
					    const struct pttrace_event *event)
{
	bool was_marked = limit->is_marked;

	limit->is_marked = event->depth >= TIMELINE_LEVELS;
	if (!limit->is_marked)
		return FRAME_KEPT;
	limit->left_out += event->kind == PTTRACE_ENTER;
	return was_marked ? FRAME_LEFT_OUT : FRAME_TO_MARK;
}

void timeline_say_left_out(struct view *view, uint64_t calls);

/* A trace that knows no thread for a CPU gives it a negative id, and Perfetto would merge all
 * those. They move above any id that Linux gives out. */
static inline int32_t timeline_id(int32_t id)
{
	return id >= 0 ? id : 1000000000 + (int32_t)(-(int64_t)id % 1000000000);
}

struct interval_name {
	char text[256];
};

/* What to call a gap or an interval off the CPU. */
static inline const char *name_interval(struct view *view, const struct pttrace_event *event,
					struct interval_name *name)
{
	if (event->kind == PTTRACE_OFF_CPU)
		return view->off_cpu_name;
	snprintf(name->text, sizeof(name->text), "gap: %s",
		 view_symbol(view, event->function)->function.name);
	return name->text;
}
