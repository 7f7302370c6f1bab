/* A sink that keeps a view's text in memory. */
#pragma once

#include "src/view/view.h"

struct capture {
	struct view_sink sink;
	VEC(char) text;
};

void capture_init(struct capture *capture);

/* What @view has committed to it since the last call. That lasts until the view flushes again. */
const char *capture_take(struct capture *capture, struct view *view);
