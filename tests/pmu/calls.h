/* The calls of fixtures/record/work.c in a recording, one letter for each: r for t_round, d for
 * t_down, l for t_leaf, t for t_trigger, a for t_after. */
#pragma once

#include "tests/lib/harness.h"

#define SIMULATED BUILD_DIR "/pttrace-simulated"

#define WORKERS 8
#define ROUNDS 1000

struct thread_calls {
	int32_t tid;
	char *letters;
	char *tree; /* the same, with ")" for each return, "|" for each gap, "?" for an earlier call
		     */
};

struct calls {
	struct thread_calls threads[WORKERS + 1]; /* those with any, by tid */
	size_t count;
	uint64_t gaps;
	uint64_t distinct_times; /* events that are later than the one before */
};

/* Group set-up: builds ./work, and makes ./flow of it. */
int prepare_flow(void **state);

/* Records ./work into pttrace.data on the simulated machine. @settings are environment variables.
 */
struct outcome simulate(const char *settings, const char *options);

/* The results last until the test program ends. */
struct calls calls_by_pttrace(void);
struct calls calls_by_perf(void);

/* The tree of worker @number, from 1; or the main thread's for 0. */
const char *whole_tree(unsigned number);
