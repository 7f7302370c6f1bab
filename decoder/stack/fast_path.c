/* Runs the fast path on a thread's own stack. */
#include "decoder/stack/fast_path.h"

#include <sys/param.h>

NEVER_INLINE void take_traced(struct fast *fast, struct fast_limits *limits)
{
	take_branches(fast, limits, 0);
}

NEVER_INLINE void take_probed(struct fast *fast, struct fast_limits *limits)
{
	take_branches(fast, limits, FAST_STACK_POINTERS);
}

NEVER_INLINE void take_named(struct fast *state, const struct branch *end)
{
	struct fast fast = *state;

	for (; fast.branch < end; fast.branch++) {
		const struct branch *branch = fast.branch;
		const place_t *to = branch->to;

		if (branch->kind == BRANCH_OPEN && branch->detail == OPEN_USER) {
			fast.cost += branch->cost;
			fast_push(&fast, 0, branch->time, NULL, to->function, to->function_id, 0,
				  branch->notes, FRAME_NAMED);
		} else if (branch->kind == BRANCH_CLOSE && fast.top->flags == FRAME_NAMED &&
			   (!to || to->function == fast.top->function)) {
			fast.cost += branch->cost;
			fast_pop(&fast, branch->time, branch->notes);
		} else {
			break;
		}
	}
	*state = fast;
}

static bool is_in_order(const struct thread *thread, const struct branch *next)
{
	return next->time >= thread->now && next->time - thread->now >= next->cost &&
	       !thread->in_gap && !(top_of(thread)->flags & (FRAME_HIDES | FRAME_STUB));
}

bool fast_path_applies(const struct thread *thread, const struct branch_batch *batch)
{
	return is_in_order(thread, batch->branches) && thread->is_placed && !thread->is_stopped &&
	       !(top_of(thread)->flags & FRAME_NAMED);
}

size_t run_fast_path(struct thread *thread, struct branch_batch *batch, size_t count)
{
	struct builder *builder = thread->builder;
	struct pttrace_event *start = builder->events.items + builder->events.count;
	struct fast_limits limits = { batch->branches, NULL, batch->stack_pointers,
				      builder->import_cache, EVENTS_WANTED };
	size_t capacity;
	struct fast fast;

	/* A busy thread gets room, so that the loop seldom has to stop for it. */
	if (batch->count > EVENTS_WANTED &&
	    !vec_reserve(&thread->frames, thread->frames.count + count))
		builder->failed = true;
	capacity = MIN(thread->frames.capacity, DEPTH_MAX);
	limits.end = limits.first + MIN(count, capacity - MIN(capacity, thread->frames.count));
	fast = (struct fast){ limits.first, top_of(thread), start, thread->cost, thread->depth };
	if (fast_path_applies(thread, batch))
		(batch->stack_pointers ? take_probed : take_traced)(&fast, &limits);
	else if (fast.top->flags & FRAME_NAMED && is_in_order(thread, limits.first))
		take_named(&fast, limits.end);
	count = fast.branch - limits.first;
	if (!count)
		return 0;
	thread->now = fast.branch[-1].time;
	thread->cost = fast.cost;
	thread->depth = fast.depth;
	thread->frames.count = fast.top + 1 - thread->frames.items;
	builder->events.count += fast.event - start;
	batch_drop(batch, count);
	return count;
}
