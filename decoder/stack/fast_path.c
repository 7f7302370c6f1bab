#include "decoder/stack/fast_path.h"

#include "support/inline.h"

#include <string.h>
#include <sys/param.h>

enum {
	PREFETCH_BYTES = 2048
};

static const place_t nowhere;

/* The state, for the compiler to keep in registers. */
struct fast {
	const struct branch *branch;
	struct pttrace_event *event;
	struct fast_frame *top;
	uint64_t cost;
	uint32_t depth;
};

/* Field by field, as gcc would clear a whole struct first, at times with a slow rep stos. */
HOT void put_event(struct pttrace_event *event, uint64_t time, uint64_t duration,
		   const place_t *site, unsigned notes, enum pttrace_event_kind kind)
{
	event->time = time;
	event->duration = duration;
	event->site = site;
	/* The notes, the kind and the marker in one store. */
	memcpy((char *)event + offsetof(struct pttrace_event, notes),
	       &(uint32_t){ notes | kind << 16 }, 4);
}

/* In one store, since pop() loads them in one, and would otherwise stall. */
HOT void put_function(struct pttrace_event *event, uint32_t id, uint32_t depth)
{
	memcpy((char *)event + offsetof(struct pttrace_event, function),
	       &(uint64_t){ id | (uint64_t)depth << 32 }, 8);
}

HOT void push(struct fast *fast, uint64_t time, uint32_t id, bool is_tail)
{
	const place_t *site = fast->branch->from;

	*++fast->top = (struct fast_frame){ is_tail ? &nowhere : site, time - fast->cost,
					    fast->event, fast->branch };
	put_event(fast->event, time, 0, site, is_tail ? PTTRACE_TAIL_CALL : 0, PTTRACE_ENTER);
	put_function(fast->event++, id, fast->depth++);
}

HOT void pop(struct fast *fast, uint64_t time, const place_t *site, unsigned notes)
{
	const struct fast_frame *frame = fast->top--;
	const size_t offset = offsetof(struct pttrace_event, function);

	put_event(fast->event, time, time - fast->cost - frame->own_start, site, notes,
		  PTTRACE_LEAVE);
	/* The function and the depth. */
	memcpy((char *)fast->event++ + offset, (const char *)frame->enter + offset, 8);
	fast->depth--;
}

/* Takes a call. About half of all calls return at once, and need no frame. */
HOT void take_call(struct fast *fast, const struct branch *end, uint32_t id)
{
	const struct branch *call = fast->branch, *next = call + 1;
	const place_t *site = call->from;
	uint64_t start = call->time;

	fast->cost += call->cost;
	if (next == end || next->kind != BRANCH_RETURN || unlikely(next->to != site)) {
		push(fast, start, id, false);
		fast->branch = next;
		return;
	}
	fast->cost += next->cost;
	put_event(fast->event + 1, next->time, next->time - start - next->cost, site, 0,
		  PTTRACE_LEAVE);
	put_function(fast->event + 1, id, fast->depth);
	put_event(fast->event, start, 0, site, 0, PTTRACE_ENTER);
	put_function(fast->event, id, fast->depth);
	fast->event += 2;
	fast->branch += 2;
}

static inline const struct function *function_of(const struct fast_frame *frame)
{
	return frame->branch[goes_to_plt(frame->branch)].to->function;
}

/* Whether a jump to @function makes the chain of tail calls longer. */
HOT bool extends_chain(const struct fast_frame *top, const struct function *function)
{
	for (; top->branch && function_of(top) != function; top--)
		if (top->ret != &nowhere)
			return true;
	return false;
}

/* Takes a jump, or a call through an import. */
HOT bool take_entry(struct fast *fast, const struct fast_run *run)
{
	const struct branch *branch = fast->branch, *last = branch;
	uint64_t second_cost = 0;
	uint32_t id;

	if (!branch->to || branch->detail)
		return false;
	if (goes_to_plt(branch)) {
		if (++last == run->end || last->kind != BRANCH_JUMP_IMPORT || last->detail)
			return false;
		second_cost = last->cost;
	}
	if (last->kind >= BRANCH_CALL_IMPORT) {
		const struct cached_import *known = &run->imports[import_cache_slot(last->from)];

		known += known->import != last->from;
		if (known->import != last->from || known->to != last->to || !known->to)
			return false;
		id = known->id;
	} else if (branch->to->flags == PLACE_ENTRY) {
		id = branch->to->function_id;
	} else if (branch->kind == BRANCH_JUMP && !(branch->to->flags & ~FUNCTION_FRAGMENT)) {
		/* Stripped code jumps to its .cold parts and back, which changes no frame. */
		fast->cost += fast->branch++->cost;
		return true;
	} else {
		return false;
	}
	if (branch->kind == BRANCH_CALL || branch->kind == BRANCH_CALL_IMPORT) {
		fast->cost += branch->cost;
		push(fast, branch->time, id, false);
		fast->cost += second_cost;
	} else if (extends_chain(fast->top, last->to->function)) {
		fast->cost += branch->cost + second_cost;
		push(fast, last->time, id, true);
	} else {
		return false;
	}
	fast->branch = last + 1;
	return true;
}

