/* Nearly every branch is a call or tail call to the start of an ordinary function, directly or
 * through an import seen before, or the return that was expected. This loop takes those and stops
 * at anything else. It decides nothing: it only does faster what calls.c would do. */
#include "decoder/stack/thread.h"
#include "support/inline.h"

#include <string.h>
#include <sys/param.h>

enum {
	PREFETCH_BYTES = 2048
};

/* The thread's state, for the compiler to keep in registers. */
struct fast {
	struct frame *top;
	struct pttrace_event *event;
	uint32_t depth;
};

/* Field by field, as gcc would clear a whole struct first, at times with a slow rep stos. */
HOT void put_event(struct fast *fast, uint64_t time, uint64_t duration, const place_t *site,
		   uint32_t id, unsigned notes, enum pttrace_event_kind kind)
{
	struct pttrace_event *event = fast->event++;

	event->time = time;
	event->duration = duration;
	event->site = site;
	event->function = id;
	event->depth = kind == PTTRACE_ENTER ? fast->depth++ : --fast->depth;
	/* The notes, the kind and the marker in one store. */
	memcpy((char *)event + offsetof(struct pttrace_event, notes),
	       &(uint32_t){ notes | kind << 16 }, 4);
}

HOT void push(struct fast *fast, uint64_t time, const place_t *ret, const place_t *site,
	      const struct function *function, uint32_t id, uint64_t sp, unsigned notes,
	      unsigned flags)
{
	struct frame *frame = ++fast->top;

	frame->start = time;
	frame->ret = ret;
	frame->site = site;
	frame->function = function;
	frame->jump_target = NULL;
	frame->sp = sp;
	frame->id = id;
	frame->notes = notes;
	frame->flags = flags;
	put_event(fast, time, 0, site, id, notes, PTTRACE_ENTER);
}

HOT void pop(struct fast *fast, uint64_t time, unsigned notes)
{
	const struct frame *frame = fast->top--;

	put_event(fast, time, time - frame->start, frame->site, frame->id, frame->notes | notes,
		  PTTRACE_LEAVE);
}

/* Whether a jump to @function makes the chain of tail calls longer. */
HOT bool extends_chain(const struct frame *top, const struct function *function)
{
	if (top->flags & ~FRAME_TAIL)
		return false;
	while (top->function != function && top->flags & FRAME_TAIL)
		top--;
	return top->function != function;
}

/* Takes a tail call, or a call through an import. Returns how many branches that was, or 0. */
HOT size_t take_entry(struct fast *fast, const struct builder *builder, const struct branch *branch)
{
	bool is_call = branch->kind == BRANCH_CALL || branch->kind == BRANCH_CALL_IMPORT;
	const struct branch *last = branch;
	const struct function *function;
	uint32_t id;

	if (!branch->to || branch->detail)
		return 0;
	if (branch->to->flags & FUNCTION_PLT && branch->kind < BRANCH_CALL_IMPORT) {
		if ((++last)->kind != BRANCH_JUMP_IMPORT || last->detail)
			return 0;
	}
	if (last->kind >= BRANCH_CALL_IMPORT) {
		const struct cached_import *known =
			&builder->import_cache[import_cache_slot(last->from)];

		if (known->import != last->from || known->to != last->to || !known->to)
			return 0;
		function = known->function;
		id = known->id;
	} else if (branch->to->flags == PLACE_ENTRY) {
		function = branch->to->function;
		id = branch->to->function_id;
	} else {
		return 0;
	}
	if (is_call)
		push(fast, branch->time, branch->from, branch->from, function, id, 0, 0, 0);
	else if (extends_chain(fast->top, function))
		push(fast, last->time, fast->top->ret, branch->from, function, id, 0,
		     PTTRACE_TAIL_CALL, FRAME_TAIL);
	else
		return 0;
	return last + 1 - branch;
}

/* Each of these three stops when the events reach @full, and there are as many branches as that.
 * They work on a copy of the state, in functions of their own, so that it fits the registers. */

