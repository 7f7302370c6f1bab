/* What the tests of -A and -R share. */
#pragma once

#include "tests/lib/harness.h"

#define SOURCES FIXTURES "/values"

/* The engines that record values and can run here; NULL after the last. */
const char *engine_at(size_t index);

#define for_each_engine(engine) for (size_t index = 0; ((engine) = engine_at(index)); index++)

/* Probes see neither vector registers nor errno, nor the result of a tail call. */
bool has_probes(const char *engine);

/* Records @command, and returns its tree without columns. */
const char *tree_with(const char *engine, const char *options, const char *command);
