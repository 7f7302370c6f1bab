/* Shared libraries that few runs need. Each is loaded at its first use, since every library that
 * is linked in slows every start. Packages must list them by hand. */
#pragma once

#include <pttrace/pttrace.h>

#include <stdatomic.h>

struct lazy_library {
	const char *soname;
	const char *purpose; /* completes "cannot ..." in a message */
	void *_Atomic handle;
};

/* Returns 0 or -1; @error may be NULL. The library stays loaded. Safe from any thread. */
int lazy_load(struct lazy_library *library, struct pttrace_error *error);

void *lazy_symbol(struct lazy_library *library, const char *name, void *_Atomic *cache);

/* A @function that the library's header declares, once lazy_load() has succeeded. */
#define LAZY(library, function)                                                                    \
	({                                                                                         \
		static void *_Atomic cache_##function;                                             \
		(__typeof__(function) *)lazy_symbol(library, #function, &cache_##function);        \
	})
