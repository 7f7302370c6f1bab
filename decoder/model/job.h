/* Jobs: pieces of a source that are decoded on their own, by any worker, ahead of the reader.
 * Where they are cut must not depend on the number of workers, so that the output does not. */
#pragma once

#include "decoder/model/pool.h"
#include "decoder/model/source.h"

/* Branches of one thread. They end where the next run begins. */
struct run {
	size_t first;
	int32_t pid, tid;
	size_t first_prebuilt;
};

/* A worker uses its own buffers again, since its cache may still hold them. */
struct job_output {
	VEC(struct branch) branches;
	VEC(uint64_t) stack_pointers; /* none, or one for each branch */
	VEC(struct run) runs;
	VEC(struct pttrace_event) events;
	VEC(struct prebuilt) prebuilt; /* none, or in order and with an empty one at the end */
};

/* The first member of a source's own kind of job, which comes from malloc() and starts as zeros. */
struct job {
	struct work work;
	/* Fills @out's branches and runs, on the worker work.worker. Returns 0, or -1 with @error.
	 */
	int (*decode)(struct job *job);
	struct job_output out;
	struct source_totals totals;

	struct jobs *jobs;
	struct job *next; /* of the same source */
	unsigned users;
	int result;
	struct pttrace_error error;
};

/* What the jobs of all sources share. */
struct jobs;

/* Returns NULL if memory ran out. */
struct jobs *jobs_new(struct pool *pool);

/* All jobs must have been released. Accepts NULL. */
void jobs_free(struct jobs *jobs);

/* Has workers call @prebuild after they decode a job. It returns false if memory ran out. */
void jobs_prebuild_with(struct jobs *jobs, bool (*prebuild)(void *context, struct job *job),
			void *context);

/* One source's jobs. */
struct job_queue {
	struct jobs *jobs;
	/* Makes the next job and updates @has_more. Returns NULL if memory ran out. */
	struct job *(*plan)(struct job_queue *queue);
	bool has_more;

	bool is_busy; /* begun, and with jobs left to plan */
	unsigned ahead;
	struct job *first, *last;
};

static inline struct job_queue job_queue_of(struct jobs *jobs,
					    struct job *(*plan)(struct job_queue *), bool has_more)
{
	return (struct job_queue){ jobs, plan, has_more };
}

/* Returns the next job, decoded, or NULL and fills @error. There must be one. */
struct job *job_queue_next(struct job_queue *queue, struct pttrace_error *error);

/* Drops the jobs that were planned ahead. */
void job_queue_clear(struct job_queue *queue);

/* Whether the queue's source, if it is to sleep, had better leave its share to others. */
bool job_queue_is_crowded(const struct job_queue *queue);

/* Points @batch at the run with this @index, which may be empty. */
void job_batch(struct job *job, size_t index, struct branch_batch *batch);

/* Moves earlier branches up to @time. */
void job_start_at(struct job *job, uint64_t time);

/* A job lasts until it has been released once more than it was held. Neither is for workers, and
 * job_release() accepts NULL. */
static inline void job_hold(struct job *job)
{
	job->users++;
}

void job_release(struct job *job);
