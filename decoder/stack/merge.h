/* Puts the batches of all sources into one order, in which each thread's branches follow each
 * other in time, and lets the stack builder look a bounded way ahead. */
#pragma once

#include "decoder/model/source.h"

struct merge;

/* Takes over the sources, also on failure. With @strict, different threads are in time order too.
 * Branches after @until may be left out. Returns NULL if memory ran out. */
struct merge *merge_new(source_list *sources, bool strict, uint64_t until);
void merge_free(struct merge *merge);

/* The batch at hand. Its reader takes branches off its front. */
struct branch_batch *merge_current(struct merge *merge);

/* Makes the next batch current. Returns 1, 0 at the end, or -1. */
int merge_advance(struct merge *merge, struct pttrace_error *error);

/* The batch that comes @index + 1 after the current one, which this may move in memory.
 * False at the end of the trace or of the window. */
bool merge_peek(struct merge *merge, size_t index, struct branch_batch *batch);

static inline void batch_drop(struct branch_batch *batch, size_t count)
{
	batch->branches += count;
	batch->count -= count;
	if (batch->stack_pointers)
		batch->stack_pointers += count;
}
