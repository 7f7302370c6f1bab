/* Finds calls that took far longer than is usual for them, and where that time went. */
#pragma once

#include "src/view/analysis.h"

#define OUTLIERS_MAX 4

/* Three paths, each at or under the one before. */
struct outlier {
	uint32_t outer; /* the outermost caller that it made unusually slow */
	uint32_t cause; /* a callee that is seldom called, or the call that was slow by itself */
	uint32_t inner; /* the deepest callee that took most of the time */
	bool is_rare;   /* the cause is of the first kind */
	bool may_be_preempted; /* the recording cannot tell, and nothing else explains it */
	uint64_t duration;     /* of the cause's longest call */
	uint64_t usual;        /* the median of the outer function */
};

struct outliers {
	struct outlier items[OUTLIERS_MAX]; /* most telling first */
	size_t count;
};

void outliers_find(struct outliers *outliers, const struct analysis *analysis);
