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
	struct stat old;
	int fd = -1;

	/* Unlike mkstemp(), this leaves the permissions to the umask. */
	for (unsigned attempt = 0; fd < 0 && attempt < 100; attempt++) {
		if (asprintf(&file->temporary, "%s.%d-%u.tmp", file->path, getpid(), attempt) < 0)
			break;
		fd = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
		if (fd < 0)
			free(file->temporary);
		if (fd < 0 && errno != EEXIST)
			break;
	}
	if (fd < 0)
		file->temporary = NULL;
	else if (!lstat(file->path, &old) && S_ISREG(old.st_mode) && old.st_uid == geteuid())
		fchmod(fd, old.st_mode & 0777);
	return fd;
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
	int result = close(file->fd);

	file->fd = -1;
	if (!result && file->temporary)
		result = rename(file->temporary, file->path);
	if (result < 0) {
		error_os(error, errno, "cannot write %s", file->path);
	} else {
		free(file->temporary);
		file->temporary = NULL;
	}
	replacement_abandon(file);
	return result;
}

void replacement_abandon(struct replacement *file)
{
	if (file->fd >= 0)
		close(file->fd);
	if (file->temporary)
		unlink(file->temporary);
	free(file->temporary);
	free(file->path);
	*file = (struct replacement){ .fd = -1 };
}
