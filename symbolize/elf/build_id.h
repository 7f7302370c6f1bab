/* Build-ids, and the layout of perf's cache of files by build-id. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BUILD_ID_MAX 20

struct build_id {
	uint8_t size; /* 0 where none is known */
	uint8_t bytes[BUILD_ID_MAX];
};

struct build_id_text {
	char hex[2 * BUILD_ID_MAX + 1];
};

/* Keeps the first BUILD_ID_MAX bytes of a longer id, as perf does. */
struct build_id build_id_from(const void *bytes, size_t size);

/* Sizes are not compared, since perf pads a short id with zeros. */
bool build_id_equal(const struct build_id *a, const struct build_id *b);

struct build_id_text build_id_text(const struct build_id *id);

/* $PERF_BUILDID_DIR, or ~/.debug. False if there is neither. */
bool build_id_cache_root(char root[PATH_MAX]);

/* ~/.debug of the user who ran sudo. False if this process is not root by way of sudo. */
bool build_id_sudo_cache_root(char root[PATH_MAX]);

/* "@root/.build-id/xx/rest@suffix". In perf's cache @suffix is "/elf", "/debug" or "/vdso", and
 * in /usr/lib/debug it is ".debug". False if the path is too long or there is no id. */
bool build_id_path(char path[PATH_MAX], const char *root, const struct build_id *id,
		   const char *suffix);
