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

	/* Optional, for views that add up. After each part, @export writes what is new in a
	 * worker's state to its view, in place of text. @import gets those bytes in the order of
	 * the parts, so that rows are made in the order of one pass. At the end, @merge adds what
	 * is left. */
	void (*export)(void *state);
	void (*import)(void *into, void *state, const void *bytes, size_t size);
	void (*merge)(void *into, void *state);
};

/* Adds the whole trace to @state, which is open on @view. */
void view_read(struct view *view, const struct parallel_view *type, void *state);
