/* What the timeline exports share. */
#pragma once

#include "src/view/names.h"

#include <stdio.h>

#define TIMELINE_NEEDS_TIMES "the html and folded formats can show its calls"

struct interval_name {
	char text[256];
};

/* What to call a gap or an interval off the CPU. */
static inline const char *name_interval(struct view *view, const struct pttrace_event *event,
					struct interval_name *name)
{
	if (event->kind == PTTRACE_OFF_CPU)
		return "off CPU";
	snprintf(name->text, sizeof(name->text), "gap: %s",
		 view_symbol(view, event->function)->function.name);
	return name->text;
}
