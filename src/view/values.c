#include "src/view/values.h"

#include <stdio.h>

char *put_values(struct view *view, char *at, const char *before, const struct pttrace_event *event,
		 enum quoting quoting)
{
	char text[PTTRACE_VALUES_MAX];

	if (!pttrace_values(view->trace, event, text, sizeof(text)))
		return at;
	at = stpcpy(at, before);
	return quoting == QUOTE_TEXT ? stpcpy(at, text) : put_name(view, at, text, quoting);
}

char *put_json_values(struct view *view, char *at, const char *before,
		      const struct pttrace_event *event)
{
	char key[32];

	snprintf(key, sizeof(key), "%s\"%s\":", before, values_key(event));
	return put_values(view, at, key, event, QUOTE_JSON);
}
