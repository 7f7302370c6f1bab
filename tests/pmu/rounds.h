/* The rounds of fixtures/pmu/actor.c in a recording. Reading fails the test if a thread skips or
 * repeats a round, or a call of one, anywhere but at a gap. */
#pragma once

#include "tests/lib/harness.h"

#define ROUND_THREADS_MAX 80

struct thread_rounds {
	int32_t tid;
	unsigned count, first, last; /* of the whole rounds */
	unsigned gaps;
	bool begins_with_gap, ends_with_gap;
	unsigned unbroken; /* how many rounds have come since the last gap */
};

struct rounds {
	struct thread_rounds threads[ROUND_THREADS_MAX]; /* those with a round, by tid */
	size_t count;
	unsigned gaps;        /* in any thread, but for those that starting or stopping can cause */
	unsigned other_calls; /* of functions whose names do not begin with t_ */
	unsigned distinct_times;
};

struct rounds rounds_by_pttrace(const char *path);
struct rounds rounds_by_perf(const char *path);

/* There are @threads, each has @count rounds, and there is no gap. */
void assert_all_rounds(struct rounds rounds, size_t threads, unsigned count);

/* The same, but for rounds where there is a gap. */
void assert_rounds_or_gaps(struct rounds rounds, size_t threads, unsigned count);
