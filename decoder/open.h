/* Opens any input as a recording. */
#pragma once

#include "decoder/model/recording.h"

/* @options is not NULL. Returns NULL and fills @error on failure. */
struct recording *recording_open(const char *path, const struct pttrace_options *options,
				 struct pttrace_error *error);
