/* The debuginfod servers in $DEBUGINFOD_URLS. Where that is not set, nothing is asked. */
#pragma once

#include "symbolize/elf/build_id.h"

enum server_file {
	SERVER_CODE,
	SERVER_DEBUG_INFO,
};

/* Downloads the file into debuginfod's cache, and returns a descriptor to close, or -1. */
int server_fetch(const struct build_id *id, enum server_file kind);
