/* The stack builder: turns each thread's branches into enter, leave, gap and marker events. */
#pragma once

#include "decoder/model/recording.h"
#include "decoder/stack/merge.h"

/* A deeper stack is cut off with a gap. */
#define DEPTH_MAX (1 << 20)

struct builder_totals {
	uint64_t threads, gaps, gap_time, end_time;
};

struct builder;

/* Returns NULL if memory ran out. */
struct builder *builder_new(const struct recording *recording, struct places *places,
			    struct merge *merge);
void builder_free(struct builder *builder);

/* The events stay the same, which is what tests check with this. */
void builder_disable_fast_path(struct builder *builder);

/* As pttrace_next(). */
int builder_next(struct builder *builder, struct pttrace_batch *batch, struct pttrace_error *error);

const struct builder_totals *builder_totals(const struct builder *builder);
