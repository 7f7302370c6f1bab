/* The recording's file. It has a passing name until the program has started, so that a run that
 * fails leaves an earlier recording where it is. */
#pragma once

#include "src/record/host/user.h"

#include <limits.h>

struct destination {
	int fd, folder; /* -1 until opened */
	const char *path, *name;
	char passing_name[32]; /* "" once it has its own, or for a device */
};

int destination_open(struct destination *output, const char *path, const struct record_user *user,
		     struct pttrace_error *error);

/* Moves an existing file to FILE.old, and gives the new one its name. */
int destination_commit(struct destination *output, struct pttrace_error *error);

/* Removes the file if it was never committed. */
void destination_close(struct destination *output);