/* Closes the tail calls on top and the call that began them. */
HOT bool take_chain_return(struct fast *fast)
{
	const struct branch *branch = fast->branch;
	const struct fast_frame *base = fast->top;

	while (base->ret == &nowhere && base->branch)
		base--;
	if (base->ret != branch->to)
		return false;
	fast->cost += branch->cost;
	while (fast->top > base)
		pop(fast, branch->time, fast->top->enter->site, PTTRACE_TAIL_CALL);
	pop(fast, branch->time, branch->to, 0);
	fast->branch++;
	return true;
}

void fast_run_begin(struct fast_run *run, struct fast_frame *frames)
{
	static struct pttrace_event none;

	*frames = (struct fast_frame){ &nowhere, .enter = &none };
	run->top = frames;
}

__attribute__((noinline)) void fast_run_calls(struct fast_run *run)
{
	struct fast fast = { run->at.branch, run->at.event, run->top, run->at.cost, run->depth };
	const struct branch *end = run->end;

	while (fast.branch < end) {
		const struct branch *branch = fast.branch;
		const place_t *to = branch->to;

		__builtin_prefetch((const void *)((uintptr_t)branch + PREFETCH_BYTES));
		if (branch->kind == BRANCH_RETURN) {
			if (likely(to == fast.top->ret)) {
				fast.cost += branch->cost;
				pop(&fast, branch->time, to, 0);
				fast.branch++;
			} else if (!take_chain_return(&fast)) {
				break;
			}
		} else if (likely(branch->kind == BRANCH_CALL && to && to->flags == PLACE_ENTRY)) {
			take_call(&fast, end, to->function_id);
		} else if (branch->kind > BRANCH_JUMP_IMPORT || !take_entry(&fast, run)) {
			break;
		}
	}
	run->at = (struct fast_point){ fast.branch, fast.event, fast.cost };
	run->top = fast.top;
	run->depth = fast.depth;
}

const struct branch *find_stack_pointer(const struct branch_batch *batch,
					const struct branch *branch, const struct branch *end)
{
	const uint64_t *sp;

	if (!batch->stack_pointers)
		return end;
	sp = batch->stack_pointers + (branch - batch->branches);
	for (;
	     end - branch >= 8 && !(sp[0] | sp[1] | sp[2] | sp[3] | sp[4] | sp[5] | sp[6] | sp[7]);
	     sp += 8)
		branch += 8;
	while (branch < end && !*sp++)
		branch++;
	return branch;
}

/* What follows works on the thread's own frames. */

/* Turns the run's open calls into frames. */
static void keep_frames(struct thread *thread, const struct fast_frame *bottom,
			const struct fast_frame *top)
{
	if (!vec_reserve(&thread->frames, thread->frames.count + (top - bottom))) {
		thread->builder->failed = true;
		return;
	}
	for (const struct fast_frame *open = bottom + 1; open <= top; open++) {
		struct frame *frame = &thread->frames.items[thread->frames.count++];
		const struct pttrace_event *enter = open->enter;

		*frame = (struct frame){
			.start = enter->time,
			.ret = enter->notes ? frame[-1].ret : enter->site,
			.site = enter->site,
			.function = function_of(open),
			.cost = enter->time - open->own_start,
			.id = enter->function,
			.notes = enter->notes,
			.flags = enter->notes ? FRAME_TAIL : 0,
		};
	}
}

HOT void push_frame(struct thread *thread, struct fast_run *run, const place_t *ret, uint64_t sp,
		    unsigned notes, unsigned flags)
{
	struct frame *frame = &thread->frames.items[thread->frames.count++];
	const struct branch *branch = run->at.branch++;

	frame->start = branch->time;
	frame->ret = ret;
	frame->site = branch->from;
	frame->function = branch->to->function;
	frame->jump_target = NULL;
	frame->sp = sp;
	frame->cost = run->at.cost += branch->cost;
	frame->id = run->at.event->function = branch->to->function_id;
	frame->notes = notes;
	frame->flags = flags;
	run->at.event->depth = run->depth++;
	put_event(run->at.event++, branch->time, 0, branch->from, notes, PTTRACE_ENTER);
}

