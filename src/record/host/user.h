/* The user who runs the program and owns the files. */
#pragma once

#include "support/arena.h"
#include "support/error.h"

#include <sys/types.h>

struct record_user {
	bool differs; /* from the recorder's own user */
	uid_t uid;
	gid_t gid;
	const char *name, *home; /* NULL where not known */
};

/* @wanted is a name, a number, or NULL for the user who ran sudo or else the current one. */
int user_choose(struct record_user *user, const char *wanted, struct arena *arena,
		struct pttrace_error *error);

/* For good, in the forked child. */
int user_become(const struct record_user *user, struct pttrace_error *error);

/* Between these two, the calling thread has only the user's rights to files. */
void user_borrow_rights(const struct record_user *user);
void user_return_rights(const struct record_user *user);
