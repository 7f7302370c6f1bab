/* A switch of stacks suspends one context and resumes another. The stack pointer tells which, and
 * without it the place where it goes on and the returns that follow do.
 *
 * If several still fit, only the inner frames that they share are reopened. The thread keeps their
 * different outer parts aside: at its next switch, each becomes a context that may be waiting. So
 * the contexts kept always include the true ones, and a later return can still tell them apart. */
#include "decoder/stack/contexts.h"
#include "decoder/stack/lookahead.h"

#include <string.h>
#include <sys/param.h>

#define OUTER_KEY 1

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
		if (frames[i].jump_target && called_setjmp_at(&frames[i], frames[i].jump_target))
			jumper = i;
	}
	if (jumper)
		return (struct resumable){ (uintptr_t)frames[jumper].jump_target, jumper + 1 };
	return (struct resumable){ top_of(thread)->sp ? top_of(thread)->sp
						      : (uintptr_t)top_of(thread)->ret,
				   count };
}

/* How many frames are left when a stack that ends in frames[@count - 1] goes on at @to. */
static size_t count_after_arrival(const struct frame *frames, size_t count, const place_t *to)
{
	return to && called_setjmp_at(&frames[count - 1], to) ? count
							      : chain_base(frames, count - 1);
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
					count_after_arrival(context->frames, context->count, to),
					context);
}

/* The suspended context that goes on at @to; NULL if none does, or the thread's own stack fits
 * better. Leaves those that fit as the builder's candidates. */
static const struct candidate *choose_context(struct thread *thread,
					      const struct contexts *contexts, const place_t *to)
{
	struct builder *builder = thread->builder;
	const struct candidate *choice;
	struct resumable own;

	builder->candidates.count = 0;
	add_contexts(thread, contexts_find(contexts, thread->sp), to);
	if (thread->sp && builder->candidates.count)
		return &builder->candidates.items[builder->candidates.count - 1];
	add_contexts(thread, contexts_find(contexts, (uintptr_t)to), to);
	if (!builder->candidates.count)
		return NULL;
	/* A longjmp between stacks looks like one within a stack, if both called setjmp here. */
	own = resumable_part(thread);
	if (own.key == (uintptr_t)to)
		add_candidate(thread, thread->frames.items,
			      count_after_arrival(thread->frames.items, own.count, to), NULL);
	choice = builder->candidates.items;
	if (thread->sp) {
		for (size_t i = 1; i < builder->candidates.count; i++)
			if (distance(thread, &builder->candidates.items[i]) <
			    distance(thread, choice))
				choice = &builder->candidates.items[i];
	} else if (lookahead_choose(thread, &choice) == VERDICT_NONE_FITS) {
		return NULL;
	}
	return choice->context ? choice : NULL;
}

static bool lacks_callers(const struct context *context)
{
	return context->frames[1].notes & PTTRACE_ENTERED_EARLIER;
}

/* Takes off the list what cannot have been resumed in place of @choice: the thread's own stack, a
 * whole stack that is too short for the returns and, until one is seen to move, other threads'. */
static void keep_alternatives(struct thread *thread, struct contexts *contexts,
			      struct candidate choice)
{
	struct builder *builder = thread->builder;
	size_t count = 0;

