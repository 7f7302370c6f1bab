/* What a first reading of the whole text finds, which the second needs from its first line on. */
#pragma once

#include "decoder/model/recording.h"
#include "decoder/text/line.h"
#include "decoder/text/lines.h"

struct text_thread {
	int32_t tid, pid;
	char name[24];
};

struct text_trace {
	bool has_graph;
	bool has_times;    /* otherwise they are rebuilt from durations */
	bool only_returns; /* as tracing_thresh leaves them */
	bool indented;     /* so a line's depth can be told */

	/* Without a column for the task: what each CPU ran until its first switch; 0 if unknown. */
	int32_t first_tid[TEXT_CPUS_MAX];

	struct text_thread *threads; /* sorted by tid */
	size_t thread_count;
};

/* NULL if the text does not name the thread. */
const struct text_thread *text_thread(const struct text_trace *text, int32_t tid);

/* One reading. Set @lines, and @running where that is known. */
struct text_walk {
	struct lines *lines;
	bool after_graph_header;
	int32_t running[TEXT_CPUS_MAX];
};

/* As lines_next(), but parses the line and gives each task a tid of its own. */
int text_walk_next(struct text_walk *walk, struct line *line, struct pttrace_error *error);
