/* A build-id does not cover the symbol table, so a rebuild that only renames functions keeps it.
 * A recording therefore notes which symbols each file had. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/locate/packed.h"

struct symbols_version {
	uint32_t checksum; /* 0 if the file had no symbol table, or if that is not known */
	/* A file that still has these need not be read. */
	uint64_t size, modified;
};

/* @file must have been opened from @fd. */
struct symbols_version symbols_version_of(const struct elf_file *file, int fd);

/* Whether the symbol table of @file names all functions as that version does. */
bool has_symbols_version(const struct elf_file *file, struct symbols_version version);

struct version_text {
	char text[64];
};

/* In the build-id cache, this takes the place of "/elf" for a file of that version. */
struct version_text version_suffix(struct symbols_version version);

/* A recording holds a version as a small file with this name and this text. */
bool version_file_name(char name[PATH_MAX], const char *path, const struct build_id *id);
struct version_text version_file_text(struct symbols_version version);

struct symbols_version recorded_version(const struct packed_files *files, const char *path,
					const struct build_id *id);
