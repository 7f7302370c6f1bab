/* What only the memory of a running process can tell about its code. */
#pragma once

#include "decoder/perfdata/writer.h"

#include <limits.h>
#include <sys/types.h>

/* Where the file that is mapped at @address lies now, as the recorder sees paths. */
bool memory_path_at(pid_t pid, uint64_t address, char path[PATH_MAX]);

/* Puts the ELF file behind @mapping together from its loaded segments, for when the file itself is
 * out of reach. It has no sections. Returns a descriptor, or -1. */
int memory_rebuild_file(pid_t pid, const struct perf_mapping *mapping);

/* What a loaded file had where there is now other memory. */
struct original_code {
	struct perf_mapping mapping;
	char path[PATH_MAX];
	uint8_t present[256]; /* the first bytes that are there now */
};

/* False if @copy is not in the place of a loaded file's code. */
bool memory_find_original(pid_t pid, const struct perf_mapping *copy,
			  struct original_code *original);
