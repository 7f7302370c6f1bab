/* Cuts the merged tree down to a few lines. */
#pragma once

#include "src/view/summary/waiting.h"

/* A chain of calls, each of which has nearly all its time in the next. */
struct hot_path {
	uint32_t first, last; /* paths */
	uint32_t depth;       /* among the lines */
	uint64_t weight;      /* of the last */
};

struct hot_paths {
	VEC(struct hot_path) lines; /* depth first, heaviest first */
	uint64_t weight;            /* of the whole trace */
};

/* The weight is the time at work, or the calls in a trace without timing. */
void hot_paths_find(struct hot_paths *hot, const struct analysis *analysis,
		    const struct waiting *waiting, size_t lines);
