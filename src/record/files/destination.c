#include "src/record/files/destination.h"

#include "decoder/perfdata/format.h"
#include "support/files.h"
#include "support/text.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A link that someone else may have planted, in a folder such as /tmp. */
static bool is_planted_link(int folder, const char *name, const struct record_user *user)
{
	struct stat parent, link;

	return !fstatat(folder, name, &link, AT_SYMLINK_NOFOLLOW) && S_ISLNK(link.st_mode) &&
	       link.st_uid != geteuid() && link.st_uid != user->uid && !fstat(folder, &parent) &&
	       parent.st_mode & S_IWOTH;
}

static int enter_folder(struct destination *output, const char *name,
			const struct record_user *user, struct pttrace_error *error)
{
	int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
	int next = openat(output->folder, name, flags | O_NOFOLLOW);

	if (next < 0 && is_planted_link(output->folder, name, user))
		return error_set(error, PTTRACE_EINVAL,
				 "cannot write %s: %s is another user's link in a shared folder",
				 output->path, name);
	if (next < 0)
		next = openat(output->folder, name, flags);
	if (next < 0)
		return error_os(error, errno, "cannot write %s", output->path);
	close(output->folder);
	output->folder = next;
	return 0;
}

/* Goes step by step, as the kernel checks such links only if fs.protected_symlinks is set. */
static int open_folder(struct destination *output, const struct record_user *user,
		       struct pttrace_error *error)
{
	output->folder = open(*output->path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
	if (output->folder < 0)
		return error_os(error, errno, "cannot write %s", output->path);
	for (const char *slash; (slash = strchr(output->name, '/')); output->name = slash + 1) {
		char name[PATH_MAX];

		snprintf(name, sizeof(name), "%.*s", (int)(slash - output->name), output->name);
		if (*name && enter_folder(output, name, user, error))
			return -1;
	}
	return 0;
}

/* Returns 0, or the errno that a rename onto or from @name would give. */
static int check_replaceable(int folder, const char *name)
{
	struct stat parent, file;

	if (fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT ? 0 : errno;
	if (S_ISDIR(file.st_mode))
		return EISDIR;
	return geteuid() && file.st_uid != geteuid() && !fstat(folder, &parent) &&
			       parent.st_mode & S_ISVTX && parent.st_uid != geteuid()
		       ? EPERM
		       : 0;
}

/* Now, since finding out once the program has started would cost its recording. */
static int check_names(const struct destination *output, struct pttrace_error *error)
{
	static const char *const suffixes[] = { "", ".old" };

	for (size_t i = 0; i < 2; i++) {
		char name[PATH_MAX];
		int cause;

		snprintf(name, sizeof(name), "%s%s", output->name, suffixes[i]);
		cause = check_replaceable(output->folder, name);
		if (cause)
			return error_os(error, cause, "cannot replace %s%s (-o names another file)",
					output->path, suffixes[i]);
	}
	return 0;
}

static int create(struct destination *output, const struct record_user *user,
		  struct pttrace_error *error)
{
	if (temporary_open(&output->temporary, output->folder, 0600))
		return error_os(error, errno, "cannot write %s (-o names another file)",
				output->path);
	output->fd = output->temporary.fd;
	/* EPERM is from a file system without owners. */
	if (user->differs && fchown(output->fd, user->uid, user->gid) && errno != EPERM)
		return error_os(error, errno, "cannot give %s to user %u", output->path, user->uid);
	return 0;
}

/* Why the file at @path must stay where it is, or NULL. */
static const char *reason_to_keep(const char *path, const struct command *command)
{
	char start[PERF_MAGIC_SIZE + 1] = "";
	const char *problem;
	int fd;

	if (is_same_path(path, command->path))
		return "the program to record";
	fd = open_regular(path, O_NOFOLLOW, &problem);
	if (fd < 0)
		return NULL;
	if (read(fd, start, PERF_MAGIC_SIZE) < 0)
		*start = '\0';
	close(fd);
	if (starts_with(start, ELFMAG) || starts_with(start, "#!"))
		return "a program or a library";
	for (char *const *word = command->argv; word && *word && strcmp(start, PERF_MAGIC) != 0;
	     word++)
		if (is_same_path(path, *word))
			return "one of the program's arguments";
	return NULL;
}

int destination_check(const char *path, const struct command *command, struct pttrace_error *error)
{
	const char *reason = reason_to_keep(path, command);
	char old[PATH_MAX];

	if (!reason && !access(path, F_OK) && path_printf(old, "%s.old", path))
		reason = reason_to_keep(path = old, command);
	return reason ? error_set(error, PTTRACE_EINVAL,
				  "will not replace %s, which is %s; give -o another file", path,
				  reason)
		      : 0;
}

static bool is_null_device(const struct stat *file)
{
	struct stat null;

	return S_ISCHR(file->st_mode) && !stat("/dev/null", &null) && null.st_rdev == file->st_rdev;
}

int destination_open(struct destination *output, const char *path, const struct record_user *user,
		     struct pttrace_error *error)
{
	struct stat old;

	*output = (struct destination){ .fd = -1, .folder = -1, .path = path, .name = path };
	if (!strcmp(path, "-") || starts_with(path, "/dev/std"))
		return error_set(error, PTTRACE_EINVAL,
				 "cannot record to a standard stream; give -o a file");
	if (open_folder(output, user, error))
		return -1;

	/* A link to a file is moved aside like a file, and never written through. */
	if (fstatat(output->folder, output->name, &old, AT_EMPTY_PATH) || S_ISREG(old.st_mode))
		return check_names(output, error) ? -1 : create(output, user, error);
	if (!is_null_device(&old))
		return error_set(error, PTTRACE_EINVAL,
				 "cannot write %s: it is not a regular file; give -o a file", path);
	output->is_device = true;
	output->fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	return output->fd < 0 ? error_os(error, errno, "cannot write %s", path) : 0;
}

/* Returns 0 once the name is free, 1 if another run is using the file, or -1 with errno set.
 * Holding the file's lock meanwhile keeps two runs from both moving something. */
static int move_aside(const struct destination *output)
{
	int fd = openat(output->folder, output->name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat opened, named;
	char old[PATH_MAX];
	int result = 0;

	if (fd < 0 && errno == ENOENT)
		return 0;
	snprintf(old, sizeof(old), "%s.old", output->name);
	if (fd >= 0 &&
	    ((flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) || fstat(fd, &opened) ||
	     fstatat(output->folder, output->name, &named, AT_SYMLINK_NOFOLLOW) ||
	     !is_same_file(&opened, &named)))
		result = 1;
	else if (renameat(output->folder, output->name, output->folder, old) && errno != ENOENT)
		result = -1;
	if (fd >= 0)
		close(fd);
	return result;
}

int destination_commit(struct destination *output, char path[PATH_MAX], struct pttrace_error *error)
{
	const char *name = path + (output->name - output->path);
	int in_use = output->is_device ? 0 : move_aside(output);

	if (in_use < 0)
		return error_os(error, errno, "cannot keep the earlier recording as %s.old",
				output->path);
	for (unsigned number = in_use;; number++) {
		errno = ENAMETOOLONG;
		if ((number ? path_printf(path, "%s.%u", output->path, number)
			    : path_printf(path, "%s", output->path)) &&
		    (output->is_device || !temporary_rename(&output->temporary, name, false)))
			return 0;
		if (errno != EEXIST)
			return error_os(error, errno, "cannot write %s", output->path);
	}
}

void destination_close(struct destination *output)
{
	temporary_discard(&output->temporary);
	if (output->fd >= 0)
		close(output->fd);
	if (output->folder >= 0)
		close(output->folder);
	*output = (struct destination){ .fd = -1, .folder = -1 };
}
