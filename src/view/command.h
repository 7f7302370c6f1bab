/* Command lines that a user can paste into a shell, to see more of the same recording. */
#pragma once

#include "src/view/view.h"

/* A space, and @word in quotes if the shell would change it. */
char *put_shell_word(struct view *view, char *at, const char *word);

/* The options that choose what @trace shows, each with a space before it. */
char *put_filters(struct view *view, char *at, const struct pttrace_options *trace);

/* "pttrace NAME", then the recording and the options with which @trace opens it. */
char *put_command(struct view *view, char *at, const char *name,
		  const struct pttrace_options *trace);

/* The command for the slowest calls of @function. */
char *put_slowest_command(struct view *view, char *at, const char *function);
