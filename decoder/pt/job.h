/* One piece of a stream, decoded on its own: from the first PSB at or after @from to the first one
 * at or after @to. */
#pragma once

#include "decoder/model/job.h"
#include "decoder/pt/decoding.h"

/* More trace than this between two PSBs becomes a gap. */
#define SEGMENT_MAX (16 << 20)

/* The buffers and caches of each worker, which it makes when it first needs them. */
struct pt_workers {
	struct decoding *decoding;
	struct pt_worker *of[WORKERS_MAX];
};

void pt_workers_free(struct pt_workers *workers);

struct pt_job {
	struct job base;
	struct pt_workers *workers;
	const struct aux_stream *stream;
	uint64_t from, to;
	uint64_t span_end; /* the next break in the stream, or its end */

	bool has_trace;
	bool begins_on, ends_on; /* at a known place in traced code */
};

int pt_job_decode(struct job *base);

/* The time at the job's first PSB, in @time; 0 if it has none. Returns 0, or -1 with the job's
 * error. For the pool's owner, and for a job that is in no queue. */
int pt_job_peek_time(struct pt_job *job, uint64_t *time);
