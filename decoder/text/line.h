/* One line of the text that ftrace or trace-cmd prints. */
#pragma once

#include "decoder/text/scan.h"

#define TEXT_CPUS_MAX 8192

enum line_kind {
	LINE_UNKNOWN,
	LINE_DECORATION, /* blank, a header or a rule */
	LINE_TRACER,     /* the header that names the tracer, in @text */
	LINE_OTHER_EVENT,
	LINE_LOST,   /* events of @cpu are missing before this point */
	LINE_SWITCH, /* @cpu went from @previous to @task */
	/* From here on, lines are events of @task. */
	LINE_MARKER,
	LINE_GARBLED, /* in the place of a call or a return, but not understood */
	LINE_OPEN,
	LINE_LEAF,
	LINE_CLOSE, /* may have no name */
};

struct line_task {
	int32_t tid; /* -1 without that column */
	struct scan name;
};

struct line {
	enum line_kind kind;
	bool has_time, has_duration;
	bool bare; /* no column marks it as trace output; it might be any program's source */
	uint64_t time, duration;
	uint32_t cpu; /* 0 without that column */
	int32_t pid;  /* 0 where not known */
	struct line_task task, previous;
	uint32_t indent;
	struct scan text, module; /* a function, or what a marker says */
};

/* The result points into @text. */
void line_parse(struct scan text, struct line *line);
