/* Signals by name. */
#pragma once

#include <stdio.h>
#include <string.h>

struct signal_name {
	char text[24];
};

/* "SIGSEGV", or "signal 40". */
static inline struct signal_name signal_name(int signal)
{
	const char *known = sigabbrev_np(signal);
	struct signal_name name;

	if (known)
		snprintf(name.text, sizeof(name.text), "SIG%s", known);
	else
		snprintf(name.text, sizeof(name.text), "signal %d", signal);
	return name;
}
