/* Saves files in perf's build-id cache, on a thread of its own: a large copy must not keep the
 * rings from being drained. */
#pragma once

#include "src/record/host/user.h"
#include "symbolize/locate/version.h"

struct saved_file {
	int fd;
	const char *path; /* absolute, or "[vdso]" */
	struct build_id build_id;
	struct symbols_version symbols;
};

typedef VEC(struct saved_file) saved_file_list;

struct cache;

/* The cache is @user's, and is written with that user's rights. NULL if memory ran out. */
struct cache *cache_new(const struct record_user *user);
void cache_free(struct cache *cache);

/* The descriptor stays the caller's, and the path must last as long as the cache. */
void cache_add(struct cache *cache, struct saved_file file);

/* Waits for the files, and returns those that could not be saved, which stay the cache's.
 * *@problem says why; it is NULL if they were all saved, or if the user has no home. */
const saved_file_list *cache_finish(struct cache *cache, const char **problem);
