#include "decoder/stack/contexts.h"

#include <string.h>

/* Abandoned coroutines would otherwise add up without end. */
enum {
	FRAMES_MOST = 1 << 20,
	SHAPES_MOST = 1024
};

struct contexts {
	struct map by_key; /* to the first of a list */
	size_t frames;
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
	free(contexts);
}

struct context *contexts_find(const struct contexts *contexts, uint64_t key)
{
	return contexts ? map_get(&contexts->by_key, key) : NULL;
}

bool context_equals(const struct context *context, const struct frame *frames, size_t count)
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

void contexts_drop(struct contexts *contexts, struct context *context)
{
	if (!--context->copies)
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
	if (contexts->frames + count > FRAMES_MOST)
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
	if (shapes >= SHAPES_MOST)
		remove_context(contexts, contexts_find(contexts, key));
	return true;
}

bool contexts_add(struct contexts **contexts, uint64_t key, int32_t tid, const struct frame *frames,
		  size_t count)
{
	return add_copies(contexts,
			  &(struct context){ .key = key, .tid = tid, .copies = 1, .count = count },
			  frames);
}

bool contexts_copy(struct contexts **copy, const struct contexts *contexts)
{
	const struct context *context;

	for (size_t at = 0; contexts && (context = map_next(&contexts->by_key, &at));)
		for (; context; context = context->next)
			if (!add_copies(copy, context, context->frames))
				return false;
	return true;
}
