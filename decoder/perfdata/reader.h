/* Reads perf.data, in its file and pipe forms. */
#pragma once

#include "decoder/model/recording.h"

bool perfdata_recognize(const void *start, size_t size);

/* Fills in @recording from its file. Returns 0 or -1. */
int perfdata_read(struct recording *recording, struct pttrace_error *error);
