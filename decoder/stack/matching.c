/* Which suspended context does a thread go on with? The stack pointer tells. Without it, or where
 * the stack has moved, the place where it goes on does, and then the returns that follow. */
#include "decoder/stack/lookahead.h"
#include "decoder/stack/switching.h"

enum {
	/* A runtime moves a stack by a multiple of its least size. This is Go's. */
	STACK_ALIGNMENT = 2048,
	/* With more contexts at one place, or more frames in all, none is searched for. */
	LISTED_CONTEXTS_MAX = 8192,
	SEARCHED_FRAMES_MAX = 16384,
};

static const struct frame *last_frame(const struct context *context)
{
	return &context->frames[context->count - 1];
}

/* How many frames are left when a stack that ends in frames[@count - 1] goes on at @to. With no
 * @to, all are: a function runs on top of them. */
static size_t count_left(const struct frame *frames, size_t count, const place_t *to)
{
	return !to || called_setjmp_at(&frames[count - 1], to) ? count
							       : chain_base(frames, count - 1);
}

/* A thread goes on at @key, with a return address that lies or lay at @sp. */
struct request {
	const place_t *key;
	uint64_t sp;    /* 0 where not known */
	bool is_on_top; /* a function is entered first, which will return to @key */
};

static void add_context(struct thread *thread, struct context *context,
			const struct request *request)
{
	size_t count = count_left(context->frames, context->count,
				  request->is_on_top ? NULL : (const place_t *)context->key);

	add_candidate(thread, context->frames, count, context);
}

static bool may_lie_at(const struct context *context, const struct request *request)
{
	uint64_t sp = last_frame(context)->sp;

	if (!sp || !request->sp || called_setjmp_at(last_frame(context), request->key))
		return true;
	return context->tid == ANY_THREAD ? (sp - request->sp) % STACK_ALIGNMENT == 0
					  : sp == request->sp;
}

/* Few programs move a coroutine to another thread, so the thread's own come first. */
static void add_contexts(struct thread *thread, const struct context_lists *lists,
			 const struct request *request)
{
	struct context *firsts[] = { lists->without_sp, lists->with_sp };

	thread->builder->candidates.count = 0;
	if (lists->with_sp && lists->waiting > LISTED_CONTEXTS_MAX)
		return;
	for (int own = 1; own >= 0; own--)
		for (size_t i = 0; i < COUNT_OF(firsts); i++)
			for (struct context *context = firsts[i]; context; context = context->next)
				if ((context->tid == thread->tid) == own &&
				    may_lie_at(context, request))
					add_context(thread, context, request);
}

static const struct candidate *choose_only(struct thread *thread, struct candidate choice)
{
	thread->builder->candidates.count = 0;
	if (!add_candidate(thread, choice.frames, choice.count, choice.context))
		return NULL;
	return thread->builder->candidates.items;
}

/* How far above the stack pointer the frame that called setjmp begins. */
static uint64_t distance(const struct thread *thread, const struct candidate *candidate)
{
	return candidate->frames[candidate->count - 1].sp - thread->sp;
}

static const struct candidate *choose_nearest(struct thread *thread)
{
	const struct candidate *all = thread->builder->candidates.items, *choice = all;

	for (size_t i = 1; i < thread->builder->candidates.count; i++)
		if (distance(thread, &all[i]) < distance(thread, choice))
			choice = &all[i];
	return choose_only(thread, *choice);
}

/* NULL if no context fits, or the thread's own stack fits better. */
static const struct candidate *choose_by_place(struct thread *thread,
					       const struct context_lists *lists,
					       const struct request *request)
{
	const struct candidate *choice;
	struct resumable own;

	add_contexts(thread, lists, request);
	if (!thread->builder->candidates.count)
		return NULL;
	/* A longjmp between stacks looks like one within a stack, if both called setjmp here. */
	own = resumable_part(thread);
	if (own.at == request->key && (own.is_setjmp || !request->sp || !top_of(thread)->sp))
		add_candidate(thread, thread->frames.items,
			      count_left(thread->frames.items, own.count,
					 request->is_on_top ? NULL : own.at),
			      NULL);
	choice = thread->builder->candidates.items;
	if (thread->sp && last_frame(choice->context)->sp &&
	    called_setjmp_at(last_frame(choice->context), request->key))
		choice = choose_nearest(thread);
	else if (lookahead_choose(thread, &choice) == VERDICT_NONE_FITS)
		return NULL;
	return choice && choice->context ? choice : NULL;
}

