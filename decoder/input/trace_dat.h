/* trace-cmd's trace.dat. */
#pragma once

#include "decoder/model/recording.h"

bool is_trace_dat(const void *start, size_t size);

/* Replaces the recording's file with its events as text, in the form of `trace-cmd report -R`.
 * Returns 0 or -1. */
int trace_dat_to_text(struct recording *recording, struct pttrace_error *error);
