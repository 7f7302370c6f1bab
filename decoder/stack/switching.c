/* A switch of stacks closes the running frames, keeps them as a context, and reopens another.
 *
 * If several contexts fit, only the inner frames that they share are reopened, and the thread
 * remembers their different outer parts. At its next switch, it waits under each of those. So the
 * contexts kept always include the true ones, and a later return can still tell them apart. */
#include "decoder/stack/switching.h"

#include <string.h>
#include <sys/param.h>

#define OUTER_KEY 1

enum {
	/* The frames from the function that switched to a scheduler's stack up to the scheduler. */
	SCHEDULER_DEPTH_MAX = 4,
	STACK_SIZE_MAX = 1 << 30,
};

static bool has_scheduler(const struct thread *thread)
{
	for (size_t i = 1; i < thread->frames.count; i++)
		if (thread->frames.items[i].flags & FRAME_SCHEDULER)
			return true;
	return false;
}

static bool starts_fiber(const struct frame *frame)
{
	return frame->flags & FRAME_SWITCHER && frame->function &&
	       frame->function->flags & FUNCTION_STARTS_FIBER;
}

/* A stack goes on where its call of a switching function returns. Without such a call, it goes on
 * at its last setjmp, or its last call. A scheduler starts afresh each time. */
struct resumable resumable_part(const struct thread *thread)
{
	const struct frame *frames = thread->frames.items, *top = top_of(thread);
	size_t count = thread->frames.count;

	if (has_scheduler(thread) || (starts_fiber(top) && !top->ret))
		return (struct resumable){ NULL, 1 };
	for (size_t i = count - 1; i && !(top->flags & FRAME_SWITCHER); i--)
		if (frames[i].jump_target && called_setjmp_at(&frames[i], frames[i].jump_target))
			return (struct resumable){ frames[i].jump_target, i + 1, true };
	return (struct resumable){ top->ret, count };
}

void move_frames(struct frame *frames, size_t count, uint64_t sp)
{
	uint64_t old = frames[count - 1].sp;

	/* Frames of C code, between a call out of Go and a callback, are on the thread's stack. */
	for (size_t i = count - 1; i && sp && !starts_fiber(&frames[i]); i--) {
		if (!old) /* how far it moved is not known */
			frames[i].sp = 0;
		else if (frames[i].sp - old < STACK_SIZE_MAX)
			frames[i].sp += sp - old;
	}
}

static bool lacks_callers(const struct context *context)
{
	return context->frames[1].notes & PTTRACE_ENTERED_EARLIER;
}

/* Leaves as candidates the other contexts that may have been resumed in place of @choice. That
 * rules out a whole stack that is too short for the returns and, until a context is seen to change
 * threads, those of other threads. */
static void keep_alternatives(struct thread *thread, struct contexts *contexts,
			      const struct candidate *choice)
{
	struct builder *builder = thread->builder;
	size_t count = 0;

	contexts->change_threads |= choice->context->tid != thread->tid;
	for (size_t i = 0; i < builder->candidates.count; i++) {
		struct candidate other = builder->candidates.items[i];

		if (other.context && other.context != choice->context &&
		    (other.matches == choice->matches || lacks_callers(other.context)) &&
		    (contexts->change_threads || other.context->tid == thread->tid))
			builder->candidates.items[count++] = other;
	}
	builder->candidates.count = count;
}

/* Counts from the innermost, which is 0. */
static struct frame *inner_frame(struct context *context, size_t index)
{
	return &context->frames[context->count - 1 - index];
}

/* Either may be the one that is resumed, so a longjmp to either's setjmp must find it. */
static void share_setjmps(struct frame *a, struct frame *b)
{
	if (a->jump_target == b->jump_target && !((a->flags ^ b->flags) & FRAME_SETJMPS))
		return;
	a->jump_target = b->jump_target = a->jump_target ? a->jump_target : b->jump_target;
	a->flags |= FRAME_SETJMPS;
	b->flags |= FRAME_SETJMPS;
}

/* How many inner frames of @choice are there if it was @other; SIZE_MAX if all of them are. */
static size_t count_shared(const struct candidate *choice, struct context *other)
{
	struct context *chosen = choice->context;
	size_t count = 0, limit = MIN(chosen->count, other->count) - 1;
	bool same_call = true;

	for (; same_call && count < limit; count++) {
		struct frame *a = inner_frame(chosen, count), *b = inner_frame(other, count);

		if (a->id != b->id)
			break;
		share_setjmps(a, b);
		same_call = a->ret == b->ret && a->site == b->site;
	}
	if (same_call && count == chosen->count - 1 && count == other->count - 1)
		return SIZE_MAX;
	/* The other's callers are not known, so those that the lookahead saw returns to are sure.
	 */
	if (count == other->count - 1 && lacks_callers(other))
		count = MAX(count, chosen->count + 1 - MAX(choice->left, 2));
	return MAX(count, chosen->count + 1 - MAX(choice->count, 2));
}

