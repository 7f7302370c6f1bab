/* --python: reports events to the native engine; see decoder/model/python.h. */
#pragma once

#include "decoder/log/writer.h"

/* Takes opens, closes and gaps, whose names are in the log @log_id, and ignores the rest. */
void stubs_report(uint32_t log_id, const struct log_branch *branch);
