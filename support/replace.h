/* Writes a file so that the one it replaces survives any failure. */
#pragma once

#include "support/temporary.h"

#include <pttrace/pttrace.h>

struct replacement {
	int fd;
	char *path;
	bool is_new; /* false for a device or a pipe, which is written in place */
	struct temporary temporary;
};

/* Returns 0 or -1. A symbolic link to a regular file is replaced, not followed. */
int replacement_open(struct replacement *file, const char *path, struct pttrace_error *error);

/* Puts the new file in place. Returns 0 or -1; either way @file is closed. */
int replacement_commit(struct replacement *file, struct pttrace_error *error);

void replacement_abandon(struct replacement *file);
