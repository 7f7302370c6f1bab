#include "decoder/stack/contexts.h"

#include <string.h>

/* Abandoned coroutines would otherwise add up without end. */
enum {
	FRAMES_MAX = 1 << 20,
	SHAPES_MAX = 1024
};

static void free_list(struct context *context)
{
	for (struct context *next; context; context = next) {
		next = context->next;
		free(context);
	}
}

void contexts_free(struct contexts *contexts)
{
	struct context_lists *lists;

	if (!contexts)
		return;
	for (size_t at = 0; (lists = map_next(&contexts->by_key, &at));) {
		free_list(lists->with_sp);
		free_list(lists->without_sp);
		free(lists);
	}
	map_free(&contexts->by_key);
	map_free(&contexts->by_sp);
	free(contexts);
}

const struct context_lists *contexts_find(const struct contexts *contexts, uint64_t key)
{
	return contexts ? map_get(&contexts->by_key, key) : NULL;
}

struct context *contexts_find_sp(const struct contexts *contexts, uint64_t sp)
{
	return contexts && sp ? map_get(&contexts->by_sp, sp) : NULL;
}

static struct context **list_of(const struct contexts *contexts, const struct context *context)
{
	struct context_lists *lists = map_get(&contexts->by_key, context->key);

	return context->sp ? &lists->with_sp : &lists->without_sp;
}

static void link_context(struct contexts *contexts, struct context *context)
{
	struct context **first = list_of(contexts, context);

	context->next = NULL;
	if (*first) {
		context->previous = (*first)->previous;
		context->previous->next = context;
	} else {
		*first = context;
	}
	(*first)->previous = context;
	contexts->frames += context->count;
}

static void unlink_context(struct contexts *contexts, struct context *context)
{
	struct context **first = list_of(contexts, context);

	(context->next ? context->next : *first)->previous = context->previous;
	*(context == *first ? first : &context->previous->next) = context->next;
	if (context->sp)
		map_remove(&contexts->by_sp, context->sp);
	contexts->frames -= context->count;
}

static void remove_context(struct contexts *contexts, struct context *context)
{
	unlink_context(contexts, context);
	free(context);
}

static void drop_list(struct contexts *contexts, struct context *first)
{
	for (const struct context *context = first; context; context = context->next) {
		if (context->sp)
			map_remove(&contexts->by_sp, context->sp);
		contexts->frames -= context->count;
	}
	free_list(first);
}

void contexts_take(struct contexts *contexts, struct context *context, bool is_sure)
{
	struct context_lists *lists = map_get(&contexts->by_key, context->key);

	if (lists->waiting > 1) {
		if (is_sure && !--context->copies)
			remove_context(contexts, context);
		lists->waiting = lists->with_sp || lists->without_sp ? lists->waiting - 1 : 0;
		return;
	}
	drop_list(contexts, lists->with_sp);
	drop_list(contexts, lists->without_sp);
	*lists = (struct context_lists){ 0 };
}

static bool context_equals(const struct context *context, const struct frame *frames, size_t count)
{
	if (context->count != count)
		return false;
	while (count && same_frames(&context->frames[count - 1], &frames[count - 1]))
		count--;
	return !count;
}

/* Counts @frames with an equal context, if there is one. Otherwise makes room for another. */
static bool count_with_equal(struct contexts *contexts, const struct context *like,
			     const struct frame *frames)
{
	struct context **first = list_of(contexts, like), *context = *first;
	size_t shapes = 0;

	for (; context; context = context->next, shapes++)
		if (context->tid == like->tid && context_equals(context, frames, like->count))
			break;
	if (!context) {
		if (shapes >= SHAPES_MAX)
			remove_context(contexts, *first);
		return false;
	}
	context->copies += like->copies;
	for (size_t i = 0; i < like->count; i++)
		if (context->frames[i].start != frames[i].start)
			context->frames[i].start = 0;
	return true;
}

/* Another stack has its address now, so it has ended, or it was copied elsewhere. */
static void displace(struct contexts *contexts, struct context *context)
{
	unlink_context(contexts, context);
	context->sp = 0;
	if (count_with_equal(contexts, context, context->frames))
		free(context);
	else
		link_context(contexts, context);
}

/* NULL if memory ran out. */
static struct context_lists *lists_for(struct contexts **store, uint64_t key)
{
	struct context_lists *lists;

	if (!*store && !(*store = calloc(1, sizeof(**store))))
		return NULL;
	lists = map_get(&(*store)->by_key, key);
	if (lists)
		return lists;
	lists = calloc(1, sizeof(*lists));
	if (lists && map_put(&(*store)->by_key, key, lists))
		return lists;
	free(lists);
	return NULL;
}

static bool add_copies(struct contexts *contexts, const struct context *like,
		       const struct frame *frames)
{
	struct context *context = contexts_find_sp(contexts, like->sp);

	if (context)
		displace(contexts, context);
	if ((!like->sp && count_with_equal(contexts, like, frames)) ||
	    contexts->frames + like->count > FRAMES_MAX)
		return true;
	context = malloc(sizeof(*context) + like->count * sizeof(*frames));
	if (!context || (like->sp && !map_put(&contexts->by_sp, like->sp, context))) {
		free(context);
		return false;
	}
	*context = *like;
	memcpy(context->frames, frames, like->count * sizeof(*frames));
	link_context(contexts, context);
	return true;
}

bool contexts_add(struct contexts **contexts, const struct context *like,
		  const struct frame *frames, bool is_further)
{
	struct context_lists *lists = lists_for(contexts, like->key);
	struct context one = *like;

	if (!lists)
		return false;
	one.copies = 1;
	lists->waiting += is_further;
	return add_copies(*contexts, &one, frames);
}

static bool copy_list(struct contexts *copy, const struct context *context, int32_t parent_tid,
		      int32_t tid)
{
	for (; context; context = context->next) {
		struct context like = *context;

		like.tid = like.tid == parent_tid ? tid : like.tid;
		if (!add_copies(copy, &like, context->frames))
			return false;
	}
	return true;
}

bool contexts_copy(struct contexts **copy, const struct contexts *contexts, int32_t parent_tid,
		   int32_t tid)
{
	for (size_t i = 0; contexts && i < contexts->by_key.capacity; i++) {
		const struct map_slot *slot = &contexts->by_key.slots[i];
		const struct context_lists *lists = slot->value;
		struct context_lists *own = lists ? lists_for(copy, slot->key) : NULL;

		if (!lists)
			continue;
		if (!own || !copy_list(*copy, lists->with_sp, parent_tid, tid) ||
		    !copy_list(*copy, lists->without_sp, parent_tid, tid))
			return false;
		own->waiting = lists->waiting;
		(*copy)->change_threads = contexts->change_threads;
		(*copy)->share_stacks = contexts->share_stacks;
	}
	return true;
}

bool contexts_clone(struct contexts **copy, const struct contexts *contexts)
{
	return contexts_copy(copy, contexts, 0, 0);
}
