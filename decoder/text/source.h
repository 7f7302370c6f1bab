/* Saved ftrace text: the output of the function graph tracer, and captures of atrace markers. */
#pragma once

#include "decoder/model/source.h"

/* Returns 1 if the recording's file is such text, and fills in what the text says of itself; 0 if
 * it is not; or -1. Needs the path, the descriptor and the arena. */
int text_trace_open(struct recording *recording, struct pttrace_error *error);

int text_trace_add_sources(const struct source_context *context, struct pttrace_error *error);
