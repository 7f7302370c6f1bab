/* The merged tree turned round: under each chosen function are its callers. */
#pragma once

#include "src/view/paths.h"

/* Without a bound, the callers of deep recursion would grow with the square of its depth. */
#define CALLER_LEVELS 32

/* Opens @callers, and fills and finishes it from @paths, which are linked. @levels of 0 is
 * CALLER_LEVELS. */
void callers_open(struct paths *callers, const struct paths *paths, uint32_t levels,
		  bool (*is_chosen)(void *context, const struct symbol *symbol), void *context);