NEVER_INLINE const struct branch *take_traced(struct fast *state, const struct builder *builder,
					      const struct branch *branch,
					      const struct pttrace_event *full)
{
	struct fast fast = *state;

	while (fast.event < full) {
		const place_t *to = branch->to;
		size_t taken;

		/* Another core may have written the batch. */
		__builtin_prefetch((const void *)((uintptr_t)branch + PREFETCH_BYTES));
		if (branch->kind == BRANCH_RETURN) {
			if (to != fast.top->ret)
				break;
			if (!fast.top->flags)
				pop(&fast, branch++->time, 0);
			else if (fast.top->flags == FRAME_TAIL && fast.top[-1].flags <= FRAME_TAIL)
				pop(&fast, branch->time, 0);
			else
				break;
		} else if (branch->kind == BRANCH_CALL && to && to->flags == PLACE_ENTRY) {
			push(&fast, branch->time, branch->from, branch->from, to->function,
			     to->function_id, 0, 0, 0);
			branch++;
		} else if (branch->kind <= BRANCH_JUMP_IMPORT && fast.event + 1 < full &&
			   (taken = take_entry(&fast, builder, branch))) {
			branch += taken;
			full -= taken - 1;
		} else {
			break;
		}
	}
	*state = fast;
	return branch;
}

NEVER_INLINE const struct branch *take_probed(struct fast *state, const uint64_t *sp,
					      const struct branch *branch,
					      const struct pttrace_event *full)
{
	struct fast fast = *state;

	for (; fast.event < full; branch++, sp++) {
		const struct frame *top = fast.top;
		const place_t *to = branch->to;

		if (branch->kind == BRANCH_RETURN && !top->flags && *sp == top->sp &&
		    (!to || to == top->ret))
			pop(&fast, branch->time, 0);
		else if (branch->kind == BRANCH_CALL && to && to->flags == PLACE_ENTRY &&
			 *sp < top->sp && !(top->flags & FRAME_SWITCHER))
			push(&fast, branch->time, branch->from, branch->from, to->function,
			     to->function_id, *sp, 0, 0);
		else
			break;
	}
	*state = fast;
	return branch;
}

NEVER_INLINE const struct branch *take_named(struct fast *state, const struct branch *branch,
					     const struct pttrace_event *full)
{
	struct fast fast = *state;

	for (; fast.event < full; branch++) {
		const place_t *to = branch->to;

		if (branch->kind == BRANCH_OPEN && branch->detail == OPEN_USER)
			push(&fast, branch->time, NULL, branch->from, to->function, to->function_id,
			     0, branch->notes, FRAME_NAMED);
		else if (branch->kind == BRANCH_CLOSE && fast.top->flags == FRAME_NAMED &&
			 (!to || to->function == fast.top->function))
			pop(&fast, branch->time, branch->notes);
		else
			break;
	}
	*state = fast;
	return branch;
}

void run_fast_path(struct thread *thread, struct branch_batch *batch, size_t events_max)
{
	struct builder *builder = thread->builder;
	struct fast fast = { top_of(thread), builder->events.items + builder->events.count,
			     thread->depth };
	size_t capacity = MIN(thread->frames.capacity, DEPTH_MAX);
	size_t room = capacity - MIN(capacity, thread->frames.count);
	const struct pttrace_event *start = fast.event,
				   *full = start + MIN(MIN(room, events_max), batch->count);
	const struct branch *first = batch->branches, *next;

	if (thread->in_gap || first->time < thread->now || fast.top->flags & FRAME_HIDES)
		return;
	if (fast.top->flags & FRAME_NAMED)
		next = take_named(&fast, first, full);
	else if (!thread->is_placed || thread->is_stopped)
		return;
	else if (batch->stack_pointers)
		next = take_probed(&fast, batch->stack_pointers, first, full);
	else
		next = take_traced(&fast, builder, first, full);
	if (fast.event == start)
		return;
	/* A return may have closed tail calls without being done. */
	thread->now = next > first && next[-1].time > fast.event[-1].time ? next[-1].time
									  : fast.event[-1].time;
	thread->depth = fast.depth;
	thread->frames.count = fast.top + 1 - thread->frames.items;
	builder->events.count += fast.event - start;
	batch_drop(batch, next - first);
}
