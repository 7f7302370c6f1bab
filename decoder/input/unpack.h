/* Archives, and recordings that were compressed whole. */
#pragma once

#include "decoder/model/recording.h"

/* Whether a file that begins with these bytes may be one. */
bool is_packed(const uint8_t *start, size_t size);

/* If the recording's file is one of these, replaces it with the recording inside, and gives an
 * archive's other files to the symbolizer. Returns 0 or -1.
 * Every member goes into a file without a name, so the names inside can do no harm. */
int unpack(struct recording *recording, struct pttrace_error *error);
