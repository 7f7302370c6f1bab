/* Control arrived in the middle of a function. Which frame is that? It is one that called setjmp
 * from there, one whose call has its landing pad or its return address there, or failing those, any
 * frame of that function; on this stack or on a suspended one. Of several, the stack pointer picks
 * one, and without it the returns that follow do. */
#include "decoder/stack/lookahead.h"
#include "decoder/stack/switching.h"

enum {
	/* A handler's frame this close to a later call lay on the same stack. */
	SAME_STACK_MAX = 64 << 10,
	/* The frames that a runtime has open on its own stack when it goes back to a grown one. */
	GROWTH_DEPTH_MAX = 8,
	CATCHING_FRAME_MAX = 4096,
	RETURN_ADDRESS_SIZE = 8,
};

/* A frame's stack pointer is where its return address lies, above all that the function uses. */
static bool fits_sp(const struct thread *thread, const struct frame *frame)
{
	return !thread->sp || !frame->sp || frame->sp >= thread->sp;
}

/* Whether the stack pointer is between frames[@index] and its callee, and so on their stack. */
static bool holds_sp(const struct thread *thread, const struct frame *frames, size_t index,
		     size_t count)
{
	const struct frame *callee = &frames[index + 1];

	return fits_sp(thread, &frames[index]) &&
	       (!thread->sp || index + 1 == count || callee->flags & FRAME_SIGNAL ||
		callee->sp <= thread->sp);
}

/* Whether frames[@index] can go on. Only a function that switches may have left for another stack,
 * and elsewhere a callee can be on a stack of its own. */
static bool can_go_on(const struct thread *thread, size_t index)
{
	if (top_of(thread)->flags & FRAME_SWITCHER)
		return holds_sp(thread, thread->frames.items, index, thread->frames.count);
	return fits_sp(thread, &thread->frames.items[index]);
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
	return frame->function == to->function &&
	       !(frame->flags & (FRAME_STUB | FRAME_HIDES | FRAME_LOCAL | FRAME_RESTORER));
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

bool can_go_on_at(const struct thread *thread, const struct frame *frames, size_t index,
		  size_t count, const place_t *to, enum arrival how)
{
	if (frames[index].function != to->function || index + 1 == count ||
	    !holds_sp(thread, frames, index, count))
		return false;
	if (thread->sp && frames[index].sp && frames[index + 1].sp)
		return true;
	return how != ARRIVAL_SEEN_BY_CALL &&
	       (called_setjmp_at(&frames[index], to) || comes_out_at(&frames[index + 1], to));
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
		if (!test(&frames[i], to) || !can_go_on(thread, i))
			continue;
		if (!add_candidate(thread, frames, i + 1, NULL) || thread->sp)
			break;
	}
	if (!thread->builder->candidates.count)
		return false;
	choice = thread->builder->candidates.items;
	if (thread->builder->candidates.count > 1)
		verdict = lookahead_choose(thread, &choice);
	if (verdict != VERDICT_SURE && choice->count == thread->frames.count)
		top_of(thread)->notes |= PTTRACE_UNCERTAIN; /* it may have ended here */
	close_frames(thread, choice->count,
		     PTTRACE_UNWOUND | (verdict == VERDICT_SURE ? 0 : PTTRACE_UNCERTAIN));
	return true;
}

void catch_in_same_function(struct thread *thread, const place_t *to)
{
	unwind_to_one_of(thread, to, is_in_function);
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
	if (frame->sp != thread->sp || frame->flags & FRAME_TAIL)
		return false;
	return !to || !frame->ret || frame->ret == to || frame->flags & FRAME_SIGNAL;
}

static bool return_by_sp(struct thread *thread, const place_t *to)
{
	for (size_t i = top_base(thread); i && thread->sp; i--) {
		if (returns_from(thread, &thread->frames.items[i], to)) {
			end_call(thread, i, true);
			return true;
		}
	}
	return false;
}

/* A function switched to the runtime's stack, and with no scheduler in between, the runtime now
 * switches back to where that function returns. It may have moved the stack, as to grow it. */
static bool return_from_runtime(struct thread *thread, const place_t *to, uint64_t sp)
{
	struct frame *frames = thread->frames.items;
	size_t count = thread->frames.count;

	if (!to || !(top_of(thread)->flags & FRAME_SWITCHER))
		return false;
	for (size_t i = top_base(thread); i-- > 1 && count - i <= GROWTH_DEPTH_MAX;) {
		if (frames[i].flags & FRAME_SWITCHER && frames[i].ret == to) {
			move_frames(frames, i + 1, sp);
			end_call(thread, chain_base(frames, i), true);
			return true;
		}
	}
	return false;
}

/* A function that ran code on another stack returns where it should, but not from where its return
 * address was. It has copied the stack, as OCaml's runtime does to grow it. */
static bool return_on_moved_stack(struct thread *thread, const place_t *to)
{
	const struct frame *top = top_of(thread);

	if (!to || to != top->ret || !thread->sp || !top->sp || !top->function ||
	    !(top->function->flags & FUNCTION_BORROWS_STACK))
		return false;
	move_frames(thread->frames.items, thread->frames.count, thread->sp);
	close_frames(thread, top_base(thread), 0);
	return true;
}

