#include "symbolize/locate/server.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <stdlib.h>

#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

int server_fetch(const struct build_id *id, enum server_file kind)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	debuginfod_client *client;
	void *library;
	int fd = -1;

	if (!id->size || !urls || !*urls)
		return -1;
	/* It brings in some thirty libraries, which would slow every start. */
	library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
	if (!library)
		return -1;
	client = FUNCTION(library, debuginfod_begin)();
	if (client) {
		fd = (kind == SERVER_CODE ? FUNCTION(library, debuginfod_find_executable)
					  : FUNCTION(library, debuginfod_find_debuginfo))(
			client, id->bytes, id->size, NULL);
		FUNCTION(library, debuginfod_end)(client);
	}
	dlclose(library);
	return fd < 0 ? -1 : fd;
}
