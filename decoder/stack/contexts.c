#include "decoder/stack/contexts.h"

#include <string.h>

/* Abandoned coroutines would otherwise add up without end. */
enum {
	FRAMES_MAX = 1 << 20,
	SHAPES_MAX = 1024
};

void contexts_free(struct contexts *contexts)
{
	struct context *context, *next;

	if (!contexts)
		return;
	for (size_t at = 0; (context = map_next(&contexts->by_key, &at));) {
		for (; context; context = next) {
			next = context->next;
			free(context);
		}
	}
	map_free(&contexts->by_key);
	map_free(&contexts->waiting);
	free(contexts);
}

struct context *contexts_find(const struct contexts *contexts, uint64_t key)
{
	return contexts ? map_get(&contexts->by_key, key) : NULL;
}

static bool context_equals(const struct context *context, const struct frame *frames, size_t count)
{
	if (context->count != count)
		return false;
	while (count && same_frames(&context->frames[count - 1], &frames[count - 1]))
		count--;
	return !count;
}

static void remove_context(struct contexts *contexts, struct context *context)
{
	struct map_slot *slot = map_find(&contexts->by_key, context->key);
	struct context *before = slot->value;

	if (before != context) {
		while (before->next != context)
			before = before->next;
		before->next = context->next;
	} else if (context->next) {
		slot->value = context->next;
	} else {
		map_remove(&contexts->by_key, context->key);
	}
	contexts->frames -= context->count;
	free(context);
}

static uintptr_t count_waiting(const struct contexts *contexts, uint64_t key)
{
	return (uintptr_t)map_get(&contexts->waiting, key);
}

void contexts_take(struct contexts *contexts, struct context *context, bool is_sure)
{
	uint64_t key = context->key;
	uintptr_t waiting = count_waiting(contexts, key);

	if (is_sure && !--context->copies)
		remove_context(contexts, context);
	if (waiting > 1 && contexts_find(contexts, key)) {
		map_find(&contexts->waiting, key)->value = (void *)(waiting - 1);
		return;
	}
	map_remove(&contexts->waiting, key);
	while ((context = contexts_find(contexts, key)))
		remove_context(contexts, context);
}

static bool add_copies(struct contexts **store, const struct context *like,
		       const struct frame *frames)
{
	uint64_t key = like->key;
	size_t count = like->count;
	struct context *last = NULL, *context;
	struct contexts *contexts = *store;
	size_t shapes = 0;

	if (!contexts && !(contexts = *store = calloc(1, sizeof(*contexts))))
		return false;
	for (context = contexts_find(contexts, key); context; context = context->next, shapes++) {
		if (context->tid == like->tid && context_equals(context, frames, count)) {
			context->copies += like->copies;
			return true;
		}
		last = context;
	}
	if (contexts->frames + count > FRAMES_MAX)
		return true;
	context = malloc(sizeof(*context) + count * sizeof(*frames));
	if (!context || (!last && !map_put(&contexts->by_key, key, context))) {
		free(context);
		return false;
	}
	*context = *like;
	context->next = NULL;
	memcpy(context->frames, frames, count * sizeof(*frames));
	if (last)
		last->next = context;
	contexts->frames += count;
	if (shapes >= SHAPES_MAX)
		remove_context(contexts, contexts_find(contexts, key));
	return true;
}

bool contexts_add(struct contexts **contexts, const struct context *like,
		  const struct frame *frames, bool is_further)
{
	struct context one = *like;

	one.copies = 1;
	if (!add_copies(contexts, &one, frames))
		return false;
	return !is_further || !contexts_find(*contexts, one.key) ||
	       map_put(&(*contexts)->waiting, one.key,
		       (void *)(count_waiting(*contexts, one.key) + 1));
}

bool contexts_copy(struct contexts **copy, const struct contexts *contexts, int32_t parent_tid,
		   int32_t tid)
{
	const struct context *first;

	for (size_t at = 0; contexts && (first = map_next(&contexts->by_key, &at));) {
		void *waiting = map_get(&contexts->waiting, first->key);

		for (const struct context *context = first; context; context = context->next) {
			struct context like = *context;

			like.tid = like.tid == parent_tid ? tid : like.tid;
			if (!add_copies(copy, &like, context->frames))
				return false;
		}
		if (waiting && !map_put(&(*copy)->waiting, first->key, waiting))
			return false;
		(*copy)->move = contexts->move;
	}
	return true;
}

static bool clone_list(struct contexts *copy, const struct context *first)
{
	struct context *last = NULL;

	for (const struct context *context = first; context; context = context->next) {
		size_t size = sizeof(*context) + context->count * sizeof(*context->frames);
		struct context *clone = malloc(size);

		if (!clone || (!last && !map_put(&copy->by_key, context->key, clone))) {
			free(clone);
			return false;
		}
		memcpy(clone, context, size);
		clone->next = NULL;
		if (last)
			last->next = clone;
		last = clone;
	}
	return true;
}

bool contexts_clone(struct contexts **copy, const struct contexts *contexts)
{
	const struct context *first;

	if (!contexts || !(*copy = malloc(sizeof(**copy))))
		return !contexts;
	**copy = *contexts;
	(*copy)->by_key = (*copy)->waiting = (struct map){ 0 };
	for (size_t at = 0; (first = map_next(&contexts->by_key, &at));)
		if (!clone_list(*copy, first))
			return false;
	for (size_t i = 0; i < contexts->waiting.capacity; i++) {
		const struct map_slot *slot = &contexts->waiting.slots[i];

		if (slot->value && !map_put(&(*copy)->waiting, slot->key, slot->value))
			return false;
	}
	return true;
}
