#include "src/record/files/destination.h"

#include "support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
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
	char name[sizeof(output->passing_name)];
	unsigned long token;

	if (getrandom(&token, sizeof(token), 0) < 0)
		return error_os(error, errno, "cannot get a random name");
	snprintf(name, sizeof(name), ".pttrace.%lx", token);
	output->fd = openat(output->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (output->fd < 0)
		return error_os(error, errno, "cannot write %s (-o names another file)",
				output->path);
	memcpy(output->passing_name, name, sizeof(name));
	/* EPERM is from a file system without owners. */
	if (user->differs && fchown(output->fd, user->uid, user->gid) && errno != EPERM)
		return error_os(error, errno, "cannot give %s to user %u", output->path, user->uid);
	return 0;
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
	output->fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	return output->fd < 0 ? error_os(error, errno, "cannot write %s", path) : 0;
}

int destination_commit(struct destination *output, struct pttrace_error *error)
{
	char old[NAME_MAX + 1];

	if (!*output->passing_name)
		return 0;
	snprintf(old, sizeof(old), "%s.old", output->name);
	if (renameat(output->folder, output->name, output->folder, old) && errno != ENOENT)
		return error_os(error, errno, "cannot keep the earlier recording as %s.old",
				output->path);
	if (renameat(output->folder, output->passing_name, output->folder, output->name))
		return error_os(error, errno, "cannot write %s", output->path);
	*output->passing_name = '\0';
	return 0;
}

void destination_close(struct destination *output)
{
	if (*output->passing_name)
		unlinkat(output->folder, output->passing_name, 0);
	if (output->fd >= 0)
		close(output->fd);
	if (output->folder >= 0)
		close(output->folder);
	*output = (struct destination){ .fd = -1, .folder = -1 };
}
