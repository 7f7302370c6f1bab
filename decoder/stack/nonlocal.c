/* Control arrived in the middle of a function. Which frame is that? It is one that called setjmp
 * from there, one whose call has its landing pad or its return address there, or failing those, any
 * frame of that function; on this stack or on a suspended one. Of several, the stack pointer picks
 * one, and without it the returns that follow do. */
#include "decoder/stack/lookahead.h"

#include <string.h>

/* A handler's frame this close to a later call lay on the same stack. */
enum {
	SAME_STACK_MAX = 64 << 10
};

/* A frame's stack pointer is where its return address lies, above all that the function uses. */
static bool fits_sp(const struct thread *thread, const struct frame *frame)
{
	return !thread->sp || !frame->sp || frame->sp >= thread->sp;
}

bool is_running_at(const struct thread *thread, const place_t *place)
{
	const struct frame *top = top_of(thread);

	return top->function == place->function && fits_sp(thread, top);
}

void unwind_below(struct thread *thread, uint64_t sp)
{
	size_t count = thread->frames.count;

	/* A handler may be on a stack of its own, so what it interrupted cannot be compared. */
	for (const struct frame *frame = top_of(thread); frame->sp && frame->sp < sp; frame--) {
		count--;
		if (frame->flags & FRAME_SIGNAL && sp - frame->sp > SAME_STACK_MAX)
			break;
	}
	close_frames(thread, count, PTTRACE_UNWOUND);
}

bool add_candidate(struct thread *thread, const struct frame *frames, size_t count,
		   struct context *context)
{
	if (vec_push(&thread->builder->candidates, (struct candidate){ frames, count, context }))
		return true;
	thread->builder->failed = true;
	return false;
}

bool called_setjmp_at(const struct frame *frame, const place_t *to)
{
	if (frame->flags & (FRAME_STUB | FRAME_LOCAL))
		return false;
	return frame->jump_target == to ||
	       (frame->flags & FRAME_SETJMPS && frame->function == to->function);
}

static bool is_in_function(const struct frame *frame, const place_t *to)
{
	return frame->function == to->function && !(frame->flags & FRAME_SILENT);
}

/* Whether control can go from within the call that made @frame to @to. */
static bool comes_out_at(const struct frame *frame, const place_t *to)
{
	const place_t *ret = frame->ret;

	if (!ret || frame->flags & (FRAME_TAIL | FRAME_SIGNAL | FRAME_RESTORER) ||
	    ret->function->module != to->function->module)
		return false;
	return ret == to || module_landing_pad(ret->function->module, ret->address) == to->address;
}

/* Unwinds to one of the frames that pass @test. */
static bool unwind_to_one_of(struct thread *thread, const place_t *to,
			     bool (*test)(const struct frame *, const place_t *))
{
	const struct frame *frames = thread->frames.items;
	const struct candidate *choice;
	enum verdict verdict = VERDICT_SURE;

	thread->builder->candidates.count = 0;
	for (size_t i = thread->frames.count - 1; i; i--) {
		if (!test(&frames[i], to) || !fits_sp(thread, &frames[i]))
			continue;
		if (!add_candidate(thread, frames, i + 1, NULL) || thread->sp)
			break;
	}
	if (!thread->builder->candidates.count)
		return false;
	choice = thread->builder->candidates.items;
	if (thread->builder->candidates.count > 1)
		verdict = lookahead_choose(thread, &choice);
	close_frames(thread, choice->count,
		     PTTRACE_UNWOUND | (verdict == VERDICT_SURE ? 0 : PTTRACE_UNCERTAIN));
	return true;
}

/* Ends the call that frames[@base] began: by its return if it is the innermost, else unwound. */
static void end_call(struct thread *thread, size_t base, bool returned)
{
	size_t end = base + 1;

	while (end < thread->frames.count && thread->frames.items[end].flags & FRAME_TAIL)
		end++;
	close_frames(thread, end, PTTRACE_UNWOUND);
	close_frames(thread, base, returned ? 0 : PTTRACE_UNWOUND);
}

static bool returns_from(const struct thread *thread, const struct frame *frame, const place_t *to)
{
	if (!thread->sp || frame->sp != thread->sp || frame->flags & FRAME_TAIL)
		return false;
	return !to || !frame->ret || frame->ret == to || frame->flags & FRAME_SIGNAL;
}

static bool arrive_on_this_stack(struct thread *thread, const place_t *to, bool by_return)
{
	const struct frame *frames = thread->frames.items;
	size_t top = top_base(thread);

	for (size_t i = top; i && by_return && thread->sp; i--) {
		if (returns_from(thread, &frames[i], to)) {
			end_call(thread, i, true);
			return true;
		}
	}
	if (!to)
		return false;
	if (unwind_to_one_of(thread, to, called_setjmp_at))
		return true;
	/* An exception stops at the innermost call with this landing pad. */
	for (size_t i = top; i; i--) {
		if (comes_out_at(&frames[i], to) && fits_sp(thread, &frames[i - 1])) {
			end_call(thread, i,
				 i == top && frames[i].ret == to &&
					 module_landing_pad(to->function->module, to->address) !=
						 to->address);
			return true;
		}
	}
	return !(to->flags & PLACE_ENTRY) && unwind_to_one_of(thread, to, is_in_function);
}

void arrive_at(struct thread *thread, const place_t *to, bool by_return)
{
	bool is_switch = top_of(thread)->flags & FRAME_SWITCHER;

	if (top_of(thread)->flags & FRAME_RESTORER)
		thread->frames.count--;
	if (((by_return || to) && resume_context(thread, to)) ||
	    arrive_on_this_stack(thread, to, by_return))
		return;
	if (!is_switch) {
		/* Part of some function, as through a jump table. */
		if (!by_return && to && to->flags & (FUNCTION_FRAGMENT | FUNCTION_UNBOUNDED))
			return;
		/* Probes do not see every function; the stack pointer says what is left. */
		if (thread->sp) {
			unwind_below(thread, thread->sp + by_return);
			return;
		}
	}
	if (!is_switch && to && may_be_caller(thread, to->function))
		close_frames(thread, 1, PTTRACE_UNWOUND);
	else
		suspend_stack(thread);
	if (!to || thread->sp) /* the function's own probe comes next */
		return;
	if (to->flags & PLACE_ENTRY)
		enter_unseen(thread, to);
	else
		recover(thread, to);
}
