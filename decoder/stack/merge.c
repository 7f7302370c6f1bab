#include "decoder/stack/merge.h"

#include "decoder/model/job.h"
#include "support/error.h"

#include <string.h>
#include <sys/param.h>

enum {
	WINDOW_BRANCHES = 512 << 10,
	WINDOW_BATCHES = 16 << 10,
	/* A smaller batch in the window is copied, so that it does not keep a whole job alive. */
	HELD_IN_JOB_MIN = 2048,
	PARKED_BRANCHES_MAX = 8192,
	PARKED_SLEEP_MIN = 1000000, /* nanoseconds */
	/* Seeking to a time needs a checkpoint at which no thread is past it. So where checkpoints
	 * are kept, no source gets further ahead of the others than this many nanoseconds. */
	SEEKABLE_LEAD_MAX = 1000000
};

/* A source, and what is left of its last batch. */
struct input {
	uint64_t time; /* of the first branch of @rest; a lower bound if that is empty */
	size_t order;
	struct source *source;
	struct branch_batch rest;
	void *parked; /* holds @rest, if the source no longer does */

	/* After a seek: the batches to read again, and how much was left of the last of them. */
	uint64_t replay;
	size_t replay_left;
};

/* The earliest input is first. */
typedef VEC(struct input *) input_heap;

struct held_batch {
	struct branch_batch batch;
	struct merge_span span;
	void *memory;
	struct job *job;
};

struct saved_input {
	struct restart_point restart;
	uint64_t time;
	size_t index, left;
};

struct merge_checkpoint {
	struct source_totals totals;
	uint64_t read, taken; /* batches, at its beginning and at its end */
	size_t left;          /* of the last one taken */
	size_t input_count;
	struct saved_input inputs[]; /* those that had not ended */
};

struct merge {
	struct input *inputs;
	size_t input_count;
	input_heap main, sideband; /* sideband inputs are those whose source interleaves */
	uint64_t lead_max;         /* how far an input may get ahead of the others */
	uint64_t until;
	const struct places *places;
	struct source_totals *totals;
	uint64_t read, taken; /* batches, from the sources and by the reader */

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

static input_heap *heap_of(struct merge *merge, const struct input *input)
{
	return input->source->interleaves ? &merge->sideband : &merge->main;
}

static void order_heaps(struct merge *merge)
{
	for (size_t i = merge->main.count; i--;)
		sink(&merge->main, i);
	for (size_t i = merge->sideband.count; i--;)
		sink(&merge->sideband, i);
}

static bool add_inputs(struct merge *merge, const source_list *sources)
{
	for (size_t i = 0; i < sources->count; i++) {
		struct source *source = sources->items[i];

		merge->inputs[merge->input_count++] =
			(struct input){ source->first_time, i, source };
	}
	for (size_t i = 0; i < merge->input_count; i++) {
		input_heap *heap = heap_of(merge, &merge->inputs[i]);

		if (!vec_push(heap, &merge->inputs[i]))
			return false;
	}
	order_heaps(merge);
	return true;
}

struct merge *merge_new(source_list *sources, uint64_t until)
{
	struct merge *merge = calloc(1, sizeof(*merge));
	bool made = false;

