/* Where a view's text goes: a file, a pipe, or a terminal with a pager and a progress bar. */
#pragma once

#include "src/view/views.h"
#include "support/replace.h"

#include <sys/types.h>

struct output {
	struct view_sink sink;
	int fd;
	const char *path; /* NULL for standard output */
	struct replacement file;
	bool is_terminal;
	bool wants_pager; /* it starts with the first text, so that progress shows until then */
	bool reader_left;
	char *message; /* from the view; it is said once the pager has let go of the terminal */

	bool shows_progress, progress_on_screen;
	uint64_t started;
	uint64_t bytes_done, last_bytes_read;
};

/* @path may be NULL or "-" for standard output. Returns 0 or -1. */
int output_open(struct output *output, const char *path, bool may_page,
		struct pttrace_error *error);

/* Waits for the pager. A file is kept only if @result is 0. Returns @result, or -1 for a new
 * failure; a reader that left early is no failure. */
int output_close(struct output *output, int result, struct pttrace_error *error);

/* False if it is no terminal, or one that does not say. */
bool output_size(const struct output *output, size_t *rows, size_t *columns);

/* Whether colour suits this output, where the user has not said. */
bool output_takes_color(const struct output *output);
