/* Puts the batches of all sources into one order, in which each thread's branches follow each
 * other in time, and lets the stack builder look a bounded way ahead. */
#pragma once

#include "decoder/model/source.h"

struct merge;

/* Takes over the sources, also on failure. Branches after @until may be left out. Returns NULL if
 * memory ran out. */
struct merge *merge_new(source_list *sources, uint64_t until);
void merge_free(struct merge *merge);

/* Says where all places come from, which spares most traces a search for switches of stacks. */
void merge_set_places(struct merge *merge, const struct places *places);

/* The batch at hand. Its reader takes branches off its front. */
struct branch_batch *merge_current(struct merge *merge);

/* The batch at hand, as it was at first. No later batch has an earlier branch. */
struct merge_span {
	uint64_t start, end;
	uint64_t number;
	size_t count;
	bool is_alone; /* nor does any begin before its end */
};

const struct merge_span *merge_span(const struct merge *merge);

/* Whether merge_advance() has returned 0. */
bool merge_has_ended(const struct merge *merge);

/* Makes the next batch current. Returns 1, 0 at the end, or -1. */
int merge_advance(struct merge *merge, struct pttrace_error *error);

/* The batch that comes @index + 1 after the current one, which this may move in memory.
 * False at the end of the trace or of the window. */
bool merge_peek(struct merge *merge, size_t index, struct branch_batch *batch);

/* A place in the order of batches, to go back to. */
struct merge_checkpoint;

/* Prepares for checkpoints. False if a source cannot seek. @totals are those of the sources. */
bool merge_allow_seeking(struct merge *merge, struct source_totals *totals);

/* A checkpoint takes two steps, since the merge may have read ahead. The first returns NULL if
 * memory ran out. The second sets it to where the reader is, or returns false if the reader has
 * yet to catch up with the first. Free it with free(). */
struct merge_checkpoint *merge_begin_checkpoint(const struct merge *merge, size_t *size);
bool merge_end_checkpoint(const struct merge *merge, struct merge_checkpoint *checkpoint);

/* Returns 0 or -1. The same batches follow as did the first time. */
int merge_restore(struct merge *merge, const struct merge_checkpoint *checkpoint,
		  struct pttrace_error *error);
