#include "support/replace.h"

#include "support/error.h"
#include "support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_standard_output(const struct stat *status)
{
	struct stat output;

	return !fstat(STDOUT_FILENO, &output) && is_same_file(status, &output);
}

static int create_beside(struct replacement *file)
{
	const char *name = basename(file->path);
	char path[PATH_MAX];
	struct stat old;
	int folder, cause;

	errno = ENAMETOOLONG;
	if (!path_printf(path, "%.*s.", (int)(name - file->path), file->path) ||
	    (folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
		return -1;
	if (temporary_open(&file->temporary, folder, 0666)) {
		cause = errno;
		close(folder);
		errno = cause;
		return -1;
	}
	file->is_new = true;
	if (!lstat(file->path, &old) && S_ISREG(old.st_mode) && old.st_uid == geteuid())
		fchmod(file->temporary.fd, old.st_mode & 0777);
	return file->temporary.fd;
}

int replacement_open(struct replacement *file, const char *path, struct pttrace_error *error)
{
	struct stat status;
	bool exists = !stat(path, &status);

	*file = (struct replacement){ .fd = -1, .path = strdup(path) };
	if (!file->path)
		return error_nomem(error);
	/* /dev/stdout is a link that must stay, even when it leads to a regular file. */
	if (exists && is_standard_output(&status))
		file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (exists && !S_ISREG(status.st_mode))
		file->fd = open(path, O_WRONLY | O_CLOEXEC);
	else
		file->fd = create_beside(file);
	if (file->fd >= 0)
		return 0;
	error_os(error, errno, "cannot write %s", path);
	replacement_abandon(file);
	return -1;
}

int replacement_commit(struct replacement *file, struct pttrace_error *error)
{
	/* NFS reports a failed write when a descriptor is closed. */
	int result = close(dup(file->fd));

	if (!result && file->is_new)
		result = temporary_rename(&file->temporary, basename(file->path), true);
	if (result < 0)
		error_os(error, errno, "cannot write %s", file->path);
	replacement_abandon(file);
	return result;
}

void replacement_abandon(struct replacement *file)
{
	if (file->fd >= 0)
		close(file->fd);
	if (file->is_new) {
		temporary_discard(&file->temporary);
		close(file->temporary.folder);
	}
	free(file->path);
	*file = (struct replacement){ .fd = -1 };
}
