/* The recording's forks, execs, exits and context switches, as a source. */
#pragma once

#include "decoder/model/source.h"

/* Returns 0 or -1. */
int task_add_source(const struct source_context *context, struct pttrace_error *error);