/* Keeps what lies outside the @inner frames of @context, and the outermost of those. */
static void add_outer_part(struct thread *thread, const struct context *context, size_t inner)
{
	bool has_more = context->count > inner;

	if (!contexts_add(&thread->outer_parts,
			  &(struct context){ .key = OUTER_KEY,
					     .count = has_more ? context->count - inner + 1 : 2 },
			  has_more ? context->frames : thread->frames.items, true))
		thread->builder->failed = true;
}

static void reopen_inner(struct thread *thread, const struct candidate *choice, size_t count)
{
	const struct builder *builder = thread->builder;
	struct frame base = *inner_frame(choice->context, count - 1);
	unsigned notes = PTTRACE_RESUMED | PTTRACE_ENTERED_EARLIER;

	base.ret = base.site = NULL;
	base.flags &= ~(FRAME_TAIL | FRAME_SIGNAL);
	reopen_frames(thread, &base, 1, notes);
	reopen_frames(thread, inner_frame(choice->context, count - 1) + 1, count - 1, notes);
	if (builder->failed)
		return;
	add_outer_part(thread, choice->context, count);
	for (size_t i = 0; i < builder->candidates.count; i++)
		add_outer_part(thread, builder->candidates.items[i].context, count);
}

/* The builder's candidates have the same frames as @context, but their calls may have begun at
 * other times. If @context will be gone, it may be they that were resumed. */
static void reopen_whole(struct thread *thread, const struct context *context, bool is_taken)
{
	const struct builder *builder = thread->builder;
	unsigned notes = PTTRACE_RESUMED | (context->frames[1].notes & PTTRACE_ENTERED_EARLIER);

	for (size_t i = 1; i < context->count; i++) {
		struct frame frame = context->frames[i];

		frame.began = frame.start;
		for (size_t k = 0; k < builder->candidates.count; k++) {
			struct frame *other = &builder->candidates.items[k].context->frames[i];

			if (other->start == frame.start)
				continue;
			frame.began = 0;
			other->start = is_taken ? 0 : other->start;
		}
		frame.start = thread->now;
		frame.began = MIN(frame.began, frame.start);
		frame.notes = frame.began ? PTTRACE_RESUMED | PTTRACE_SAME_CALL : notes;
		frame.flags |= frame.began ? FRAME_CONTINUES : 0;
		open_frame(thread, frame);
	}
}

static void reopen(struct thread *thread, struct contexts *contexts,
		   const struct resumption *resumption)
{
	const struct candidate *choice = &resumption->choice;
	const struct builder *builder = thread->builder;
	struct context *context = choice->context;
	size_t certain = SIZE_MAX, ending = context->count - choice->count;
	bool is_taken;

	keep_alternatives(thread, contexts, choice);
	for (size_t i = 0; i < builder->candidates.count; i++) {
		size_t shared = count_shared(choice, builder->candidates.items[i].context);

		certain = MIN(certain, shared);
	}
	/* Of equal ones with stack pointers, all stay: those that did not move will be needed. */
	is_taken = certain == SIZE_MAX && !(context->sp && builder->candidates.count);
	if (certain == SIZE_MAX)
		reopen_whole(thread, context, is_taken);
	else
		reopen_inner(thread, choice, certain);
	move_frames(thread->frames.items, thread->frames.count, resumption->sp);
	close_frames(thread, thread->frames.count - ending, resumption->notes);
	contexts_take(contexts, context, is_taken);
}

/* Each outer part ends with the frame that was reopened first. */
static const struct context *outer_parts_of(const struct thread *thread)
{
	const struct context_lists *lists = contexts_find(thread->outer_parts, OUTER_KEY);
	bool has_base = thread->frames.count > 1 && thread->frames.items[1].notes & PTTRACE_RESUMED;

	return lists && has_base ? lists->without_sp : NULL;
}

bool may_be_caller(const struct thread *thread, const struct function *function)
{
	for (const struct context *outer = outer_parts_of(thread); outer; outer = outer->next)
		for (size_t i = 1; i < outer->count; i++)
			if (outer->frames[i].function == function)
				return true;
	return false;
}

