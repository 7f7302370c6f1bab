#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct pttrace_error *error, enum pttrace_error_code code, int errnum,
		  const char *format, ...)
{
	/* The arguments may point into the old message. */
	struct pttrace_error fresh = { .code = code };
	va_list args;

	va_start(args, format);
	vsnprintf(fresh.message, sizeof(fresh.message), format, args);
	va_end(args);
	if (errnum) {
		size_t used = strlen(fresh.message);
		char text[128];

		snprintf(fresh.message + used, sizeof(fresh.message) - used, ": %s",
			 strerror_r(errnum, text, sizeof(text)));
	}
	*error = fresh;
}
