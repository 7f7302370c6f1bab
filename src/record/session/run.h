#pragma once

#include "src/record/engine.h"

/* recorder_run(), with one of @engines and any of @addons. Both lists end with NULL. */
int session_run(const struct engine *const *engines, const struct engine *const *addons,
		const struct record_options *options, struct record_result *result,
		struct pttrace_error *error);
