/* The map files in which a JIT compiler names its code for perf. */
#pragma once

#include "symbolize/symbolizer.h"

#include <limits.h>

/* Opens the process's map file and gives its @path on the recording machine.
 * Returns -1 if there is none to trust. */
int jit_map_open(const struct symbolizer *symbolizer, int32_t pid, char path[PATH_MAX]);

/* The name that the file last gives to @address; NULL if none. */
const char *jit_name(struct symbolizer *symbolizer, int32_t pid, uint64_t address);

void jit_maps_free(struct symbolizer *symbolizer);
