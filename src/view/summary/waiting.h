/* Tells waiting from work. Context switches say so exactly. In a recording without them, the self
 * time of functions that do nothing but wait stands in. */
#pragma once

#include "src/view/analysis.h"

struct waiting {
	VEC(struct off_cpu) paths; /* in order, and only those with some */
	VEC(uint64_t) by_symbol;   /* both kinds of time together */
};

void waiting_find(struct waiting *waiting, const struct analysis *analysis);
void waiting_free(struct waiting *waiting);
