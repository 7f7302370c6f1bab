/* The user who runs the program and owns the files. */
#pragma once

#include "src/record/engine.h"

/* @wanted is a name, a number, or NULL for the user who ran sudo or else the current one. */
int user_choose(struct record_user *user, const char *wanted, struct arena *arena,
		struct pttrace_error *error);

/* For good, in the forked child. */
int user_become(const struct record_user *user, struct pttrace_error *error);

/* Between these two, the calling thread has only the user's rights to files. */
void user_borrow_rights(const struct record_user *user);
void user_return_rights(const struct record_user *user);
