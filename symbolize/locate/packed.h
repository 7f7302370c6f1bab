/* The files that came in a recording, or beside it in an archive. A file with a build-id has the
 * name that it would have in perf's cache, .build-id/xx/rest/elf, debug or vdso, and a split unit
 * is dwo under its own id. Any other file is files/PATH. */
#pragma once

#include "support/map.h"
#include "symbolize/elf/build_id.h"

#include <limits.h>

#define PACKED_RECORDING "pttrace.data"

/* All zeros is an empty set. */
struct packed_files {
	struct map by_hash;
	size_t count;
	bool is_archive;
};

/* Takes over @fd, also if memory ran out, which gives false. */
bool packed_files_add(struct packed_files *files, const char *name, int fd);
/* Adds to a file's end. @fd stays the caller's, and is the same for all pieces. */
bool packed_files_add_piece(struct packed_files *files, const char *name, int fd, uint64_t offset,
			    size_t size);
void packed_files_free(struct packed_files *files);

/* Returns a descriptor to close, or -1. */
int packed_file_open(const struct packed_files *files, const char *name);

/* Both give false if there can be no such name. None has "..", so tar unpacks them in place. */
bool packed_name_of_path(char name[PATH_MAX], const char *path, const char *suffix);
bool packed_name_of_id(char name[PATH_MAX], const struct build_id *id, const char *suffix);
