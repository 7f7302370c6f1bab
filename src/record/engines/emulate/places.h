/* Turns --only and --trigger into places that the plugin can look for. */
#pragma once

#include "src/record/engine.h"
#include "src/record/engines/emulate/shared.h"

/* Also sets *@filter, for the file's header. Returns 0 or -1. */
int places_choose(struct recorder *recorder, struct shared_settings *settings, const char **filter,
		  struct pttrace_error *error);
