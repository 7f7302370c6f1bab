/* The recording's file. It gets its name once the program has started, so that a run that fails
 * leaves an earlier recording where it is. It is locked while it is in use, and other runs leave a
 * locked file alone. */
#pragma once

#include "src/record/host/command.h"
#include "src/record/host/user.h"
#include "support/temporary.h"

#include <limits.h>

struct destination {
	int fd, folder; /* -1 until opened */
	const char *path, *name;
	bool is_device;
	struct temporary temporary;
};

/* Fails if writing to @path would move or replace the program, a file that its arguments name,
 * or any other program or script. */
int destination_check(const char *path, const struct command *command, struct pttrace_error *error);

int destination_open(struct destination *output, const char *path, const struct record_user *user,
		     struct pttrace_error *error);

/* Moves an existing file to FILE.old, and gives the new one its name. If another run is using
 * FILE, takes the first free name of FILE.1, FILE.2 and so on. Fills @path with the one taken. */
int destination_commit(struct destination *output, char path[PATH_MAX],
		       struct pttrace_error *error);

/* Removes the file if it was never committed. */
void destination_close(struct destination *output);
