/* The views, as the command line sees them. Each reads a trace and hands its text to a sink. */
#pragma once

#include <pttrace/pttrace.h>

enum view_format {
	FORMAT_TABLE,
	FORMAT_TSV,
	FORMAT_JSON,
};

enum view_grouping {
	BY_FUNCTION,
	BY_MODULE,
	BY_THREAD,
};

struct view_options {
	const char *input;                   /* the recording's path; NULL for the default one */
	const struct pttrace_options *trace; /* as it was opened */

	enum view_format format;
	enum view_grouping by;
	bool color;
	bool srcline;    /* add each call site's file and line */
	bool signatures; /* names carry their own parameter lists */
	bool off_cpu;    /* show when a thread was switched out */

	const char *fields; /* names with commas between them; a leading + adds to the default */
	const char *sort;
	uint64_t limit; /* rows or calls; 0 is the view's default */

	/* Globs for what slowest, a histogram or a graph of callers is about; NULL-terminated. */
	const char *const *functions;
	uint32_t levels; /* how far to go from those functions; 0 is the view's default */

	uint64_t last;        /* calls of each thread that view_last() shows */
	double percent_limit; /* of a graph */
	size_t rows, columns; /* that a summary may take; 0 is the default */

	struct pttrace *other; /* the second recording of a comparison */
};

struct view_sink {
	/* Returns 0, or -1 and fills @error, which ends the view. */
	int (*write)(void *context, const char *bytes, size_t size, struct pttrace_error *error);
	/* Called about ten times a second while a trace is read. */
	void (*progress)(void *context, const struct pttrace_info *info);
	void *context;
	/* Takes a message for the user about what the view left out. It may be NULL. */
	void (*say)(void *context, const char *message);
};

struct view;
typedef void view_fn(struct view *view);

view_fn view_tree, view_events, view_info, view_graph, view_report, view_histogram, view_diff,
	view_slowest, view_perfetto, view_chrome, view_folded, view_html, view_summary, view_fold,
	view_last, view_tree_diff;

struct engine_text {
	char text[512];
};

/* The engine's name, and what to know about its times. It is not yet printable. */
struct engine_text describe_engine(struct pttrace *trace);

/* Whether the tree has more than @lines lines. Rewinds the trace. Returns 1, 0, or -1 and fills
 * @error. */
int view_tree_is_longer(struct pttrace *trace, size_t lines, struct pttrace_error *error);

/* Both return 0, or -1 and fill @error. */

/* Finds mistakes in the options of view_tree() before there is a trace. */
int view_check_tree(const struct view_options *options, struct pttrace_error *error);
int view_run(view_fn *show, struct pttrace *trace, const struct view_options *options,
	     const struct view_sink *sink, struct pttrace_error *error);
