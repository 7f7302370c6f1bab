/* One piece of a stream, decoded on its own: from the first PSB at or after @from to the first one
 * at or after @to. Jobs do not depend on each other or on the number of threads. */
#pragma once

#include "decoder/pt/decoding.h"

/* More trace than this between two PSBs becomes a gap. */
#define SEGMENT_MAX (16 << 20)

/* Branches of one thread. They end where the next run begins. */
struct run {
	size_t first;
	int32_t pid, tid;
};

struct job {
	const struct aux_stream *stream;
	uint64_t from, to;
	uint64_t span_end; /* the next break in the stream, or its end */

	VEC(struct branch) branches;
	VEC(struct run) runs;
	uint64_t calls, returns;
	bool has_trace;
	bool begins_on, ends_on; /* at a known place in traced code */
	int result;
	struct pttrace_error error;

	/* For the pool. */
	bool is_ahead;
	enum {
		JOB_QUEUED,
		JOB_RUNNING,
		JOB_DONE
	} state;
	struct job *next;
};

/* The buffers and caches of one decoding thread. */
struct worker;

/* Returns NULL if memory ran out. */
struct worker *worker_new(struct decoding *decoding);
void worker_free(struct worker *worker);

/* Fills in the job's results; on failure @result is -1 and @error says why. */
void job_run(struct job *job, struct worker *worker);

/* The time at the job's first PSB, in @time; 0 if it has none. Returns 0 or -1. */
int job_peek_time(struct job *job, struct worker *worker, uint64_t *time);
