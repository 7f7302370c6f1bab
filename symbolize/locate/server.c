#include "symbolize/locate/server.h"

#include "support/lazy.h"

#include <elfutils/debuginfod.h>
#include <stdlib.h>

static struct lazy_library library = { "libdebuginfod.so.1", "download debug files" };

int server_fetch(const struct build_id *id, enum server_file kind)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	debuginfod_client *client;
	int fd;

	if (!id->size || !urls || !*urls || lazy_load(&library, NULL) < 0)
		return -1;
	client = LAZY(&library, debuginfod_begin)();
	if (!client)
		return -1;
	if (kind == SERVER_CODE)
		fd = LAZY(&library, debuginfod_find_executable)(client, id->bytes, id->size, NULL);
	else
		fd = LAZY(&library, debuginfod_find_debuginfo)(client, id->bytes, id->size, NULL);
	LAZY(&library, debuginfod_end)(client);
	return fd < 0 ? -1 : fd;
}
