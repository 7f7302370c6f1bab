#include "decoder/input/spool.h"

#include "support/error.h"
#include "support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

static int spool_error(struct pttrace_error *error)
{
	return error_os(error, errno,
			"cannot write a temporary file in %s (TMPDIR sets the folder)",
			temporary_folder());
}

int spool_create(struct pttrace_error *error)
{
	int fd = open_temporary();

	return fd < 0 ? spool_error(error) : fd;
}

int spool_write(int spool, const void *bytes, size_t size, struct pttrace_error *error)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = write(spool, (const char *)bytes + done, size - done);

		if (count < 0 && errno != EINTR)
			return spool_error(error);
		done += count > 0 ? (size_t)count : 0;
	}
	return 0;
}

static int copy_all(int fd, int spool, const char *name, uint64_t *size,
		    struct pttrace_error *error)
{
	char chunk[64 << 10];
	ssize_t count;

	*size = 0;
	while ((count = read(fd, chunk, sizeof(chunk))) != 0) {
		if (count > 0 && spool_write(spool, chunk, (size_t)count, error) < 0)
			return -1;
		if (count > 0)
			*size += (uint64_t)count;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1);
		else if (errno != EINTR)
			return error_os(error, errno, "cannot read %s", name);
	}
	return 0;
}

/* Returns a new descriptor. */
static int make_seekable(int fd, const char *name, uint64_t *size, struct pttrace_error *error)
{
	struct stat status;
	int copy;

	if (fstat(fd, &status) < 0)
		return error_os(error, errno, "cannot read %s", name);
	if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
		return error_set(error, PTTRACE_EFORMAT, "%s is a %s, not a file", name,
				 isatty(fd) ? "terminal" : "device");
	/* Files in /proc and tracefs give their size as 0. */
	if (S_ISREG(status.st_mode) && status.st_size && lseek(fd, 0, SEEK_CUR) == 0) {
		*size = (uint64_t)status.st_size;
		copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
		return copy < 0 ? error_os(error, errno, "cannot open %s", name) : copy;
	}
	copy = spool_create(error);
	if (copy >= 0 && copy_all(fd, copy, name, size, error) < 0) {
		close(copy);
		return -1;
	}
	return copy;
}

/* Returns @fd itself unless it is a folder, which it then closes. */
static int enter_folder(int fd, const char *path, struct pttrace_error *error)
{
	int data = openat(fd, "data", OPEN_FLAGS);

	if (data < 0 && errno == ENOTDIR)
		return fd;
	if (data < 0)
		error_os(error, errno, "%s is a folder; cannot open the file \"data\" in it", path);
	close(fd);
	return data;
}

int open_seekable(const char *path, uint64_t *size, struct pttrace_error *error)
{
	int fd, result;

	if (strcmp(path, "-") == 0)
		return make_seekable(STDIN_FILENO, "standard input", size, error);
	fd = open(path, OPEN_FLAGS);
	if (fd < 0)
		return error_os(error, errno, "cannot open %s", path);
	fd = enter_folder(fd, path, error);
	if (fd < 0)
		return -1;
	result = make_seekable(fd, path, size, error);
	close(fd);
	return result;
}
