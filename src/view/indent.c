#include "src/view/indent.h"

#include "src/view/text.h"

void move_margin(struct view *view, uint32_t *margin, uint32_t depth, int32_t tid)
{
	const uint32_t step = LEVELS_MAX / 2;
	char *at = PUT(paint(view, view->at, DIM), "# the margin");

	/* Leave room on both sides, so that calls at the edge do not move it to and fro. */
	*margin = depth < LEVELS_MAX ? 0 : (depth - step / 2) / step * step;
	if (tid >= 0)
		at = put_number(PUT(at, " of thread "), tid);
	at = put_number(PUT(at, " is now at depth "), *margin);
	view_commit(view, PUT(paint(view, at, PLAIN), "\n"));
}
