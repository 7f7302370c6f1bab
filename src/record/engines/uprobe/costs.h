/* Measures what the probes cost, from the hits themselves, and says where that went. */
#pragma once

#include "src/record/engines/uprobe/probed_files.h"

#define COST_STEP 50 /* nanoseconds */
#define COST_STEPS 1000

/* All zeros is an empty one. */
struct costs {
	/* The time from a hit to its thread's next, after an emulated and after a stepped probe. */
	uint64_t intervals[2][COST_STEPS];
	uint64_t calls;
};

static inline void costs_add(struct costs *costs, const struct probe *probe, uint64_t interval)
{
	if (interval < COST_STEP * COST_STEPS)
		costs->intervals[probe->stepped][interval / COST_STEP]++;
}

/* Writes the cost of a call into the recording. If a few functions caused most of a cost
 * that is worth speaking of, names them. */
void costs_report(const struct costs *costs, const struct probed_files *files);
