/* The recording's forks, execs, exits and context switches, as a source. */
#pragma once

#include "decoder/model/source.h"

/* The reason of a gap that any recording may have where it begins, pauses or ends. */
#define TOGGLE_GAP "changed CPU as tracing began or ended"

/* Returns 0 or -1. */
int task_add_source(const struct source_context *context, struct pttrace_error *error);
