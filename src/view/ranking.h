/* The first pass of `slowest`: finds the longest calls and marker spans. */
#pragma once

#include "src/view/names.h"

struct long_call {
	const struct pttrace_thread *thread; /* a copy, which outlasts a rewind */
	struct pttrace_event end;            /* a leave event, or the end of a span */
	uint64_t first, last; /* positions among the thread's events; a span has only the last */
};

struct ranking {
	VEC(struct long_call) calls; /* longest first */
};

void ranking_read(struct ranking *ranking, struct view *view, size_t wanted);
