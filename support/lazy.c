#include "support/lazy.h"

#include "support/error.h"

#include <dlfcn.h>

int lazy_load(struct lazy_library *library, struct pttrace_error *error)
{
	if (!library->handle)
		library->handle = dlopen(library->soname, RTLD_LAZY | RTLD_NODELETE);
	if (library->handle)
		return 0;
	if (!error)
		return -1;
	return error_set(error, PTTRACE_EUNAVAILABLE, "cannot %s: %s; install %s", library->purpose,
			 dlerror(), library->soname);
}

void *lazy_symbol(struct lazy_library *library, const char *name, void *_Atomic *cache)
{
	if (!*cache)
		*cache = dlsym(library->handle, name);
	return *cache;
}
