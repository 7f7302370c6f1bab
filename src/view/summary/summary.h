/* One screen about a recording. */
#pragma once

#include "src/view/analysis.h"

/* Prints at most @rows lines of @columns characters; 0 means the default. The
 * analysis must be linked. */
void summary_print(const struct analysis *analysis, size_t rows, size_t columns,
		   bool with_commands);
