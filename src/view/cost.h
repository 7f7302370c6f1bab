/* Whether times still mean something once the tracer's cost is taken off them. */
#pragma once

#include "src/view/view.h"

/* A warning if the cost dwarfs @work, which is all the time that is left, less waiting; or NULL. */
const char *cost_warning(struct view *view, uint64_t work);
