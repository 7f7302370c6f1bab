/* Control arrived in the middle of a function. Which frame is that? It is one that called setjmp
 * from there, one whose call has its landing pad or its return address there, or failing those, any
 * frame of that function; on this stack or on a suspended one. Of several, the stack pointer picks
 * one, and without it the returns that follow do. */
#include "decoder/stack/contexts.h"
#include "decoder/stack/scout.h"

#include <string.h>

/* A handler's frame this close to a later call lay on the same stack. */
enum {
	SAME_STACK_MOST = 64 << 10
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
		if (frame->flags & FRAME_SIGNAL && sp - frame->sp > SAME_STACK_MOST)
			break;
	}
	close_frames(thread, count, PTTRACE_UNWOUND);
}

static bool add_candidate(struct thread *thread, const struct frame *frames, size_t count,
			  struct context *context)
{
	if (vec_push(&thread->builder->candidates, (struct candidate){ frames, count, context }))
		return true;
	thread->builder->failed = true;
	return false;
}

static bool set_jump_at(const struct frame *frame, const place_t *to)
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

/* Lands in one of the frames that pass @test. */
static bool land_in_one_of(struct thread *thread, const place_t *to,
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
		verdict = scout_choose(thread, &choice);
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

static bool land_on_this_stack(struct thread *thread, const place_t *to, bool by_return)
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
	if (land_in_one_of(thread, to, set_jump_at))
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
	return !(to->flags & PLACE_ENTRY) && land_in_one_of(thread, to, is_in_function);
}

/* The part of a stack that can be resumed. */
struct resumable {
	uint64_t key; /* 0 if there is no such part */
	size_t count;
};

/* A stack goes on where its call of a switching function returns; what that function called ran on
 * a scheduler's stack. Without such a call, it goes on at its last setjmp, or its last call. */
static struct resumable resumable_part(const struct thread *thread)
{
	const struct frame *frames = thread->frames.items;
	size_t count = thread->frames.count, jumper = 0;

	for (size_t i = 1; i < count; i++) {
		if (frames[i].flags & FRAME_SWITCHER)
			return (struct resumable){ frames[i].sp ? frames[i].sp
								: (uintptr_t)frames[i].ret,
						   i + 1 };
		if (frames[i].jump_target && set_jump_at(&frames[i], frames[i].jump_target))
			jumper = i;
	}
	if (jumper)
		return (struct resumable){ (uintptr_t)frames[jumper].jump_target, jumper + 1 };
	return (struct resumable){ top_of(thread)->sp ? top_of(thread)->sp
						      : (uintptr_t)top_of(thread)->ret,
				   count };
}

/* How many frames are left when a stack that ends in frames[@count - 1] goes on at @to. */
static size_t count_after_landing(const struct frame *frames, size_t count, const place_t *to)
{
	return to && set_jump_at(&frames[count - 1], to) ? count : chain_base(frames, count - 1);
}

static uint64_t distance(const struct thread *thread, const struct candidate *candidate)
{
	return candidate->frames[candidate->count - 1].sp - thread->sp;
}

/* Few programs move a coroutine to another thread, so the thread's own come first. */
static void add_contexts(struct thread *thread, struct context *first, const place_t *to)
{
	for (int own = 1; own >= 0; own--)
		for (struct context *context = first; context; context = context->next)
			if ((context->tid == thread->tid) == own)
				add_candidate(
					thread, context->frames,
					count_after_landing(context->frames, context->count, to),
					context);
}

/* The thread's own stack is none, since a switch goes elsewhere; nor is an equal stack. */
static bool has_rival(const struct builder *builder, const struct candidate *choice)
{
	for (size_t i = 0; i < builder->candidates.count; i++) {
		const struct context *other = builder->candidates.items[i].context;

		if (other && !context_equals(other, choice->frames, choice->context->count))
			return true;
	}
	return false;
}

/* After a guess, each context that fitted may be the other from then on. Returns confirm frames. */
static void mark_doubt(const struct builder *builder, const struct candidate *choice, bool is_guess)
{
	for (size_t i = 0; i < builder->candidates.count; i++) {
		const struct candidate *candidate = &builder->candidates.items[i];
		struct context *context = candidate->context;

		for (size_t j = 1; context && j < context->count; j++) {
			if (is_guess)
				context->frames[j].notes |= PTTRACE_UNCERTAIN;
			else if (candidate == choice && choice->matches && j >= choice->left)
				context->frames[j].notes &= ~PTTRACE_UNCERTAIN;
		}
	}
}

