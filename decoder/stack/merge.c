#include "decoder/stack/merge.h"

#include "support/error.h"

#include <string.h>
#include <sys/param.h>

enum {
	WINDOW_BRANCHES = 512 << 10,
	WINDOW_BATCHES = 16 << 10
};

/* A source, and what is left of its last batch. */
struct input {
	uint64_t time; /* of the first branch of @rest; a lower bound if that is empty */
	size_t order;
	struct source *source;
	struct branch_batch rest;
};

/* The earliest input is first. */
typedef VEC(struct input *) input_heap;

struct held_batch {
	struct branch_batch batch;
	void *memory;
};

struct merge {
	struct input *inputs;
	size_t input_count;
	input_heap main, sideband; /* sideband inputs are those whose source interleaves */
	bool strict;
	uint64_t until;

	struct held_batch current;
	VEC(struct held_batch) window; /* read ahead, from @window_first on */
	size_t window_first, window_branches;
	int result; /* of the last read */
	struct pttrace_error error;
};

static bool is_before(const struct input *a, const struct input *b)
{
	return a->time != b->time ? a->time < b->time : a->order < b->order;
}

static void sink(input_heap *heap, size_t at)
{
	struct input *input = heap->items[at];

	for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
		if (child + 1 < heap->count &&
		    is_before(heap->items[child + 1], heap->items[child]))
			child++;
		if (!is_before(heap->items[child], input))
			break;
		heap->items[at] = heap->items[child];
	}
	heap->items[at] = input;
}

static uint64_t time_at(const input_heap *heap, size_t at)
{
	return at < heap->count ? heap->items[at]->time : UINT64_MAX;
}

static bool add_inputs(struct merge *merge, const source_list *sources)
{
	for (size_t i = 0; i < sources->count; i++) {
		struct source *source = sources->items[i];

		merge->inputs[merge->input_count++] =
			(struct input){ source->first_time, i, source };
	}
	for (size_t i = 0; i < merge->input_count; i++) {
		input_heap *heap =
			merge->inputs[i].source->interleaves ? &merge->sideband : &merge->main;

		if (!vec_push(heap, &merge->inputs[i]))
			return false;
	}
	for (size_t i = merge->main.count; i--;)
		sink(&merge->main, i);
	for (size_t i = merge->sideband.count; i--;)
		sink(&merge->sideband, i);
	return true;
}

struct merge *merge_new(source_list *sources, bool strict, uint64_t until)
{
	struct merge *merge = calloc(1, sizeof(*merge));
	bool made = false;

	if (merge) {
		*merge = (struct merge){ .strict = strict, .until = until, .result = 1 };
		merge->inputs = calloc(sources->count + 1, sizeof(*merge->inputs));
	}
	if (merge && merge->inputs) {
		made = add_inputs(merge, sources);
		vec_free(sources);
	}
	if (made)
		return merge;
	sources_free(sources);
	merge_free(merge);
	return NULL;
}

void merge_free(struct merge *merge)
{
	if (!merge)
		return;
	for (size_t i = 0; i < merge->input_count; i++)
		merge->inputs[i].source->free(merge->inputs[i].source);
	for (size_t i = merge->window_first; i < merge->window.count; i++)
		free(merge->window.items[i].memory);
	free(merge->current.memory);
	vec_free(&merge->window);
	vec_free(&merge->main);
	vec_free(&merge->sideband);
	free(merge->inputs);
	free(merge);
}

/* Reads the next batch of the earliest input, which is empty. */
static int refill(input_heap *heap, struct pttrace_error *error)
{
	struct input *input = heap->items[0];
	int result = input->source->next(input->source, &input->rest, error);

	if (result < 0)
		return -1;
	if (result)
		input->time = input->rest.branches[0].time;
	else
		heap->items[0] = heap->items[--heap->count];
	sink(heap, 0);
	return 0;
}

