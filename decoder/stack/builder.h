/* The stack builder: turns each thread's branches into enter, leave, gap and marker events. */
#pragma once

#include "decoder/model/recording.h"
#include "decoder/stack/merge.h"

/* A deeper stack is cut off with a gap. */
#define DEPTH_MAX (1 << 20)

struct builder_totals {
	uint64_t threads, gaps, gap_time, end_time;
	size_t threads_in_stubs; /* see builder_first_held() */
};

struct builder;

/* Returns NULL if memory ran out. */
struct builder *builder_new(const struct recording *recording, struct places *places,
			    struct merge *merge);
void builder_free(struct builder *builder);

/* Starts afresh on another merge of the same sources. Threads keep their descriptions. */
void builder_restart(struct builder *builder, struct merge *merge);

/* The events stay the same, which is what tests check with this. */
void builder_disable_fast_path(struct builder *builder);

/* As pttrace_next(), but see builder_prebuilt(). */
int builder_next(struct builder *builder, struct pttrace_batch *batch, struct pttrace_error *error);

/* Events that lie in a job, as a worker built them. */
struct prebuilt_batch {
	struct job *job; /* NULL for any other batch */
	struct pttrace_event *events;
	size_t count;
	uint32_t depth_shift; /* still to be added to each */
	uint64_t start_time, end_time;
	bool is_whole; /* no events have been taken off it */
};

/* Describes the batch that builder_next() gave last. */
const struct prebuilt_batch *builder_prebuilt(const struct builder *builder);

/* Takes the first few events off @prebuilt, and finishes them. */
void prebuilt_take(struct prebuilt_batch *prebuilt, struct pttrace_batch *batch);

/* A call through a PLT stub has its enter event only once the callee is known, which lazy binding
 * delays. This is the earliest time that such an event can have; UINT64_MAX if none is to come. */
uint64_t builder_first_held(const struct builder *builder);
/* Lets those calls begin no earlier than @now, which the merge has passed. */
void builder_catch_up(struct builder *builder, uint64_t now);

/* The stacks of all threads, at a point between two batches. */
struct builder_checkpoint;

/* Returns NULL if memory ran out, or the trace is at its end. Adds the bytes that it takes to
 * @size. */
struct builder_checkpoint *builder_save(const struct builder *builder, size_t *size);
/* False if memory ran out. */
bool builder_restore(struct builder *builder, const struct builder_checkpoint *checkpoint);
void builder_checkpoint_free(struct builder_checkpoint *checkpoint);

/* @index is less than the totals' threads. */
const struct pttrace_thread *builder_thread(const struct builder *builder, size_t index);

const struct builder_totals *builder_totals(const struct builder *builder);