	if (merge) {
		*merge = (struct merge){ .lead_max = UINT64_MAX, .until = until, .result = 1 };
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

static void release(struct held_batch *held)
{
	if (held->memory)
		free(held->memory);
	else if (held->job)
		job_release(held->job);
	*held = (struct held_batch){ 0 };
}

static void clear_window(struct merge *merge)
{
	for (size_t i = merge->window_first; i < merge->window.count; i++)
		release(&merge->window.items[i]);
	release(&merge->current);
	merge->window.count = merge->window_first = merge->window_branches = 0;
}

void merge_free(struct merge *merge)
{
	if (!merge)
		return;
	clear_window(merge);
	for (size_t i = 0; i < merge->input_count; i++) {
		merge->inputs[i].source->free(merge->inputs[i].source);
		free(merge->inputs[i].parked);
	}
	vec_free(&merge->window);
	vec_free(&merge->main);
	vec_free(&merge->sideband);
	free(merge->inputs);
	free(merge);
}

/* Points @batch at a copy, which is returned. NULL if memory ran out. */
static void *copy_batch(struct branch_batch *batch)
{
	size_t size = batch->count * sizeof(*batch->branches);
	size_t extra = batch->stack_pointers ? batch->count * sizeof(*batch->stack_pointers) : 0;
	char *memory = malloc(size + extra);

	if (!memory)
		return NULL;
	batch->branches = memcpy(memory, batch->branches, size);
	if (extra)
		batch->stack_pointers = memcpy(memory + size, batch->stack_pointers, extra);
	batch->job = NULL;
	batch->prebuilt = NULL;
	return memory;
}

/* Makes a batch outlast its source's next one. */
static bool hold(struct held_batch *held)
{
	if (held->memory || held->job || !held->batch.count)
		return true;
	if (held->batch.job && held->batch.count >= HELD_IN_JOB_MIN)
		job_hold(held->job = held->batch.job);
	else
		held->memory = copy_batch(&held->batch);
	return held->memory || held->job;
}

/* Of thousands of threads, most are asleep, and should not each keep a job's large buffers. */
static bool should_park(const struct input *input, uint64_t now)
{
	return input->source->park && input->rest.job && input->rest.count &&
	       input->rest.count <= PARKED_BRANCHES_MAX && input->time - now > PARKED_SLEEP_MIN;
}

static void park(struct input *input)
{
	input->parked = copy_batch(&input->rest);
	if (input->parked)
		input->source->park(input->source);
}

static int read_source(struct merge *merge, struct input *input)
{
	int result = input->source->next(input->source, &input->rest, &merge->error);

	input->source->restart.batches++;
	free(input->parked);
	input->parked = NULL;
	return result;
}

static int changed(struct merge *merge)
{
	return error_set(&merge->error, PTTRACE_EFORMAT, "the recording changed while being read");
}

/* Brings an input from its source's restart point to where it was at the checkpoint. */
static int replay(struct merge *merge, struct input *input)
{
	struct source_totals totals = *merge->totals;
	int result = 1;

	for (; input->replay && result > 0; input->replay--)
		result = read_source(merge, input);
	*merge->totals = totals;
	if (result <= 0 || input->rest.count < input->replay_left)
		return result < 0 ? -1 : changed(merge);
	batch_drop(&input->rest, input->rest.count - input->replay_left);
	return 0;
}

/* Reads the next batch of the earliest input, which is empty. */
static int refill(struct merge *merge, input_heap *heap)
{
	struct input *input = heap->items[0];
	uint64_t now = input->time;
	int result;

	if (input->replay)
		return replay(merge, input);
	result = read_source(merge, input);
	if (result < 0)
		return -1;
	if (result)
		input->time = input->rest.branches[0].time;
	else
		heap->items[0] = heap->items[--heap->count];
	if (result && should_park(input, now))
		park(input);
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

/* How many branches come before the first switch of stacks that is later than @time. A coroutine
 * can change threads, so the builder must take the switches of all threads in order. */
static size_t count_to_switch(const struct branch_batch *batch, uint64_t time)
{
	struct branch_batch rest = *batch;

	batch_drop(&rest, count_until(batch, time));
	while (rest.count) {
		const struct branch *branch = rest.branches;
		bool is_prebuilt = rest.prebuilt && rest.prebuilt->branches == branch;

		if (branch->kind <= BRANCH_JUMP_IMPORT && branch->to &&
		    branch->to->flags & PLACE_SWITCHES)
			break;
		batch_drop(&rest,
			   is_prebuilt ? MIN(MAX(rest.prebuilt->branch_count, 1), rest.count) : 1);
	}
	return batch->count - rest.count;
}

static void take(struct merge *merge, input_heap *heap, struct held_batch *held)
{
	struct branch_batch *batch = &held->batch;
	struct input *input = heap->items[0];
	bool is_sideband = heap == &merge->sideband;
	/* At equal times, the main inputs go first. */
	uint64_t limit = is_sideband ? time_at(&merge->main, 0) - 1 : time_at(&merge->sideband, 0);
	uint64_t next = MIN(time_at(heap, 1), time_at(heap, 2)), furthest;

	if (!__builtin_add_overflow(next, is_sideband ? 0 : merge->lead_max, &furthest))
		limit = MIN(limit, furthest);
	merge->read++;
	*batch = input->rest;
	batch->count = count_until(batch, limit);
	if (next < limit && (!merge->places || places_have_switch(merge->places)))
		batch->count = count_to_switch(batch, next);
	batch_drop(&input->rest, batch->count);
	input->time = batch->branches[batch->count - !input->rest.count].time;
	sink(heap, 0);
	held->span =
		(struct merge_span){ batch->branches->time, batch->branches[batch->count - 1].time,
				     merge->read, batch->count };
	if (should_park(input, held->span.end) && hold(held))
		park(input);
	held->span.is_alone =
		held->span.end <= MIN(time_at(&merge->main, 0), time_at(&merge->sideband, 0));
}

/* A main input is refilled only when its time has come, since its batch may be large. */
static int read_batch(struct merge *merge, struct held_batch *held)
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

			take(merge, heap, held);
			if (is_last)
				merge->main.count = merge->sideband.count = 0;
			return 1;
		}
		if (refill(merge, heap))
			return -1;
	}
}

void merge_set_places(struct merge *merge, const struct places *places)
{
	merge->places = places;
}

struct branch_batch *merge_current(struct merge *merge)
{
	return &merge->current.batch;
}

const struct merge_span *merge_span(const struct merge *merge)
{
	return &merge->current.span;
}

bool merge_has_ended(const struct merge *merge)
{
	return merge->taken > merge->read;
}

int merge_advance(struct merge *merge, struct pttrace_error *error)
{
	release(&merge->current);
	merge->taken++;
	if (merge->window_first < merge->window.count) {
		merge->current = merge->window.items[merge->window_first++];
		merge->window_branches -= merge->current.batch.count;
		return 1;
	}
	if (merge->result > 0)
		merge->result = read_batch(merge, &merge->current);
	if (merge->result < 0)
		*error = merge->error;
	return merge->result;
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
	result = read_batch(merge, &held);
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

bool merge_allow_seeking(struct merge *merge, struct source_totals *totals)
{
	for (size_t i = 0; i < merge->input_count; i++)
		if (!merge->inputs[i].source->seek)
			return false;
	merge->totals = totals;
	merge->lead_max = SEEKABLE_LEAD_MAX;
	return true;
}

static void save_heap(struct merge_checkpoint *checkpoint, const input_heap *heap)
{
	for (size_t i = 0; i < heap->count; i++) {
		const struct input *input = heap->items[i];
		struct saved_input *saved = &checkpoint->inputs[checkpoint->input_count++];

		*saved = (struct saved_input){ input->source->restart, input->time, input->order,
					       input->replay ? input->replay_left
							     : input->rest.count };
		saved->restart.batches += input->replay;
	}
}

struct merge_checkpoint *merge_begin_checkpoint(const struct merge *merge, size_t *size)
{
	struct merge_checkpoint *checkpoint;

	*size = sizeof(*checkpoint) +
		(merge->main.count + merge->sideband.count) * sizeof(struct saved_input);
	checkpoint = malloc(*size);
	if (!checkpoint)
		return NULL;
	*checkpoint = (struct merge_checkpoint){ *merge->totals, merge->read };
	save_heap(checkpoint, &merge->main);
	save_heap(checkpoint, &merge->sideband);
	return checkpoint;
}

bool merge_end_checkpoint(const struct merge *merge, struct merge_checkpoint *checkpoint)
{
	checkpoint->taken = merge->taken;
	checkpoint->left = merge->current.batch.count;
	return merge->result >= 0 && merge->taken >= checkpoint->read + !!checkpoint->left;
}

int merge_restore(struct merge *merge, const struct merge_checkpoint *checkpoint,
		  struct pttrace_error *error)
{
	struct branch_batch *current = &merge->current.batch;
	int result = 1;

	clear_window(merge);
	merge->main.count = merge->sideband.count = 0;
	/* Each source drops what it has read ahead, whether or not it is needed again. */
	for (size_t i = 0; i < merge->input_count; i++)
		merge->inputs[i].source->seek(merge->inputs[i].source);
	for (size_t i = 0; i < checkpoint->input_count; i++) {
		const struct saved_input *saved = &checkpoint->inputs[i];
		struct input *input = &merge->inputs[saved->index];
		input_heap *heap = heap_of(merge, input);

		*input = (struct input){ saved->time,
					 saved->index,
					 input->source,
					 .parked = input->parked,
					 .replay = saved->restart.batches,
					 .replay_left = saved->left };
		input->source->restart = saved->restart;
		input->source->restart.batches = 0;
		input->source->seek(input->source);
		heap->items[heap->count++] = input;
	}
	order_heaps(merge);
	*merge->totals = checkpoint->totals;
	merge->read = merge->taken = checkpoint->read;
	merge->result = 1;
	while (merge->taken < checkpoint->taken && result > 0)
		result = merge_advance(merge, error);
	if (result > 0 && current->count >= checkpoint->left) {
		if (current->count)
			batch_drop(current, current->count - checkpoint->left);
		return 0;
	}
	if (result >= 0)
		merge->result = changed(merge);
	*error = merge->error;
	return -1;
}