/* How many branches are no later than @limit; at least one. */
static size_t count_until(const struct branch_batch *batch, uint64_t limit)
{
	size_t low = 1, high = 1;

	if (batch->branches[batch->count - 1].time <= limit)
		return batch->count;
	/* Threads that run side by side give short answers, so start small. */
	while (high < batch->count && batch->branches[high].time <= limit) {
		low = high + 1;
		high *= 2;
	}
	for (high = high < batch->count ? high : batch->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (batch->branches[middle].time <= limit)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void take(struct merge *merge, input_heap *heap, struct branch_batch *batch)
{
	struct input *input = heap->items[0];
	bool is_sideband = heap == &merge->sideband;
	/* At equal times, the main inputs go first. */
	uint64_t limit = is_sideband ? time_at(&merge->main, 0) - 1 : time_at(&merge->sideband, 0);

	if (is_sideband || merge->strict)
		limit = MIN(limit, MIN(time_at(heap, 1), time_at(heap, 2)));
	*batch = input->rest;
	batch->count = count_until(batch, limit);
	batch_drop(&input->rest, batch->count);
	input->time = batch->branches[batch->count - !input->rest.count].time;
	sink(heap, 0);
}

/* A main input is refilled only when its time has come, since its batch may be large. */
static int read_batch(struct merge *merge, struct branch_batch *batch)
{
	for (;;) {
		bool sideband_is_empty =
			merge->sideband.count && !merge->sideband.items[0]->rest.count;
		input_heap *heap =
			sideband_is_empty || !merge->main.count ||
					time_at(&merge->sideband, 0) < time_at(&merge->main, 0)
				? &merge->sideband
				: &merge->main;

		if (!heap->count)
			return 0;
		if (heap->items[0]->rest.count) {
			/* One batch past @until shows the reader that its time is over. */
			bool is_last = heap->items[0]->time > merge->until;

			take(merge, heap, batch);
			if (is_last)
				merge->main.count = merge->sideband.count = 0;
			return 1;
		}
		if (refill(heap, &merge->error))
			return -1;
	}
}

struct branch_batch *merge_current(struct merge *merge)
{
	return &merge->current.batch;
}

int merge_advance(struct merge *merge, struct pttrace_error *error)
{
	free(merge->current.memory);
	merge->current = (struct held_batch){ 0 };
	if (merge->window_first < merge->window.count) {
		merge->current = merge->window.items[merge->window_first++];
		merge->window_branches -= merge->current.batch.count;
		return 1;
	}
	if (merge->result > 0)
		merge->result = read_batch(merge, &merge->current.batch);
	if (merge->result < 0)
		*error = merge->error;
	return merge->result;
}

/* Copies a batch out of its source's buffer. */
static bool hold(struct held_batch *held)
{
	struct branch_batch *batch = &held->batch;
	size_t size = batch->count * sizeof(*batch->branches);
	size_t extra = batch->stack_pointers ? batch->count * sizeof(*batch->stack_pointers) : 0;

	if (held->memory || !size)
		return true;
	held->memory = malloc(size + extra);
	if (!held->memory)
		return false;
	batch->branches = memcpy(held->memory, batch->branches, size);
	if (extra)
		batch->stack_pointers =
			memcpy((char *)held->memory + size, batch->stack_pointers, extra);
	return true;
}

static int widen_window(struct merge *merge)
{
	size_t waiting = merge->window.count - merge->window_first;
	struct held_batch held = { 0 };
	int result;

	if (merge->window_first > waiting) {
		memmove(merge->window.items, merge->window.items + merge->window_first,
			waiting * sizeof(held));
		merge->window.count = waiting;
		merge->window_first = 0;
	}
	if (!hold(&merge->current) || !vec_reserve(&merge->window, merge->window.count + 1))
		return error_nomem(&merge->error);
	result = read_batch(merge, &held.batch);
	if (result <= 0)
		return result;
	if (!hold(&held))
		return error_nomem(&merge->error);
	merge->window.items[merge->window.count++] = held;
	merge->window_branches += held.batch.count;
	return 1;
}

bool merge_peek(struct merge *merge, size_t index, struct branch_batch *batch)
{
	while (merge->window_first + index >= merge->window.count) {
		if (merge->result <= 0 || index >= WINDOW_BATCHES ||
		    merge->window_branches >= WINDOW_BRANCHES)
			return false;
		merge->result = widen_window(merge);
	}
	*batch = merge->window.items[merge->window_first + index].batch;
	return true;
}
