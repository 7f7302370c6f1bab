/* A position is a count of the builder's events. A checkpoint holds the state of the merge, the
 * builder and the filter at one, and reading on from there gives the same events again. So a seek
 * goes to the checkpoint before its goal, and has pttrace_next() drop what comes first. */
#include "decoder/trace.h"
#include "support/error.h"

#include <string.h>
#include <sys/param.h>

enum {
	/* Events, and bytes of trace for each: a few milliseconds of work. */
	FIRST_INTERVAL = 256 << 10,
	BYTES_PER_EVENT = 8,
	/* Past this, every other checkpoint is dropped and the interval doubles. */
	CHECKPOINT_BYTES_MAX = 32 << 20,
	/* What malloc() and small structs add to each. */
	CHECKPOINT_OVERHEAD = 512
};

struct checkpoint {
	uint64_t position;
	uint64_t time; /* no earlier event is later */
	size_t size;
	struct merge_checkpoint *merge;
	struct builder_checkpoint *builder;
	struct filter_checkpoint *filter;
	thread_callers callers;
};

/* False if memory ran out. */
static bool copy_callers(thread_callers *copy, const thread_callers *callers, size_t *size)
{
	callers_free(copy);
	if (!vec_extend(copy, callers->count))
		return false;
	*size += copy->capacity * sizeof(*copy->items);
	for (size_t i = 0; i < callers->count; i++) {
		const caller_list *list = &callers->items[i].frames;
		size_t bytes = list->count * sizeof(*list->items);
		struct pttrace_event *items = bytes ? malloc(bytes) : NULL;

		if (bytes && !items)
			return false;
		if (bytes)
			copy->items[i].frames = (caller_list){ memcpy(items, list->items, bytes),
							       list->count, list->count };
		*size += bytes;
	}
	return true;
}

static void checkpoint_free(struct checkpoint *checkpoint)
{
	free(checkpoint->merge);
	builder_checkpoint_free(checkpoint->builder);
	filter_checkpoint_free(checkpoint->filter);
	callers_free(&checkpoint->callers);
	free(checkpoint);
}

void checkpoints_free(struct checkpoints *checkpoints)
{
	for (size_t i = 0; i < checkpoints->all.count; i++)
		checkpoint_free(checkpoints->all.items[i]);
	vec_free(&checkpoints->all);
	free(checkpoints->begun);
}

static void thin_out(struct checkpoints *checkpoints)
{
	size_t count = 0;

	for (size_t i = 0; i < checkpoints->all.count; i++) {
		struct checkpoint *checkpoint = checkpoints->all.items[i];

		if (i % 2) {
			checkpoints->size -= checkpoint->size;
			checkpoint_free(checkpoint);
		} else {
			checkpoints->all.items[count++] = checkpoint;
		}
	}
	checkpoints->all.count = count;
	checkpoints->interval += MIN(checkpoints->interval, UINT32_MAX);
}

/* Completes the checkpoint that the merge has begun. Returns its size. */
static size_t keep_checkpoint(struct pttrace *trace)
{
	struct checkpoints *checkpoints = &trace->pass.checkpoints;
	struct checkpoint *checkpoint = malloc(sizeof(*checkpoint));
	size_t size = checkpoints->begun_size + CHECKPOINT_OVERHEAD;

	if (!checkpoint)
		return 0;
	*checkpoint =
		(struct checkpoint){ trace->pass.position, builder_totals(trace->builder)->end_time,
				     .merge = checkpoints->begun };
	checkpoints->begun = NULL;
	checkpoint->builder = builder_save(trace->builder, &size);
	checkpoint->filter = filter_save(trace->pass.filter, &size);
	if (checkpoint->builder && checkpoint->filter &&
	    copy_callers(&checkpoint->callers, &trace->pass.callers, &size) &&
	    vec_push(&checkpoints->all, checkpoint))
		checkpoints->size += checkpoint->size = size;
	else
		checkpoint_free(checkpoint);
	while (checkpoints->size > CHECKPOINT_BYTES_MAX && checkpoints->all.count > 1)
		thin_out(checkpoints);
	return size;
}

void checkpoint_if_due(struct pttrace *trace)
{
	struct pass *pass = &trace->pass;
	struct checkpoints *checkpoints = &pass->checkpoints;
	uint64_t interval;

	if (pass->position < checkpoints->next_position &&
	    pass->totals.bytes_read < checkpoints->next_bytes)
		return;
	if (checkpoints->all.count &&
	    pass->position <= checkpoints->all.items[checkpoints->all.count - 1]->position)
		return;
	if (!checkpoints->begun)
		checkpoints->begun = merge_begin_checkpoint(pass->merge, &checkpoints->begun_size);
	if (!checkpoints->begun || !merge_end_checkpoint(pass->merge, checkpoints->begun))
		return;
	checkpoints->interval = MAX(checkpoints->interval, FIRST_INTERVAL);
	/* Large ones are spread out, so that copying stays a small part of the work. */
	interval = keep_checkpoint(trace);
	interval = MAX(interval, checkpoints->interval);
	checkpoints->next_position = pass->position + interval;
	checkpoints->next_bytes = pass->totals.bytes_read + interval * BYTES_PER_EVENT;
}

/* The last checkpoint at or before @position and before @time, or else the first; NULL if none. */
static const struct checkpoint *find_checkpoint(const struct checkpoints *checkpoints,
						uint64_t position, uint64_t time)
{
	size_t low = 0, high = checkpoints->all.count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		const struct checkpoint *checkpoint = checkpoints->all.items[middle];

		*(checkpoint->position <= position && checkpoint->time < time ? &low : &high) =
			middle;
	}
	return high && checkpoints->all.items[low]->position <= position
		       ? checkpoints->all.items[low]
		       : NULL;
}

static int go_back(struct pttrace *trace, const struct checkpoint *checkpoint,
		   struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;

	if (!checkpoint)
		return pass_start(trace, error);
	pass->sought_position = pass->sought_time = 0;
	free(pass->checkpoints.begun);
	pass->checkpoints.begun = NULL;
	pass->rest.count = pass->prebuilt.count = 0;
	pass->position = checkpoint->position;
	pass->is_over = false;
	if (merge_restore(pass->merge, checkpoint->merge, error) ||
	    ((!builder_restore(trace->builder, checkpoint->builder) ||
	      !filter_restore(pass->filter, checkpoint->filter) ||
	      !copy_callers(&pass->callers, &checkpoint->callers, &(size_t){ 0 })) &&
	     error_nomem(error))) {
		pass_end(trace);
		return -1;
	}
	return 0;
}

uint64_t pttrace_tell(struct pttrace *trace)
{
	return MAX(trace->pass.position, trace->pass.sought_position);
}

int pttrace_seek(struct pttrace *trace, uint64_t position, struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;
	const struct checkpoint *checkpoint =
		find_checkpoint(&pass->checkpoints, position, UINT64_MAX);

	if (go_back(trace, checkpoint, error))
		return -1;
	pass->sought_position = position;
	return 0;
}

int pttrace_rewind(struct pttrace *trace, struct pttrace_error *error)
{
	return pttrace_seek(trace, 0, error);
}

int pttrace_seek_time(struct pttrace *trace, uint64_t time, struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;

	if (go_back(trace, find_checkpoint(&pass->checkpoints, UINT64_MAX, time), error))
		return -1;
	pass->sought_time = time;
	return 0;
}
