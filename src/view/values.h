/* The arguments of an enter event, and the result of a leave event. */
#pragma once

#include "src/view/names.h"

static inline bool has_values(const struct pttrace_event *event)
{
	return event->notes & PTTRACE_HAS_VALUES;
}

/* What they are called in formats with keys. */
static inline const char *values_key(const struct pttrace_event *event)
{
	return event->kind == PTTRACE_ENTER ? "arguments" : "result";
}

/* Puts @before and then their text; or nothing, if the event has none. */
char *put_values(struct view *view, char *at, const char *before, const struct pttrace_event *event,
		 enum quoting quoting);

/* The same as a member of a JSON object. */
char *put_json_values(struct view *view, char *at, const char *before,
		      const struct pttrace_event *event);
