/* Runs a view on all workers. Each has a struct view and a state of its own. Their text is put in
 * order, and what they have added up is merged, so that the result is that of one plain pass. */
#pragma once

#include "src/view/view.h"

struct parallel_view {
	size_t size;             /* of a state */
	uint32_t handover_depth; /* as in struct pttrace_reader */

	void (*open)(void *state, struct view *view);
	void (*add)(void *state, const struct pttrace_batch *batch);
	/* Optional. Goes on with a thread that another worker had. @previous was its last event. */
	void (*take_over)(void *state, const struct pttrace_batch *callers,
			  const struct pttrace_event *previous);
	void (*close)(void *state);

	/* Optional, for views that add up: how many rows a state has. At the end, @merge gets each
	 * worker's rows a few at a time, in the order in which one pass would have made them. */
	size_t (*count)(const void *state);
	void (*merge)(void *into, void *state, size_t from, size_t to);
};

/* Adds the whole trace to @state, which is open on @view. */
void view_read(struct view *view, const struct parallel_view *type, void *state);
