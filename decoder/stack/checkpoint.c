#include "decoder/stack/contexts.h"

#include <string.h>

/* The builder's own members of the same names. */
struct builder_checkpoint {
	struct builder_totals totals;
	struct map threads, contexts;
};

/* Each of these copies into what is empty, and returns false if memory ran out. */

static bool copy_frames(frame_list *copy, const frame_list *frames, size_t *size)
{
	size_t bytes = frames->count * sizeof(*frames->items);

	*copy = (frame_list){ 0 };
	if (!bytes)
		return true;
	copy->items = malloc(bytes);
	if (!copy->items)
		return false;
	memcpy(copy->items, frames->items, bytes);
	copy->count = copy->capacity = frames->count;
	*size += bytes;
	return true;
}

static bool copy_contexts(struct contexts **copy, const struct contexts *contexts, size_t *size)
{
	*copy = NULL;
	if (contexts)
		*size += sizeof(*contexts) + contexts->frames * sizeof(struct frame);
	return contexts_clone(copy, contexts);
}

static bool copy_threads(struct map *copies, const struct map *threads, size_t *size)
{
	const struct thread *thread;

	for (size_t at = 0; (thread = map_next(threads, &at));) {
		struct thread *copy = malloc(sizeof(*copy));
		bool copied;

		if (!copy)
			return false;
		*copy = *thread;
		*size += sizeof(*copy);
		copied = copy_frames(&copy->frames, &thread->frames, size);
		copied &= copy_frames(&copy->transaction, &thread->transaction, size);
		copied &= copy_contexts(&copy->outer_parts, thread->outer_parts, size);
		if (!copied || !map_put(copies, (uint32_t)thread->tid, copy)) {
			thread_free(copy);
			return false;
		}
	}
	return true;
}

static bool copy_processes(struct map *copies, const struct map *by_pid, size_t *size)
{
	for (size_t i = 0; i < by_pid->capacity; i++) {
		struct contexts *copy;

		if (!copy_contexts(&copy, by_pid->slots[i].value, size) ||
		    (copy && !map_put(copies, by_pid->slots[i].key, copy))) {
			contexts_free(copy);
			return false;
		}
	}
	return true;
}

struct builder_checkpoint *builder_save(const struct builder *builder, size_t *size)
{
	struct builder_checkpoint *checkpoint =
		builder->is_ending || builder->failed ? NULL : calloc(1, sizeof(*checkpoint));

	if (!checkpoint)
		return NULL;
	checkpoint->totals = builder->totals;
	if (copy_threads(&checkpoint->threads, &builder->threads, size) &&
	    copy_processes(&checkpoint->contexts, &builder->contexts, size))
		return checkpoint;
	builder_checkpoint_free(checkpoint);
	return NULL;
}

bool builder_restore(struct builder *builder, const struct builder_checkpoint *checkpoint)
{
	size_t size = 0;

	builder_restart(builder, builder->merge);
	builder->totals = checkpoint->totals;
	builder->failed = !copy_threads(&builder->threads, &checkpoint->threads, &size) ||
			  !copy_processes(&builder->contexts, &checkpoint->contexts, &size);
	return !builder->failed;
}

void builder_checkpoint_free(struct builder_checkpoint *checkpoint)
{
	if (checkpoint)
		free_threads(&checkpoint->threads, &checkpoint->contexts);
	free(checkpoint);
}
