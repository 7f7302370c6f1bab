/* Paths and files. Those that come from a recording may name anything. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

/* False if the path is too long. */
bool path_printf(char path[PATH_MAX], const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Opens a regular file that is not empty, for reading; @flags is 0 or O_NOFOLLOW. Never blocks
 * on a FIFO, a device or a file of /proc. Returns the descriptor, or -1 and sets @problem. */
int open_regular(const char *path, int flags, const char **problem);
int open_regular_at(int folder, const char *path, int flags, const char **problem);

/* The @problem where there is nothing at the path. */
extern const char no_such_file[];

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* $TMPDIR, or /tmp. */
const char *temporary_folder(void);

/* A file without a name there, which vanishes on any exit. Returns the descriptor, or -1. */
int open_temporary(void);

/* Whether both lead to one file that exists. Either may be NULL. */
bool is_same_path(const char *a, const char *b);
