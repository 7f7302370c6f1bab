/* A source of branches: one PT buffer, one event log, the task records, or ftrace text. */
#pragma once

#include "decoder/model/branch.h"
#include "support/vec.h"

/* The reason of the gap that a source begins with where it skips to a range. */
#define SKIPPED_TRACE "trace before the range, and callers from there"

/* What sources report beside branches. Only changed from within next(). */
struct source_totals {
	uint64_t bytes_read;
	uint64_t call_instructions, return_instructions;
	uint64_t cost; /* of all branches */
};

/* A source's state at the last point from which it can start again. */
struct restart_point {
	uint64_t state[6]; /* the source's own; all zeros unless it sets them */
	uint64_t batches;  /* since then; the merge counts them */
};

struct source {
	/* Returns 1 and fills @batch, which is not empty and lasts until the next call; 0 at the
	 * end; or -1. Times do not step back within a source. */
	int (*next)(struct source *source, struct branch_batch *batch, struct pttrace_error *error);
	void (*free)(struct source *source);

	/* Its branches fall between those that other sources have for the same thread, as markers
	 * do, so they are merged one by one and not batch by batch. */
	bool interleaves;
	/* No branch is earlier. Lets the merge leave a source unread until its time comes. */
	uint64_t first_time;

	/* Optional. Goes to @restart, which holds what the source once put there. */
	void (*seek)(struct source *source);
	struct restart_point restart;

	/* Optional. Its last batch has been copied, and it will not be read for a while. */
	void (*park)(struct source *source);
};

typedef VEC(struct source *) source_list;

static inline void sources_free(source_list *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		sources->items[i]->free(sources->items[i]);
	vec_free(sources);
}

static inline void totals_add(struct source_totals *totals, const struct source_totals *more)
{
	totals->bytes_read += more->bytes_read;
	totals->cost += more->cost;
	totals->call_instructions += more->call_instructions;
	totals->return_instructions += more->return_instructions;
}

struct recording;

/* What a reader needs to add its sources. All of it outlives them. */
struct source_context {
	const struct recording *recording;
	const struct pttrace_options *options;
	struct places *places;
	struct source_totals *totals;
	source_list *sources;
	struct jobs *jobs;
};
