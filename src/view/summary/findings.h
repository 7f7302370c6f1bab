/* What the summary lists, worked out from an analysis. */
#pragma once

#include "src/view/summary/outliers.h"
#include "src/view/summary/waiting.h"

#define FINDINGS_MAX 6

struct ranked {
	uint64_t key; /* the weight, negated so that an ascending sort puts the heaviest first */
	uint32_t index;
};

static inline uint64_t weight_of(const struct ranked *ranked)
{
	return -ranked->key;
}

typedef VEC(struct ranked) ranked_list;

struct findings {
	uint64_t calls;
	size_t processes;
	uint64_t work;      /* all self time but waiting; calls in a trace without timing */
	uint64_t preempted; /* 0 if too little to mention */

	ranked_list threads; /* by their time on the CPU, or else their calls */
	ranked_list busiest; /* symbols, by their part of the work */
	ranked_list waits;   /* paths, by the time that they were blocked */
	struct waiting waiting;
	struct outliers outliers;

	const char *busy_callee;         /* the busiest function with many calls, or NULL */
	const struct symbol *gap_reason; /* the most frequent; NULL if there is no gap */
	VEC(const char *) stripped;      /* modules with functions that have no name */
};

void findings_gather(struct findings *findings, const struct analysis *analysis);
void findings_free(struct findings *findings);