/* The suspended context that goes on at @to; NULL if none does, or the thread's @own stack fits
 * better. */
static const struct candidate *choose_context(struct thread *thread,
					      const struct contexts *contexts, const place_t *to,
					      struct resumable own)
{
	struct builder *builder = thread->builder;
	const struct candidate *choice;
	enum verdict verdict;

	builder->candidates.count = 0;
	add_contexts(thread, contexts_find(contexts, thread->sp), to);
	if (thread->sp && builder->candidates.count)
		return &builder->candidates.items[builder->candidates.count - 1];
	add_contexts(thread, contexts_find(contexts, (uintptr_t)to), to);
	if (!builder->candidates.count)
		return NULL;
	if (own.key == (uintptr_t)to)
		add_candidate(thread, thread->frames.items,
			      count_after_landing(thread->frames.items, own.count, to), NULL);
	choice = builder->candidates.items;
	if (thread->sp) {
		for (size_t i = 1; i < builder->candidates.count; i++)
			if (distance(thread, &builder->candidates.items[i]) <
			    distance(thread, choice))
				choice = &builder->candidates.items[i];
		return choice->context ? choice : NULL;
	}
	verdict = scout_choose(thread, &choice);
	if (verdict == VERDICT_NONE_FITS || !choice->context)
		return NULL;
	mark_doubt(builder, choice, verdict == VERDICT_GUESS && has_rival(builder, choice));
	return choice;
}

/* Closes all frames, and keeps the part that can go on later. @resumed takes its place. */
static void switch_stacks(struct thread *thread, struct resumable own,
			  const struct candidate *resumed)
{
	struct builder *builder = thread->builder;
	struct contexts *contexts = map_get(&builder->contexts, (uint32_t)thread->pid);
	frame_list *frames = &thread->frames;
	frame_list saved = { 0 };

	if (own.key && vec_reserve(&saved, own.count))
		memcpy(saved.items, frames->items,
		       (saved.count = own.count) * sizeof(*saved.items));
	close_frames(thread, own.count, PTTRACE_UNWOUND);
	close_frames(thread, 1, PTTRACE_SUSPENDED);
	if (resumed) {
		reopen_frames(thread, resumed->frames + 1, resumed->context->count - 1,
			      PTTRACE_RESUMED);
		close_frames(thread, resumed->count, 0);
		contexts_drop(contexts, resumed->context);
	}
	if (own.key && !(saved.count &&
			 contexts_add(&contexts, own.key, thread->tid, saved.items, saved.count)))
		builder->failed = true;
	if (contexts && !map_put(&builder->contexts, (uint32_t)thread->pid, contexts)) {
		if (!map_get(&builder->contexts, (uint32_t)thread->pid))
			contexts_free(contexts);
		builder->failed = true;
	}
	vec_free(&saved);
}

void land(struct thread *thread, const place_t *to, bool by_return)
{
	const struct contexts *contexts =
		map_get(&thread->builder->contexts, (uint32_t)thread->pid);
	bool is_switch = top_of(thread)->flags & FRAME_SWITCHER;
	bool is_new_stack = !by_return && !to;
	const struct candidate *resumed = NULL;

	if (top_of(thread)->flags & FRAME_RESTORER)
		thread->frames.count--;
	/* A longjmp between stacks looks like one within a stack, if both called setjmp here. */
	if (contexts && !is_new_stack &&
	    (is_switch || contexts_find(contexts, thread->sp) ||
	     contexts_find(contexts, (uintptr_t)to)))
		resumed = choose_context(thread, contexts, to, resumable_part(thread));
	if (!resumed && land_on_this_stack(thread, to, by_return))
		return;
	if (!resumed && !is_switch) {
		/* Part of some function, as through a jump table. */
		if (!by_return && to && to->flags & (FUNCTION_FRAGMENT | FUNCTION_UNBOUNDED))
			return;
		/* Probes do not see every function; the stack pointer says what is left. */
		if (thread->sp) {
			unwind_below(thread, thread->sp + by_return);
			return;
		}
	}
	switch_stacks(thread, resumable_part(thread), resumed);
	if (resumed || !to)
		return;
	if (thread->sp) /* the function's own probe comes next */
		return;
	if (to->flags & PLACE_ENTRY)
		enter_unseen(thread, to);
	else
		recover(thread, to);
}