/* The context that was last seen at the stack pointer is the one, unless another may have been
 * copied there and the returns are against it. */
static const struct candidate *choose(struct thread *thread, struct contexts *contexts,
				      const struct request *request)
{
	const struct context_lists *lists = contexts_find(contexts, (uintptr_t)request->key);
	struct context *at_sp = contexts_find_sp(contexts, request->sp);
	const struct candidate *choice = NULL;

	if (!lists)
		return NULL;
	if (at_sp && (at_sp->key != (uintptr_t)request->key || contexts->share_stacks))
		at_sp = NULL;
	thread->builder->candidates.count = 0;
	if (at_sp)
		add_context(thread, at_sp, request);
	if (thread->builder->candidates.count &&
	    ((!lists->without_sp && at_sp->tid != ANY_THREAD) ||
	     lookahead_choose(thread, &choice) != VERDICT_NONE_FITS))
		return thread->builder->candidates.items;
	choice = choose_by_place(thread, lists, request);
	if (choice && choice->context && request->sp && choice->context->tid != ANY_THREAD)
		contexts->share_stacks |= last_frame(choice->context)->sp == request->sp;
	if (choice || !at_sp)
		return choice;
	thread->builder->candidates.count = 0;
	add_context(thread, at_sp, request);
	return thread->builder->candidates.count ? thread->builder->candidates.items : NULL;
}

static bool resume(struct thread *thread, struct request request)
{
	struct contexts *contexts = contexts_of(thread);
	const struct context *at_sp = contexts_find_sp(contexts, request.sp);
	const struct candidate *choice;

	if (!request.key && at_sp)
		request.key = (const place_t *)at_sp->key;
	choice = contexts ? choose(thread, contexts, &request) : NULL;
	if (!choice || !choice->context)
		return false;
	/* Probes report a place after mcall() each time it is passed, so only a switch counts. */
	if (choice->context != at_sp && choice->context->tid == ANY_THREAD &&
	    !(top_of(thread)->flags & FRAME_SWITCHER))
		return false;
	switch_to(thread, &(struct resumption){
				  *choice, choice->context->tid == ANY_THREAD ? request.sp : 0 });
	return true;
}

bool resume_context(struct thread *thread, const place_t *to, uint64_t sp)
{
	return resume(thread, (struct request){ to, sp });
}

bool resume_below_entry(struct thread *thread, const place_t *returns_to)
{
	return resume(thread, (struct request){ returns_to, thread->sp, .is_on_top = true });
}

static void search_list(struct thread *thread, struct context *context, const place_t *to,
			enum arrival how)
{
	for (; context; context = context->next) {
		size_t count = context->count;

		while (count > 1 &&
		       !can_go_on_at(thread, context->frames, count - 1, context->count, to, how))
			count--;
		if (count > 1)
			add_candidate(thread, context->frames, count, context);
	}
}

bool resume_inside_context(struct thread *thread, const place_t *to, enum arrival how)
{
	const struct contexts *contexts = contexts_of(thread);
	struct builder *builder = thread->builder;
	const struct context_lists *lists;
	const struct candidate *choice;

	if (!contexts || contexts->frames > SEARCHED_FRAMES_MAX)
		return false;
	builder->candidates.count = 0;
	for (size_t at = 0; (lists = map_next(&contexts->by_key, &at));) {
		search_list(thread, lists->with_sp, to, how);
		search_list(thread, lists->without_sp, to, how);
	}
	if (!builder->candidates.count || lookahead_choose(thread, &choice) == VERDICT_NONE_FITS)
		return false;
	/* Stacks that differ on both sides of the place have nothing that is sure to show. */
	if (builder->candidates.count > 1)
		return false;
	switch_to(thread, &(struct resumption){ *choice, .notes = PTTRACE_UNWOUND });
	return true;
}
