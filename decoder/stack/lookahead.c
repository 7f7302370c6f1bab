#include "decoder/stack/lookahead.h"

/* Comparisons for one choice; deep recursion with a candidate at each level is quadratic. */
enum {
	CHOICE_BUDGET = 4 << 20
};

enum step {
	STEP_ON,
	STEP_FOUND,
	STEP_LOST
};

struct lookahead lookahead_start(struct thread *thread)
{
	thread->builder->inner.count = 0;
	return (struct lookahead){ .thread = thread,
				   .rest = *merge_current(thread->builder->merge) };
}

static struct inner_call *innermost(const struct builder *builder)
{
	return builder->inner.count ? &builder->inner.items[builder->inner.count - 1] : NULL;
}

static bool switches(const place_t *to)
{
	return to && to->flags & FUNCTION_SWITCHES_STACK;
}

static enum step push(struct builder *builder, struct inner_call call)
{
	if (call.to && call.to->flags & FUNCTION_SCHEDULER)
		return STEP_LOST;
	call.is_switch = switches(call.to);
	return vec_push(&builder->inner, call) ? STEP_ON : STEP_LOST;
}

/* A function that switches stacks leaves for @to. The lookahead can go on only if that is where an
 * earlier such function returns, as after a stack has grown. */
static enum step see_switch(struct builder *builder, const place_t *to)
{
	for (size_t i = builder->inner.count - 1; i--;) {
		if (builder->inner.items[i].is_switch && builder->inner.items[i].ret == to) {
			builder->inner.count = i;
			return STEP_ON;
		}
	}
	return STEP_LOST;
}

static enum step see_jump(struct builder *builder, const struct branch *branch)
{
	struct inner_call *call = innermost(builder);
	const place_t *to = branch->to;

	if (call && call->is_switch)
		return see_switch(builder, to);
	/* If an outer call of that function caught it, a later return will not fit. */
	if (throws_within_function(branch->from, to))
		return STEP_ON;
	if (!to || to->flags & FUNCTION_SCHEDULER || (!call && switches(to)))
		return STEP_LOST;
	if (call && call->to && call->to->flags & FUNCTION_UNWINDER &&
	    branch->kind == BRANCH_JUMP_INDIRECT && to->flags & PLACE_ENTRY)
		return STEP_LOST;
	if (switches(to))
		call->is_switch = true;
	if (branch->kind != BRANCH_JUMP_INDIRECT || may_be_entry(to) || is_stub(to) ||
	    to->flags & FUNCTION_FRAGMENT)
		return STEP_ON;
	/* A longjmp or an exception: fine if it stays within the calls that the lookahead saw. */
	for (size_t i = builder->inner.count; call && i > 1; i--, call--) {
		if (call->ret && call->ret->function == to->function) {
			builder->inner.count = i - 1;
			return STEP_ON;
		}
	}
	return STEP_LOST;
}

static enum step see_return(struct lookahead *lookahead, const struct branch *branch, uint64_t sp)
{
	struct builder *builder = lookahead->thread->builder;
	const struct inner_call *call = innermost(builder);

	if (sp && sp == lookahead->returned_sp && (!call || call->sp != sp))
		return STEP_ON; /* a second probe saw the same return */
	lookahead->returned_sp = sp;
	if (call && call->is_local && branch->to != call->ret) {
		builder->inner.count--;
		if (!drops_return_address(call->to))
			return STEP_ON;
		call = innermost(builder);
	}
	if (call && call->is_switch && (!sp || sp != call->sp))
		return see_switch(builder, branch->to);
	if (!call)
		return branch->detail == STOP_FILTERED ? STEP_LOST : STEP_FOUND;
	builder->inner.count--;
	if (call->is_signal)
		lookahead->interrupted = call->ret;
	else if (call->ret && branch->to ? branch->to != call->ret
		 : sp && call->sp        ? sp != call->sp
					 : call->ret != NULL)
		return STEP_LOST;
	return STEP_ON;
}

static enum step see_resume(struct lookahead *lookahead, const place_t *to)
{
	struct builder *builder = lookahead->thread->builder;
	const place_t *expected = lookahead->stopped_at;
	const struct inner_call *call = innermost(builder);