/* A return from just below the innermost call's return address does not end that call. Its code has
 * pushed the target, as V8 does to go back to an interpreter after an exception. */
static bool return_within_call(struct thread *thread, const place_t *to)
{
	const struct frame *top = top_of(thread);
	size_t base = top_base(thread), count = thread->frames.count;

	if (!thread->sees_all || !thread->sp || top->sp - thread->sp - 1 >= CATCHING_FRAME_MAX ||
	    !(top->flags & FRAME_TAIL) || top->flags & FRAME_SWITCHER)
		return false;
	while (count > base && !is_in_function(&thread->frames.items[count - 1], to))
		count--;
	if (count > base)
		close_frames(thread, count, 0);
	else
		tail_call(thread, NULL, to, NULL);
	return true;
}

static bool unwind_to_known_place(struct thread *thread, const place_t *to)
{
	const struct frame *frames = thread->frames.items;
	size_t top = top_base(thread);

	if (unwind_to_one_of(thread, to, called_setjmp_at))
		return true;
	/* An exception stops at the innermost call with this landing pad. */
	for (size_t i = top; i; i--) {
		if (comes_out_at(&frames[i], to) && can_go_on(thread, i - 1)) {
			end_call(thread, i,
				 i == top && frames[i].ret == to &&
					 module_landing_pad(to->function->module, to->address) !=
						 to->address);
			return true;
		}
	}
	return false;
}

static uint64_t distance(const struct frame *frame, const place_t *to)
{
	const struct function *function = frame->function;

	if (!function || function->module != to->function->module || frame->flags & FRAME_SILENT)
		return UINT64_MAX;
	return function->entry > to->address ? function->entry - to->address
					     : to->address - function->entry;
}

/* Unwinds to the frame that the next returns fit. Of several it takes the outermost, or the depth
 * of a loop that throws would never come down. */
static bool catch_by_returns(struct thread *thread)
{
	const struct frame *frames = thread->frames.items;
	const place_t *returns_to = lookahead_first_return(thread);
	const struct candidate *choice;
	enum verdict verdict = VERDICT_SURE;

	thread->builder->candidates.count = 0;
	for (size_t i = 1, top = top_base(thread); returns_to && i < top; i++)
		if (frames[i].ret == returns_to && !(frames[i + 1].flags & FRAME_TAIL))
			add_candidate(thread, frames, i + 1, NULL);
	if (!thread->builder->candidates.count)
		return false;
	choice = thread->builder->candidates.items;
	if (thread->builder->candidates.count > 1)
		verdict = lookahead_choose(thread, &choice);
	close_frames(thread, choice->count,
		     PTTRACE_UNWOUND | (verdict == VERDICT_SURE ? 0 : PTTRACE_UNCERTAIN));
	return true;
}

/* The frame whose code is nearest to @to. A loop that throws must not get deeper each time, so the
 * last such guess stands while it fits. */
static size_t guess_catcher(struct thread *thread, const place_t *to)
{
	const struct frame *frames = thread->frames.items;
	size_t nearest = 0, last = thread->guessed_catcher;

	for (size_t i = top_base(thread); i-- > 1;)
		if (distance(&frames[i], to) < distance(&frames[nearest], to))
			nearest = i;
	while (last && last < nearest && frames[last].function != frames[nearest].function)
		last++;
	return thread->guessed_catcher = last && last < nearest ? last : nearest;
}

/* A personality routine can send an exception anywhere, such as to another symbol of an interpreter
 * written in assembly. The next returns tell which frame that runs in. Failing that, it is likely
 * the one whose code is nearest. */
void catch_in_other_function(struct thread *thread, const place_t *to)
{
	if (thread->sp)
		unwind_below(thread, thread->sp);
	else if (!catch_by_returns(thread))
		close_frames(thread, guess_catcher(thread, to) + 1,
			     PTTRACE_UNWOUND | PTTRACE_UNCERTAIN);
	if (!(to->flags & FUNCTION_FRAGMENT) &&
	    (to->flags & PLACE_ENTRY || !is_running_at(thread, to)))
		tail_call(thread, NULL, to, NULL);
}

/* A runtime that throws by loading the stack pointer can look like one that switches. But
 * the stack pointer is within a frame of this stack that is too small to hold another stack. */
bool catch_by_sp(struct thread *thread, const place_t *to)
{
	const struct frame *frame = top_of(thread);

	if (!thread->sp || !frame->sp || frame->sp >= thread->sp)
		return false;
	while (frame->sp && frame->sp < thread->sp)
		frame--;
	if (frame->flags & FRAME_BOTTOM ||
	    (frame->sp ? frame->sp : thread->sp) - frame[1].sp > CATCHING_FRAME_MAX)
		return false;
	catch_in_other_function(thread, to);
	return true;
}

