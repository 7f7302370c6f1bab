/* An open trace, and the files that implement the public API on it:
 *   trace.c   opens it, and says what is known about it
 *   pass.c    joins the sources, the stack builder and the filter, and reads events
 *   horizon.c says when events may go, for options.time_ordered
 *   seek.c    keeps checkpoints, and goes back to them
 *   parts.c   hands events to readers on the workers */
#pragma once

#include "decoder/callers.h"
#include "decoder/details.h"
#include "decoder/filter/filter.h"
#include "decoder/order.h"
#include "decoder/stack/builder.h"
#include "symbolize/elf/build_id.h"

struct checkpoints {
	bool are_kept;
	VEC(struct checkpoint *) all; /* by position */
	struct merge_checkpoint *begun;
	size_t begun_size, size;
	uint64_t interval, next_position, next_bytes;
};

/* See horizon.c. */
struct held_events {
	uint64_t batch_number;
	uint64_t progress, checked_at, stalled_at;
	uint64_t first, stall_time; /* the earliest held event, and the time, at @stalled_at */
};

/* What one pass over the recording needs. */
struct pass {
	struct source_totals totals;
	struct merge *merge;
	struct filter *filter;
	bool is_over, is_filtered;
	bool has_skipped; /* events have gone past the filter */

	/* What is left of the builder's last batch. */
	struct pttrace_batch rest;
	struct prebuilt_batch prebuilt;

	struct order order;
	struct held_events held;
	bool must_wait;                /* those have to go through the order */
	struct pttrace_batch filtered; /* what is left of those that did not, after a seek */

	/* How many events have gone to the filter or, with options.time_ordered, have come out. */
	uint64_t position;
	struct checkpoints checkpoints;
	uint64_t sought_position, sought_time;
	thread_callers callers; /* where checkpoints, a seek or parts need them */
	caller_list scratch;
};

struct pttrace {
	struct pttrace_options options;
	struct recording *recording;
	struct places *places;
	struct pool *pool;
	struct jobs *jobs;
	struct prebuilder *prebuilder;
	struct pt_reader *pt;
	struct builder *builder;
	struct pass pass;
	atomic_bool is_canceled;

	struct details_cache details;
	struct pttrace_info info;
	VEC(struct pttrace_missing) missing;
	VEC(struct build_id_text) missing_ids;
	VEC(const char *) warnings;
	VEC(struct pttrace_crash) crashes;
};

/* pass.c. Those that can fail return 0 or -1, unless they say otherwise. */
int pass_start(struct pttrace *trace, struct pttrace_error *error);
void pass_end(struct pttrace *trace);
/* Makes sure that the pass has some events left, in @rest, @prebuilt or @order. Returns 1, 0 at the
 * end, or -1. */
int pass_fill(struct pttrace *trace, struct pttrace_error *error);
/* Takes some of those, and gives what the filter lets through, which may be none. */
int pass_filter(struct pttrace *trace, struct pttrace_batch *batch, struct pttrace_error *error);
/* Whether what comes next is a whole row of prebuilt events, that need not wait their turn. */
bool pass_is_at_prebuilt(const struct pass *pass);
/* Moves past the prebuilt events that are left. */
void pass_drop_prebuilt(struct pass *pass);

/* horizon.c */
/* Call after each batch of the builder, with its result. False if memory ran out. */
bool horizon_move(struct pttrace *trace, int result);

/* seek.c */
/* Call between two batches of the builder. If memory runs out, it keeps none. */
void checkpoint_if_due(struct pttrace *trace);
void checkpoints_free(struct checkpoints *checkpoints);
