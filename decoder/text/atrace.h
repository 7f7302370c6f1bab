/* What programs write to trace_marker, in the forms of Android's atrace. */
#pragma once

#include <pttrace/pttrace.h>

/* Stands for an end whose span is not known. */
#define ATRACE_STRAY_END "end of a span that began earlier"

struct atrace_marker {
	enum pttrace_marker_kind kind;
	int32_t pid;      /* the process that it names; 0 if none */
	const char *text; /* part of the input, so not terminated; empty for an end */
	size_t size;
	int64_t value; /* a counter's value or an async span's cookie */
};

/* Whatever is in no known form is plain text, so this cannot fail. */
struct atrace_marker atrace_parse(const char *text, size_t size);