/* Adds @stack as a context, or as one under each of its outer parts. False if memory ran out. */
static bool keep_stack(struct contexts **contexts, struct context *like, const struct frame *stack,
		       const struct context *outer)
{
	size_t inner = like->count - 2;
	frame_list whole = { 0 };
	bool kept = outer || contexts_add(contexts, like, stack, true);

	like->sp = 0;
	for (bool is_first = true; kept && outer; outer = outer->next, is_first = false) {
		struct frame *base;

		like->count = outer->count + inner;
		kept = vec_reserve(&whole, like->count);
		if (!kept)
			break;
		memcpy(mempcpy(whole.items, outer->frames, outer->count * sizeof(*stack)),
		       stack + 2, inner * sizeof(*stack));
		for (size_t i = 0; i < outer->count; i++)
			whole.items[i].sp = 0;
		base = &whole.items[outer->count - 1];
		base->jump_target = stack[1].jump_target;
		base->flags |= stack[1].flags & FRAME_SETJMPS;
		kept = contexts_add(contexts, like, whole.items, is_first);
	}
	vec_free(&whole);
	return kept;
}

/* When the call of an open frame began; 0 unless all of it was seen. */
static uint64_t call_start(const struct frame *frame)
{
	if (frame->notes & PTTRACE_SPANS_GAP)
		return 0;
	if (frame->notes & PTTRACE_SAME_CALL)
		return frame->began;
	return frame->notes & PTTRACE_NOT_A_CALL ? 0 : frame->start;
}

/* A copy of the frames from @base up to @end, as a stack of their own. NULL if memory ran out. */
static struct frame *save_frames(const struct thread *thread, size_t base, size_t end)
{
	struct frame *saved = calloc(1 + end - MIN(base, end), sizeof(*saved));

	for (size_t i = 0; saved && i < 1 + end - base; i++) {
		saved[i] = thread->frames.items[i ? base + i - 1 : 0];
		saved[i].start = call_start(&saved[i]);
		saved[i].flags &= ~FRAME_CONTINUES;
	}
	return saved;
}

/* Takes over @saved. */
static void keep_in_process(struct thread *thread, struct context *like, struct frame *saved,
			    const struct context *outer)
{
	struct builder *builder = thread->builder;
	struct contexts *contexts = contexts_of(thread);
	bool is_new = !contexts;

	if (!saved || !keep_stack(&contexts, like, saved, outer))
		builder->failed = true;
	if (is_new && contexts && !map_put(&builder->contexts, (uint32_t)thread->pid, contexts)) {
		contexts_free(contexts);
		builder->failed = true;
	}
	free(saved);
}

/* Closes all frames, and keeps the @own part for the thread @tid. @resumption may be NULL. */
static void switch_stacks(struct thread *thread, struct resumable own, int32_t tid,
			  const struct resumption *resumption)
{
	struct contexts *outer_parts = thread->outer_parts;
	const struct context *outer = outer_parts_of(thread);
	struct context like = { .key = (uintptr_t)own.at, .tid = tid, .count = own.count };
	struct frame *saved = own.at ? save_frames(thread, 1, own.count) : NULL;

	like.sp = own.is_setjmp ? 0 : thread->frames.items[own.count - 1].sp;
	thread->outer_parts = NULL;
	close_frames(thread, own.count, PTTRACE_UNWOUND);
	close_frames(thread, 1, PTTRACE_SUSPENDED);
	if (resumption)
		reopen(thread, contexts_of(thread), resumption);
	/* It is added last, since that could push out the context to resume. */
	if (own.at)
		keep_in_process(thread, &like, saved, outer);
	contexts_free(outer_parts);
}

bool suspend_fiber(struct thread *thread)
{
	const struct frame *top = top_of(thread);
	size_t count = thread->frames.count, base = top_base(thread);
	struct context like = { .key = (uintptr_t)top->ret, .sp = top->sp, .tid = thread->tid };
	struct frame *saved;

	if (starts_fiber(top))
		return false;
	while (base > 1 && (!starts_fiber(&thread->frames.items[base - 1]) ||
			    thread->frames.items[base].flags & FRAME_TAIL))
		base--;
	if (base <= 1 || !like.key)
		return false;
	like.count = 1 + count - base;
	saved = save_frames(thread, base, count);
	/* In the end it returns to whoever resumed it last. */
	if (saved)
		saved[1].ret = saved[1].site = NULL;
	close_frames(thread, base, PTTRACE_SUSPENDED);
	keep_in_process(thread, &like, saved, NULL);
	return true;
}

void switch_to(struct thread *thread, const struct resumption *resumption)
{
	switch_stacks(thread, resumable_part(thread), thread->tid, resumption);
}

void suspend_stack(struct thread *thread)
{
	switch_to(thread, NULL);
}

void park_stack(struct thread *thread)
{
	const struct frame *frames = thread->frames.items;
	size_t count = thread->frames.count;

	for (size_t i = count - 1; i && count - i <= SCHEDULER_DEPTH_MAX; i--) {
		if (!(frames[i].flags & FRAME_SWITCHER))
			continue;
		switch_stacks(thread,
			      has_scheduler(thread) ? (struct resumable){ NULL, 1 }
						    : (struct resumable){ frames[i].ret, i + 1 },
			      ANY_THREAD, NULL);
		return;
	}
}
