/* Makes a traced thread map a file's code again. */
#pragma once

#include "src/record/engines/uprobe/tracees.h"

/* Maps the part of @mapping from @start up to @end over what is there now. The thread must be
 * held at a signal, and is again afterwards, with the same registers. False if that failed. */
bool remap_file(const struct tracee *tracee, const struct code_mapping *mapping, uint64_t start,
		uint64_t end);
