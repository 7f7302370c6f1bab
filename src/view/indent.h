/* Indentation that stays on the screen at any depth: when it grows too wide it moves left, and a
 * header line says which depth the margin now stands for. */
#pragma once

#include "src/view/view.h"

#define LEVELS_MAX 100

/* Call between lines. @tid is for the header line; it is left out if negative. */
void move_margin(struct view *view, uint32_t *margin, uint32_t depth, int32_t tid);

/* Call before a line. Returns the levels by which to indent it. */
static inline uint32_t levels_for(struct view *view, uint32_t *margin, uint32_t depth, int32_t tid)
{
	if (depth - *margin > LEVELS_MAX)
		move_margin(view, margin, depth, tid);
	return depth - *margin;
}

static inline char *put_indent(char *at, uint32_t levels)
{
	memset(at, ' ', 64);
	if (levels > 32)
		memset(at + 64, ' ', 2 * LEVELS_MAX - 64 + 8);
	return at + 2 * (size_t)levels;
}
