/* Adds up calls and times by function, module or thread. */
#pragma once

#include "src/view/latency.h"
#include "src/view/names.h"

/* What each event touches comes first, in one cache line. */
struct profile_row {
	_Alignas(64) uint64_t self;
	uint64_t total;         /* counts only the outermost of recursive calls */
	bool open;              /* on the stack of the thread being read */
	struct latencies whole; /* the calls that were seen from start to end */

	uint64_t partial_calls; /* with those that were suspended */
	uint64_t resumed_calls; /* of the whole ones, which were counted as partial at first */
	uint64_t off_cpu, self_off_cpu; /* parts of the total and of the self time */
	const struct symbol *symbol;
	const struct pttrace_thread *thread; /* only in a profile by thread */
};

struct profile_frame {
	_Alignas(16) struct profile_row *row; /* for a size that is a power of two */
	uint64_t inner;                       /* the time of its children and gaps so far */
	uint32_t outermost; /* the nearest frame, this one or a caller, that is not recursive */
	bool is_recursive;  /* a caller has the same row */
};

struct profile_thread {
	VEC(struct profile_frame) stack; /* the first is a sentinel */
	uint64_t time;
	struct profile_row *row;
};

struct profile {
	struct profile_row outside;
	struct view *view;
	VEC(struct profile_row *) rows; /* in order of first use */
	VEC(struct profile_row *) by_id, by_symbol;
	VEC(struct profile_thread) threads;
	size_t current;
	size_t exported; /* in a worker: the rows that the main profile has been told of */
};

void profile_open(struct profile *profile, struct view *view);
void profile_close(struct profile *profile);
void profile_add(struct profile *profile, const struct pttrace_batch *batch);

/* Opens it, and adds the whole trace. */
void profile_read(struct profile *profile, struct view *view);

/* The calls whose length is not known. */
static inline uint64_t profile_partial_calls(const struct profile_row *row)
{
	return row->partial_calls > row->resumed_calls ? row->partial_calls - row->resumed_calls
						       : 0;
}

static inline uint64_t profile_calls(const struct profile_row *row)
{
	return latencies_count(&row->whole) + profile_partial_calls(row);
}

/* In a profile by module or thread, the name is that of the module or thread. */
static inline struct pttrace_function profile_function(const struct profile_row *row)
{
	return row->thread ? (struct pttrace_function){ row->thread->name, "" }
			   : row->symbol->function;
}
