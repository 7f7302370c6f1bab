/* The files that came with a recording in an archive. A file with a build-id has the name that it
 * would have in perf's cache, .build-id/xx/rest/elf, debug or vdso; any other is files/PATH. */
#pragma once

#include "support/map.h"

#include <limits.h>

/* All zeros is an empty set. */
struct packed_files {
	struct map by_hash;
	size_t count;
};

/* Takes over @fd, also if memory ran out, which gives false. */
bool packed_files_add(struct packed_files *files, const char *name, int fd);
void packed_files_free(struct packed_files *files);

/* The descriptor, which stays the set's, or -1. */
int packed_file(const struct packed_files *files, const char *name);

/* The name for a recorded @path. It has no "..", so that tar unpacks it in place. */
bool packed_name_of_path(char name[PATH_MAX], const char *path);