HOT void pop_frame(struct thread *thread, struct fast_run *run, unsigned notes)
{
	const struct frame *frame = &thread->frames.items[--thread->frames.count];
	const struct branch *branch = run->at.branch++;

	run->at.cost += branch->cost;
	run->at.event->function = frame->id;
	run->at.event->depth = --run->depth;
	put_event(run->at.event++, branch->time,
		  branch->time - frame->start - (run->at.cost - frame->cost), frame->site,
		  frame->notes | notes, PTTRACE_LEAVE);
}

/* Takes a return from a frame, a call that has a stack pointer, or either for a named frame. */
HOT bool take_on_frames(struct thread *thread, struct fast_run *run, uint64_t sp)
{
	const struct branch *branch = run->at.branch;
	const struct frame *top = top_of(thread);
	const place_t *to = branch->to;
	bool has_room = thread->frames.count < thread->frames.capacity;

	if (top->flags & FRAME_NAMED) {
		if (branch->kind == BRANCH_OPEN && branch->detail == OPEN_USER && has_room)
			push_frame(thread, run, NULL, 0, branch->notes, FRAME_NAMED);
		else if (branch->kind == BRANCH_CLOSE && top->flags == FRAME_NAMED &&
			 (!to || to->function == top->function))
			pop_frame(thread, run, branch->notes);
	} else if (branch->kind == BRANCH_RETURN) {
		if (!top->flags && (to == top->ret || (!to && sp)) &&
		    (!sp || !top->sp || sp == top->sp))
			pop_frame(thread, run, branch->notes & PTTRACE_UNCERTAIN);
	} else if (branch->kind == BRANCH_CALL && sp && to && to->flags == PLACE_ENTRY) {
		if ((!top->sp || sp < top->sp) && top->flags <= FRAME_TAIL && has_room)
			push_frame(thread, run, branch->from, sp, 0, 0);
	}
	return run->at.branch != branch;
}

static bool is_in_order(const struct thread *thread, const struct branch *next)
{
	return next->time >= thread->now && next->time - thread->now >= next->cost &&
	       !thread->in_gap;
}

static bool takes_calls(const struct thread *thread)
{
	return thread->is_placed && !thread->is_stopped &&
	       !(top_of(thread)->flags & (FRAME_HIDES | FRAME_STUB | FRAME_NAMED));
}

bool fast_path_applies(const struct thread *thread, const struct branch_batch *batch)
{
	return is_in_order(thread, batch->branches) && takes_calls(thread);
}

/* Runs along frames of the kind that is on top, for as long as the branches suit them. */
NEVER_INLINE void run_on_frames(struct thread *thread, struct fast_run *state,
				const struct branch_batch *batch, const struct branch *end)
{
	unsigned named = top_of(thread)->flags & FRAME_NAMED;
	const uint64_t *sp = batch->stack_pointers;
	struct fast_run run = *state;

	while (run.at.branch < end &&
	       (top_of(thread)->flags & (FRAME_NAMED | FRAME_HIDES)) == named &&
	       take_on_frames(thread, &run, sp ? sp[run.at.branch - batch->branches] : 0))
		continue;
	*state = run;
}

static void run_calls(struct thread *thread, struct fast_run *run, const struct branch_batch *batch,
		      const struct branch *end)
{
	struct fast_frame frames[EVENTS_WANTED + 1];
	const struct branch *before;

	run->end = run->at.branch;
	do {
		if (run->end <= run->at.branch)
			run->end = find_stack_pointer(batch, run->at.branch, end);
		fast_run_begin(run, frames);
		fast_run_calls(run);
		if (run->top > frames)
			keep_frames(thread, frames, run->top);
		before = run->at.branch;
		if (!thread->builder->failed)
			run_on_frames(thread, run, batch, end);
	} while (run->at.branch != before && takes_calls(thread));
	run->top = NULL;
}

size_t run_fast_path(struct thread *thread, struct branch_batch *batch, size_t count)
{
	struct builder *builder = thread->builder;
	struct pttrace_event *start = builder->events.items + builder->events.count;
	struct fast_run run = { { batch->branches, start, thread->cost },
				.depth = thread->depth,
				.imports = builder->import_cache };
	size_t room = DEPTH_MAX - MIN(thread->frames.count, DEPTH_MAX);
	const struct branch *end = batch->branches + MIN(count, room);

	if (!is_in_order(thread, batch->branches))
		return 0;
	if (takes_calls(thread))
		run_calls(thread, &run, batch, end);
	else if (top_of(thread)->flags & FRAME_NAMED)
		run_on_frames(thread, &run, batch, end);
	count = run.at.branch - batch->branches;
	if (!count)
		return 0;
	thread->now = run.at.branch[-1].time;
	thread->cost = run.at.cost;
	thread->last_event = (struct moment){ thread->now, thread->cost };
	thread->depth = run.depth;
	builder->events.count += run.at.event - start;
	batch_drop(batch, count);
	return count;
}
