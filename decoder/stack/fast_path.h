/* The fast path, for fast_path.c and prebuild.c.
 *
 * Nearly every branch is a call or tail call to the start of an ordinary function, directly or
 * through an import seen before, or the return that was expected. This loop takes those and stops
 * at anything else. It decides nothing: it only does faster what calls.c would do. */
#pragma once

#include "decoder/stack/thread.h"
#include "support/inline.h"

#include <string.h>

/* Constants, so that each caller gets a loop with only the tests that it needs. */
enum fast_mode {
	FAST_STACK_POINTERS = 1 << 0, /* the branches have them */
	FAST_PREBUILD = 1 << 1,       /* frames note their branch and their event */
};

/* The thread's state, for the compiler to keep in registers. */
struct fast {
	const struct branch *branch;
	struct frame *top;
	struct pttrace_event *event;
	uint64_t cost;
	uint32_t depth;
};

/* What the loop seldom needs. */
struct fast_limits {
	const struct branch *first, *end;
	const uint64_t *stack_pointers; /* from @first on */
	const struct cached_import *imports;
	size_t spare_events; /* room beyond one for each branch */
};

/* Field by field, as gcc would clear a whole struct first, at times with a slow rep stos. */
HOT void fast_put(struct fast *fast, uint64_t time, uint64_t duration, const place_t *site,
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

/* Opens a frame for the branch at hand. */
HOT void fast_push(struct fast *fast, enum fast_mode mode, uint64_t time, const place_t *ret,
		   const struct function *function, uint32_t id, uint64_t sp, unsigned notes,
		   unsigned flags)
{
	struct frame *frame = ++fast->top;
	const place_t *site = fast->branch->from;

	frame->start = time;
	frame->ret = ret;
	frame->site = site;
	frame->function = function;
	frame->branch = mode & FAST_PREBUILD ? fast->branch : NULL;
	if (mode & FAST_PREBUILD)
		frame->enter = fast->event;
	else
		frame->sp = sp;
	frame->cost = fast->cost;
	frame->id = id;
	frame->notes = notes;
	frame->flags = flags;
	fast_put(fast, time, 0, site, id, notes, PTTRACE_ENTER);
}

HOT void fast_pop(struct fast *fast, uint64_t time, unsigned notes)
{
	const struct frame *frame = fast->top--;

	fast_put(fast, time, time - frame->start - (fast->cost - frame->cost), frame->site,
		 frame->id, frame->notes | notes, PTTRACE_LEAVE);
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

/* Whether a call or jump goes to a PLT stub, so that the next branch says where it leads. */
HOT bool goes_to_plt(const struct branch *branch)
{
	return branch->to->flags & FUNCTION_PLT && branch->kind < BRANCH_CALL_IMPORT;
}

HOT uint64_t stack_pointer_at(const struct fast_limits *limits, enum fast_mode mode,
			      const struct branch *branch)
{
	return mode & FAST_STACK_POINTERS ? limits->stack_pointers[branch - limits->first] : 0;
}

/* Takes a jump, or a call through an import. */
HOT bool take_entry(struct fast *fast, const struct fast_limits *limits, enum fast_mode mode)
{
	const struct branch *branch = fast->branch, *last = branch;
	const struct function *function;
	uint32_t id;

	if (!branch->to || branch->detail)
		return false;
	/* Stripped code jumps to its .cold parts and back, which changes no frame. */
	if (branch->kind == BRANCH_JUMP && !(branch->to->flags & ~FUNCTION_FRAGMENT)) {
		fast->cost += branch->cost;
		fast->branch++;
		return true;
	}
	if (goes_to_plt(branch) && (++last == limits->end || last->kind != BRANCH_JUMP_IMPORT ||
				    last->detail || stack_pointer_at(limits, mode, last)))
		return false;
	if (last->kind >= BRANCH_CALL_IMPORT) {
		const struct cached_import *known = &limits->imports[import_cache_slot(last->from)];

		if (known->import != last->from || known->to != last->to || !known->to)
			return false;
		function = known->function;
		id = known->id;
	} else if (branch->to->flags == PLACE_ENTRY) {
		function = branch->to->function;
		id = branch->to->function_id;
	} else {
		return false;
	}
	if (branch->kind == BRANCH_CALL || branch->kind == BRANCH_CALL_IMPORT) {
		fast->cost += branch->cost;
		fast_push(fast, mode, branch->time, branch->from, function, id, 0, 0, 0);
		fast->cost += last != branch ? last->cost : 0;
	} else if (extends_chain(fast->top, function)) {
		fast->cost += branch->cost + (last != branch ? (uint64_t)last->cost : 0);
		fast_push(fast, mode, last->time, fast->top->ret, function, id, fast->top->sp,
			  PTTRACE_TAIL_CALL, FRAME_TAIL);
	} else {
		return false;
	}
	fast->branch = last + 1;
	return true;
}

/* Closes the tail calls on top and the call that began them. */
HOT bool take_chain_return(struct fast *fast, struct fast_limits *limits)
{
	const struct frame *base = fast->top;

	while (base->flags == FRAME_TAIL)
		base--;
	if (base->flags || (size_t)(fast->top - base) > limits->spare_events)
		return false;
	limits->spare_events -= fast->top - base;
	fast->cost += fast->branch->cost;
	while (fast->top >= base)
		fast_pop(fast, fast->branch->time, 0);
	fast->branch++;
	return true;
}

/* There must be room for a frame for each branch. Callers are functions of their own, and this
 * works on a copy of the state, so that it fits the registers. */
HOT void take_branches(struct fast *state, struct fast_limits *limits, enum fast_mode mode)
{
	const struct branch *end = limits->end;
	struct fast fast = *state;

	while (fast.branch < end) {
		const struct branch *branch = fast.branch;
		uint64_t sp = stack_pointer_at(limits, mode, branch);
		const struct frame *top = fast.top;
		const place_t *to = branch->to;

		if (sp && mode & FAST_PREBUILD)
			break;
		if (branch->kind == BRANCH_RETURN) {
			if ((to != top->ret && (to || !sp)) || (sp && top->sp && sp != top->sp))
				break;
			if (!top->flags) {
				fast.cost += branch->cost;
				fast_pop(&fast, branch->time, 0);
				fast.branch++;
			} else if (!take_chain_return(&fast, limits)) {
				break;
			}
		} else if (branch->kind == BRANCH_CALL && to && to->flags == PLACE_ENTRY) {
			if (sp && ((top->sp && sp >= top->sp) || top->flags & FRAME_SWITCHER))
				break;
			fast.cost += branch->cost;
			fast_push(&fast, mode, branch->time, branch->from, to->function,
				  to->function_id, sp, 0, 0);
			fast.branch++;
		} else if (sp || branch->kind > BRANCH_JUMP_IMPORT ||
			   !take_entry(&fast, limits, mode)) {
			break;
		}
	}
	*state = fast;
}
