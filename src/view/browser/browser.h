/* The terminal browser, as the command line sees it. */
#pragma once

#include "src/view/views.h"

struct browser_client {
	/* Replaces the filters in @trace with those in @text, which are as on the command line. The
	 * strings must last until the browser ends. Returns 0, or -1 and fills @error. */
	int (*parse_filters)(void *context, const char *text, struct pttrace_options *trace,
			     struct pttrace_error *error);
	/* Gets each command line that the user asked for, once the terminal is as it was. */
	void (*take_command)(void *context, const char *command);
	void *context;
};

/* Opens the recording at @path with options->trace, and runs until the user quits. Returns 0, or -1
 * and fills @error. */
int browser_run(const char *path, const struct view_options *options,
		const struct browser_client *client, struct pttrace_error *error);
