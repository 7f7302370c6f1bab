#include "src/view/crash.h"

#include "src/view/names.h"
#include "src/view/text.h"

#include <inttypes.h>
#include <stdio.h>

char *put_crash(struct view *view, char *at, const char *description,
		const struct pttrace_site *site)
{
	struct pttrace_location location = pttrace_locate(view->trace, site, true);

	at = put_name(view, at, description, QUOTE_TEXT);
	if (!site)
		return at;
	at = put_name(view, PUT(at, ", in "), location.function, QUOTE_TEXT);
	at += sprintf(at, "+0x%" PRIx64 " (", location.offset);
	if (location.file)
		at = put_place(view, at, basename(location.file), location.line, QUOTE_TEXT);
	else
		at = put_name(view, at, location.module, QUOTE_TEXT);
	return PUT(at, ")");
}
