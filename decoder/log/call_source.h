/* Reads the call logs of a recording. */
#pragma once

#include "decoder/model/source.h"

int call_add_sources(const struct source_context *context, struct pttrace_error *error);
