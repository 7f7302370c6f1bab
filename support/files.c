#include "support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char no_such_file[] = "no such file";

bool path_printf(char path[PATH_MAX], const char *format, ...)
{
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(path, PATH_MAX, format, args);
	va_end(args);
	return length >= 0 && length < PATH_MAX;
}

static const char *problem_of_error(int errnum)
{
	if (errnum == ENOENT || errnum == ENOTDIR || errnum == ENAMETOOLONG)
		return no_such_file;
	return errnum == EACCES ? "permission denied" : "the file cannot be read";
}

static const char *problem_of_status(const struct stat *status)
{
	if (!S_ISREG(status->st_mode))
		return "not a regular file";
	return status->st_size ? NULL : "the file is empty";
}

int open_regular_at(int folder, const char *path, int flags, const char **problem)
{
	struct stat status;
	int fd;

	/* Merely opening a device can act on it, so look first, and again at what was opened. */
	if (fstatat(folder, path, &status, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) < 0)
		*problem = problem_of_error(errno);
	else
		*problem = problem_of_status(&status);
	if (*problem)
		return -1;
	fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
	if (fd < 0 || fstat(fd, &status) < 0)
		*problem = problem_of_error(errno);
	else
		*problem = problem_of_status(&status);
	if (*problem && fd >= 0)
		close(fd);
	return *problem ? -1 : fd;
}

bool is_same_path(const char *a, const char *b)
{
	struct stat first, second;

	return a && b && !stat(a, &first) && !stat(b, &second) && is_same_file(&first, &second);
}

int open_regular(const char *path, int flags, const char **problem)
{
	return open_regular_at(AT_FDCWD, path, flags, problem);
}

const char *temporary_folder(void)
{
	const char *folder = secure_getenv("TMPDIR");

	return folder && *folder ? folder : "/tmp";
}

int open_temporary(void)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/pttrace-XXXXXX", temporary_folder());
	fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0)
		unlink(path);
	return fd;
}