/* Without symbols, any place may be an entry. It is one unless the next return says otherwise. */
static bool is_unmarked_tail_call(struct thread *thread, const place_t *to)
{
	const struct frame *top = top_of(thread);
	const place_t *returns_to;

	if (!(to->flags & FUNCTION_UNBOUNDED) || top->flags & (FRAME_SWITCHER | FRAME_UNWINDER) ||
	    !top->function ||
	    (top->function->module == to->function->module &&
	     !(top->function->flags & FUNCTION_UNBOUNDED)))
		return false;
	/* It may have pushed arguments first, as V8 does to resume a generator. */
	if (thread->sp && top->sp)
		return thread->sp <= top->sp;
	returns_to = lookahead_first_return(thread);
	return !returns_to || !top->ret || returns_to == top->ret;
}

static bool arrive_on_this_stack(struct thread *thread, const place_t *to, enum arrival how)
{
	if (how != ARRIVAL_SEEN_BY_CALL && unwind_to_known_place(thread, to))
		return true;
	if (how == ARRIVAL_JUMP && is_unmarked_tail_call(thread, to)) {
		tail_call(thread, NULL, to, NULL);
		return true;
	}
	if (!(to->flags & PLACE_ENTRY) && unwind_to_one_of(thread, to, is_in_function))
		return true;
	if (!(top_of(thread)->flags & FRAME_UNWINDER))
		return how == ARRIVAL_JUMP && top_of(thread)->flags & FRAME_SWITCHER &&
		       catch_by_sp(thread, to);
	catch_in_other_function(thread, to);
	return true;
}

/* A function that was started by a switch may be running on top of a suspended context. */
static bool may_have_switched(const struct thread *thread, enum arrival how)
{
	return how == ARRIVAL_FIRST_RETURN || top_of(thread)->flags & FRAME_SWITCHER ||
	       is_first_frame(thread, 1);
}

static bool find_frame(struct thread *thread, const place_t *to, enum arrival how)
{
	bool by_return = how == ARRIVAL_RETURN || how == ARRIVAL_FIRST_RETURN;
	/* Where the return address lay, had control come by a return. */
	uint64_t sp =
		how != ARRIVAL_JUMP || !thread->sp ? thread->sp : thread->sp - RETURN_ADDRESS_SIZE;

	if (by_return && return_by_sp(thread, to))
		return true;
	/* A call can come from just that place too: a signal handler pushes one to preempt. */
	if (return_from_runtime(thread, to, sp) ||
	    ((to || by_return) && resume_context(thread, to, sp)))
		return true;
	if (how == ARRIVAL_RETURN && return_on_moved_stack(thread, to))
		return true;
	if (!to)
		return false;
	if (how == ARRIVAL_RETURN && return_within_call(thread, to))
		return true;
	/* An exception's pad in a suspended context is likelier than one in another function. */
	if (top_of(thread)->flags & FRAME_UNWINDER && may_have_switched(thread, how) &&
	    (unwind_to_known_place(thread, to) || resume_inside_context(thread, to, how)))
		return true;
	return arrive_on_this_stack(thread, to, how) ||
	       (may_have_switched(thread, how) && !(to->flags & FUNCTION_SCHEDULER) &&
		resume_inside_context(thread, to, how));
}

/* The function that started a fiber runs on after it, and then switches to whoever resumed it last.
 */
static void end_fiber(struct thread *thread, const place_t *to)
{
	struct frame frame = frame_at(thread, to);

	suspend_stack(thread);
	frame.sp = 0;
	frame.notes = PTTRACE_ENTERED_EARLIER;
	open_frame(thread, frame);
}

void arrive_at(struct thread *thread, const place_t *to, enum arrival how)
{
	bool is_switch = top_of(thread)->flags & FRAME_SWITCHER ||
			 (how == ARRIVAL_RETURN && to && to->flags & PLACE_ENTRY);

	if (top_of(thread)->flags & FRAME_RESTORER)
		thread->frames.count--;
	if (find_frame(thread, to, how))
		return;
	if (to && !(to->flags & PLACE_ENTRY) && to->flags & FUNCTION_STARTS_FIBER) {
		end_fiber(thread, to);
		return;
	}
	if (!is_switch) {
		/* Part of some function, as through a jump table. */
		if (how == ARRIVAL_JUMP && to &&
		    to->flags & (FUNCTION_FRAGMENT | FUNCTION_UNBOUNDED))
			return;
		/* Probes do not see every function; the stack pointer says what is left. */
		if (thread->sp && !thread->sees_all) {
			if (!to || to->function != top_of(thread)->function)
				unwind_below(thread, thread->sp + (how != ARRIVAL_JUMP));
			return;
		}
	}
	if (!is_switch && to && may_be_caller(thread, to->function))
		close_frames(thread, 1, PTTRACE_UNWOUND);
	else if (!is_switch && thread->guessed_catcher) /* the guess was wrong */
		close_frames(thread, 1, PTTRACE_UNCERTAIN);
	else
		suspend_stack(thread);
	if (!to || (thread->sp && !thread->sees_all)) /* the function's own probe comes next */
		return;
	if (thread->sp && how != ARRIVAL_JUMP)
		thread->sp += RETURN_ADDRESS_SIZE;
	if (to->flags & PLACE_ENTRY)
		enter_unseen(thread, to);
	else
		recover(thread, to);
}
