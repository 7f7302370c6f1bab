/* What the public API says of a function beside its name. */
#pragma once

#include "support/arena.h"
#include "support/vec.h"
#include "symbolize/symbolizer.h"

#include <pthread.h>

/* All zeros is an empty one. Any thread may use it. */
struct details_cache {
	pthread_mutex_t lock;
	struct arena arena;
	VEC(const struct pttrace_function_details *) by_id;
};

void details_cache_free(struct details_cache *cache);

/* As pttrace_function() and pttrace_function_details(). */
struct pttrace_function public_function(struct symbolizer *symbolizer, uint32_t id);
const struct pttrace_function_details *details_of(struct details_cache *cache,
						  struct symbolizer *symbolizer, uint32_t id);
