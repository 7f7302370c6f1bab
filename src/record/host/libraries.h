/* The files whose code a program starts with, or a running process has. */
#pragma once

#include "src/record/host/command.h"
#include "src/record/host/user.h"
#include "support/vec.h"

typedef VEC(const char *) path_list;

/* Both add the executable, then its libraries, unless @paths has them already. Paths are without
 * links, and in @arena. */
int libraries_of_command(const struct command *command, const struct record_user *user,
			 struct arena *arena, path_list *paths, struct pttrace_error *error);
int libraries_of_process(pid_t pid, struct arena *arena, path_list *paths,
			 struct pttrace_error *error);
