/* A longjmp or an exception can leave the program's callbacks and end in a library that has no
 * probes. Only probes in the C and C++ runtimes can show that. */
#pragma once

#include "src/record/engines/uprobe/binary.h"
#include "src/record/engines/uprobe/probe.h"

#define UNWINDERS_MAX 4

/* Whether the file is one of those runtimes, or their kin, in which no such jump ends. */
bool is_language_runtime(const struct binary *binary);

/* Fills @probes with those that the file needs, and returns how many. */
size_t unwinders_find(const struct binary *binary, struct probe probes[UNWINDERS_MAX]);
