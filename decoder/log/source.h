/* Reads the event logs of a recording. */
#pragma once

#include "decoder/model/source.h"

/* Adds a source for each log. They share a cache, so one thread at a time may use them.
 * Returns 0 or -1. */
int log_add_sources(const struct source_context *context, struct pttrace_error *error);
