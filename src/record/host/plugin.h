/* Finds the files that pttrace loads into other programs. */
#pragma once

#include "support/error.h"

/* The path of a file that lies beside the executable, or in the installed plugin folder.
 * The caller frees it. NULL with PTTRACE_EUNAVAILABLE if there is none. */
char *record_find_plugin(const char *name, struct pttrace_error *error);
