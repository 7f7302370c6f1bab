/* The engines and add-ons that this build has. */
#pragma once

#include "src/record/engine.h"

/* Both end with NULL. */
extern const struct engine *const record_engines[];
extern const struct engine *const record_addons[];

/* Whether `--engine auto` tries it. It does so in the order of the list. */
bool engine_is_automatic(const struct engine *engine);

/* Runs the engine's probe, if it has one. */
int engine_probe(const struct engine *engine, struct pttrace_error *error);

/* How much of a probe's message is the cause; the remedy follows after "; ". */
int engine_cause_length(const char *message);