	if (to == expected)
		return STEP_ON;
	if (lookahead->interrupted)
		expected = lookahead->interrupted;
	lookahead->interrupted = NULL;
	if (call && !call->is_signal && to == call->ret) { /* back from untraced code */
		builder->inner.count--;
		return STEP_ON;
	}
	if (to != expected && to->flags & PLACE_ENTRY)
		return push(builder, (struct inner_call){ expected, to, .is_signal = true });
	return expected && expected->function == to->function ? STEP_ON : STEP_LOST;
}

static enum step see(struct lookahead *lookahead, const struct branch *branch, uint64_t sp)
{
	struct builder *builder = lookahead->thread->builder;

	switch (branch->kind) {
	case BRANCH_CALL:
	case BRANCH_CALL_IMPORT:
		return push(builder, (struct inner_call){ branch->from, branch->to, sp,
							  is_local_call(branch) });
	case BRANCH_SIGNAL:
		return push(builder,
			    (struct inner_call){ NULL, branch->to, sp, .is_signal = true });
	case BRANCH_RETURN:
		return see_return(lookahead, branch, sp);
	case BRANCH_JUMP:
	case BRANCH_JUMP_INDIRECT:
	case BRANCH_JUMP_IMPORT:
		return see_jump(builder, branch);
	case BRANCH_STOP:
		lookahead->stopped_at = branch->from;
		return STEP_ON;
	case BRANCH_RESUME:
		return see_resume(lookahead, branch->to);
	case BRANCH_GAP:
	case BRANCH_ABORT:
	case BRANCH_EXEC:
	case BRANCH_EXIT:
		return STEP_LOST;
	default:
		return STEP_ON;
	}
}

bool lookahead_next(struct lookahead *lookahead, struct outer_return *found)
{
	struct branch_batch *rest = &lookahead->rest;
	enum step step = STEP_ON;

	while (step == STEP_ON) {
		while (!rest->count || rest->tid != lookahead->thread->tid)
			if (!merge_peek(lookahead->thread->builder->merge, lookahead->next_batch++,
					rest))
				return false;
		found->to = rest->branches->to;
		found->sp = rest->stack_pointers ? *rest->stack_pointers : 0;
		step = see(lookahead, rest->branches, found->sp);
		batch_drop(rest, 1);
	}
	return step == STEP_FOUND;
}

const place_t *lookahead_first_return(struct thread *thread)
{
	struct lookahead lookahead = lookahead_start(thread);
	struct outer_return found;

	return lookahead_next(&lookahead, &found) ? found.to : NULL;
}

/* Moves a candidate past a return to @to. False if it does not fit. One whose callers are not
 * known fits anything, and has none left from then on. */
static bool follow(struct candidate *candidate, const place_t *to)
{
	const struct frame *base;

	if (!candidate->left)
		return true;
	candidate->left = chain_base(candidate->frames, candidate->left - 1);
	base = &candidate->frames[candidate->left];
	if (base->ret && base->ret == to) {
		candidate->matches++;
		return true;
	}
	candidate->left = 0;
	return !base->ret || !to || base->flags & FRAME_SIGNAL;
}

enum verdict lookahead_choose(struct thread *thread, const struct candidate **choice)
{
	struct candidate *all = thread->builder->candidates.items;
	size_t count = thread->builder->candidates.count, spent = 0, ties = 0;
	struct lookahead lookahead = lookahead_start(thread);
	bool any_left = true;
	struct outer_return found;

	for (size_t i = 0; i < count; i++) {
		all[i].left = all[i].count;
		all[i].matches = 0;
	}
	/* The last context standing is still checked: the true one may never have been seen. */
	while ((count > 1 || all->context) && any_left && spent < CHOICE_BUDGET &&
	       lookahead_next(&lookahead, &found)) {
		size_t fitting = 0;

		any_left = false;
		for (size_t i = 0; i < count; i++) {
			if (follow(&all[i], found.to)) {
				any_left |= all[i].left > 0;
				all[fitting++] = all[i];
			}
		}
		if (!fitting) {
			*choice = all;
			return VERDICT_NONE_FITS;
		}
		spent += count;
		thread->builder->candidates.count = count = fitting;
	}
	*choice = all;
	for (size_t i = 1; i < count; i++)
		if (all[i].matches > (*choice)->matches)
			*choice = &all[i];
	for (size_t i = 0; i < count; i++)
		ties += all[i].matches == (*choice)->matches;
	return ties > 1 ? VERDICT_GUESS : VERDICT_SURE;
}
