/* A program to run. */
#pragma once

struct command {
	const char *path; /* found in PATH already; holds a slash */
	char *const *argv, *const *envp;
};
