/* The engines and add-ons that this build has. */
#pragma once

#include "src/record/engine.h"

#define ENGINES_MAX 8

/* Both end with NULL. `--engine auto` tries the native engines in this order. */
extern const struct engine *const record_engines[ENGINES_MAX + 1];
extern const struct engine *const record_addons[];
