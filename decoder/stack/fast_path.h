/* The fast path, for fast_path.c and prebuild.c.
 *
 * Nearly every branch is a call or tail call to the start of an ordinary function, directly or
 * through an import seen before, or the return that was expected. The fast path takes those and
 * stops at anything else. It decides nothing: it only does faster what calls.c would do. */
#pragma once

#include "decoder/stack/thread.h"

/* Most calls end a few branches later, and never need a whole struct frame. */
struct fast_frame {
	const place_t *ret; /* matches no return in a tail call, or in the first frame of all */
	uint64_t own_start; /* the time, less the cost up to then */
	struct pttrace_event *enter;
	const struct branch *branch; /* the first of those that opened it */
};

/* A point between two branches. */
struct fast_point {
	const struct branch *branch;
	struct pttrace_event *event;
	uint64_t cost;
};

struct fast_run {
	struct fast_point at;
	const struct branch *end;
	struct fast_frame *top;
	uint32_t depth;
	const struct cached_import *imports;
};

/* Puts an empty stack in @frames. */
void fast_run_begin(struct fast_run *run, struct fast_frame *frames);

/* Takes branches up to run->end, none of which has a stack pointer. It stops at a return out of its
 * own frames. For each branch there must be room for a frame and two events. */
void fast_run_calls(struct fast_run *run);

/* The first branch from @branch on that has a stack pointer, or @end. Both lie in @batch. */
const struct branch *find_stack_pointer(const struct branch_batch *batch,
					const struct branch *branch, const struct branch *end);

/* Whether a call or jump goes to a PLT stub, so that the next branch says where it leads. */
static inline bool goes_to_plt(const struct branch *branch)
{
	return branch->to->flags & FUNCTION_PLT && branch->kind < BRANCH_CALL_IMPORT;
}
