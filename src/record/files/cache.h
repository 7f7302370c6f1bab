/* Saves files in perf's build-id cache, on a thread of its own: a large copy must not keep the
 * rings from being drained. */
#pragma once

#include "src/record/host/user.h"
#include "symbolize/elf/build_id.h"

struct cache;

/* The cache is @user's, and is written with that user's rights. NULL if memory ran out. */
struct cache *cache_new(const struct record_user *user);
void cache_free(struct cache *cache);

/* @fd stays the caller's. @path is absolute, or "[vdso]". */
void cache_add(struct cache *cache, int fd, const char *path, const struct build_id *build_id);

/* Waits for the files. Returns NULL, or why one could not be saved. */
const char *cache_finish(struct cache *cache);