	contexts->move |= choice.context->tid != thread->tid;
	for (size_t i = 0; i < builder->candidates.count && !thread->sp; i++) {
		struct candidate other = builder->candidates.items[i];

		if (other.context && other.context != choice.context &&
		    (other.matches == choice.matches || lacks_callers(other.context)) &&
		    (contexts->move || other.context->tid == thread->tid))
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

/* How many inner frames of @choice are there if it was @other; SIZE_MAX if it has no others. */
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

static void reopen(struct thread *thread, struct contexts *contexts, struct candidate choice)
{
	const struct builder *builder = thread->builder;
	struct context *context = choice.context;
	size_t certain = SIZE_MAX;

	keep_alternatives(thread, contexts, choice);
	for (size_t i = 0; i < builder->candidates.count; i++) {
		size_t shared = count_shared(&choice, builder->candidates.items[i].context);

		certain = MIN(certain, shared);
	}
	if (certain == SIZE_MAX)
		reopen_frames(thread, context->frames + 1, context->count - 1,
			      PTTRACE_RESUMED |
				      (context->frames[1].notes & PTTRACE_ENTERED_EARLIER));
	else
		reopen_inner(thread, &choice, certain);
	close_frames(thread, thread->frames.count - (context->count - choice.count), 0);
	contexts_take(contexts, context, certain == SIZE_MAX);
}

/* Each outer part ends with the frame that was reopened first. */
static struct context *outer_parts_of(const struct thread *thread)
{
	bool has_base = thread->frames.count > 1 && thread->frames.items[1].notes & PTTRACE_RESUMED;

	return has_base ? contexts_find(thread->outer_parts, OUTER_KEY) : NULL;
}

bool may_be_caller(const struct thread *thread, const struct function *function)
{
	for (const struct context *outer = outer_parts_of(thread); outer; outer = outer->next)
		for (size_t i = 1; i < outer->count; i++)
			if (outer->frames[i].function == function)
				return true;
	return false;
}

/* Adds @stack as a context, or as one for each of its possible outer parts. False if memory ran
 * out. */
static bool keep_stack(struct contexts **contexts, struct context like, const struct frame *stack,
		       const struct context *outer)
{
	size_t inner = like.count - 2;
	frame_list whole = { 0 };
	bool kept = outer || contexts_add(contexts, &like, stack, true);

	for (bool is_first = true; kept && outer; outer = outer->next, is_first = false) {
		struct frame *base;

		like.count = outer->count + inner;
		kept = vec_reserve(&whole, like.count);
		if (!kept)
			break;
		memcpy(mempcpy(whole.items, outer->frames, outer->count * sizeof(*stack)),
		       stack + 2, inner * sizeof(*stack));
		base = &whole.items[outer->count - 1];
		base->jump_target = stack[1].jump_target;
		base->flags |= stack[1].flags & FRAME_SETJMPS;
		kept = contexts_add(contexts, &like, whole.items, is_first);
	}
	vec_free(&whole);
	return kept;
}

/* Closes all frames, and keeps the part that can go on later. @resumed takes its place. */
static void switch_stacks(struct thread *thread, const struct candidate *resumed)
{
	struct builder *builder = thread->builder;
	struct contexts *contexts = map_get(&builder->contexts, (uint32_t)thread->pid);
	struct contexts *outer_parts = thread->outer_parts;
	const struct context *outer = outer_parts_of(thread);
	struct resumable own = resumable_part(thread);
	struct context like = { .key = own.key, .tid = thread->tid, .count = own.count };
	frame_list saved = { 0 };

	/* It is kept last, since that could push out the context to resume. */
	if (own.key && vec_reserve(&saved, own.count))
		memcpy(saved.items, thread->frames.items, own.count * sizeof(*saved.items));
	thread->outer_parts = NULL;
	close_frames(thread, own.count, PTTRACE_UNWOUND);
	close_frames(thread, 1, PTTRACE_SUSPENDED);
	if (resumed)
		reopen(thread, contexts, *resumed);
	if (own.key && !(saved.items && keep_stack(&contexts, like, saved.items, outer)))
		builder->failed = true;
	if (contexts && !map_put(&builder->contexts, (uint32_t)thread->pid, contexts)) {
		if (!map_get(&builder->contexts, (uint32_t)thread->pid))
			contexts_free(contexts);
		builder->failed = true;
	}
	contexts_free(outer_parts);
	vec_free(&saved);
}

void suspend_stack(struct thread *thread)
{
	switch_stacks(thread, NULL);
}

bool resume_context(struct thread *thread, const place_t *to)
{
	const struct contexts *contexts =
		map_get(&thread->builder->contexts, (uint32_t)thread->pid);
	const struct candidate *choice = contexts ? choose_context(thread, contexts, to) : NULL;

	if (choice)
		switch_stacks(thread, choice);
	return choice;
}
