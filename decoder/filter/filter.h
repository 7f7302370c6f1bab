/* The one stage between the stack builder and the views: scope, inlined frames and filters. */
#pragma once

#include "decoder/model/recording.h"

struct filter;

/* Checks the options, which must outlive the filter. Returns NULL and fills @error on failure. */
struct filter *filter_new(const struct recording *recording, const struct pttrace_options *options,
			  uint64_t start_time, struct pttrace_error *error);
void filter_free(struct filter *filter);

/* False if no event of this thread can pass, so that its trace need not be decoded. */
bool filter_wants_thread(const struct filter *filter, int32_t pid, int32_t tid);

/* Replaces the events of @batch with those that pass, which may be none, and may include some held
 * back from earlier batches. They last until the next call. Returns 0 or -1. */
int filter_apply(struct filter *filter, struct pttrace_batch *batch, struct pttrace_error *error);

/* Some stages give a thread's events only once they see later ones of that thread. */
bool filter_holds_events(const struct filter *filter);
/* The time of the earliest such event; UINT64_MAX if there is none. */
uint64_t filter_first_held(const struct filter *filter);
/* The thread of @batch has had all its events until @now. Fills @batch with some that this frees,
 * or with none if there are no more. False if memory ran out. */
bool filter_catch_up(struct filter *filter, uint64_t now, struct pttrace_batch *batch);

/* After the last batch: a message for each filter that matched nothing, then NULL. */
const char *filter_complaint(struct filter *filter, size_t index);

/* The state of all threads, between two batches. */
struct filter_checkpoint;

/* Adds the bytes that it takes to @size. Returns NULL if memory ran out. */
struct filter_checkpoint *filter_save(const struct filter *filter, size_t *size);
/* False if memory ran out. */
bool filter_restore(struct filter *filter, const struct filter_checkpoint *checkpoint);
void filter_checkpoint_free(struct filter_checkpoint *checkpoint);

enum {
	FILTER_STAGES = 6
};

/* All that a filter needs to know of a thread to judge whole calls that it makes next. */
struct filter_position {
	struct stage_position {
		uint32_t depth;
		uint8_t verdict;
	} stages[FILTER_STAGES];
	bool drops_all;
};

/* False if this filter has to see the calls itself, which lie between @start and @end. If not,
 * another with the same options can take them, after filter_start_at(). */
bool filter_position(struct filter *filter, const struct pttrace_thread *thread, uint64_t start,
		     uint64_t end, struct filter_position *position);
/* False if memory ran out. */
bool filter_start_at(struct filter *filter, const struct pttrace_thread *thread,
		     const struct filter_position *position);
/* Learns what @other has seen, for the complaints. */
void filter_absorb(struct filter *filter, const struct filter *other);
