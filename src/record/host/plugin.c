#include "src/record/host/plugin.h"

#include "support/vec.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

char *record_find_plugin(const char *name, struct pttrace_error *error)
{
	static const char *const places[] = { ".", PLUGINS_FROM_PROGRAM };
	char program[PATH_MAX], path[2 * PATH_MAX];
	const char *folder;

	if (!realpath("/proc/self/exe", program)) {
		error_os(error, errno, "cannot find pttrace's own file through /proc/self/exe");
		return NULL;
	}
	folder = dirname(program);
	for (size_t i = 0; i < COUNT_OF(places); i++) {
		char *found;

		snprintf(path, sizeof(path), "%s/%s/%s", folder, places[i], name);
		found = realpath(path, NULL);
		if (found)
			return found;
	}
	error_set(error, PTTRACE_EUNAVAILABLE,
		  "%s is missing; reinstall pttrace, or put it in %s/%s", name, folder,
		  PLUGINS_FROM_PROGRAM);
	return NULL;
}
