#include "support/temporary.h"

#include "support/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PREFIX ".pttrace."
#define TOKEN_DIGITS 16

/* A newer file may be one that is about to be locked. */
#define ABANDONED_AFTER_SECONDS 10

static void remove_if_abandoned(int folder, const char *name)
{
	int fd = openat(folder, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat file;

	if (fd < 0)
		return;
	if (!fstat(fd, &file) && time(NULL) - file.st_mtime > ABANDONED_AFTER_SECONDS &&
	    !flock(fd, LOCK_EX | LOCK_NB))
		unlinkat(folder, name, 0);
	close(fd);
}

static int is_hidden_name(const struct dirent *entry)
{
	const char *token = entry->d_name + strlen(PREFIX);

	return starts_with(entry->d_name, PREFIX) &&
	       strspn(token, "0123456789abcdef") == TOKEN_DIGITS && !token[TOKEN_DIGITS];
}

static void remove_abandoned(int folder)
{
	struct dirent **entries;
	int count = scandirat(folder, ".", &entries, is_hidden_name, NULL);

	if (count < 0)
		return;
	for (int i = 0; i < count; i++) {
		remove_if_abandoned(folder, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
}

/* Gives the open file a hidden name, or else creates one with @mode. */
static int take_hidden_name(struct temporary *file, mode_t mode)
{
	char name[sizeof(file->hidden_name)], link[32];
	unsigned long token;

	if (getrandom(&token, sizeof(token), 0) < 0)
		return -1;
	snprintf(name, sizeof(name), PREFIX "%0*lx", TOKEN_DIGITS, token);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", file->fd);
	if (file->fd < 0)
		file->fd = openat(file->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	else if (linkat(AT_FDCWD, link, file->folder, name, AT_SYMLINK_FOLLOW))
		return -1;
	if (file->fd < 0)
		return -1;
	memcpy(file->hidden_name, name, sizeof(name));
	return 0;
}

int temporary_open(struct temporary *file, int folder, mode_t mode)
{
	*file = (struct temporary){ -1, folder };
	/* A file with no name can get one only through /proc. */
	if (!access("/proc/self/fd", F_OK))
		file->fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
	if (file->fd < 0) {
		remove_abandoned(folder);
		if (take_hidden_name(file, mode))
			return -1;
	}
	flock(file->fd, LOCK_EX | LOCK_NB);
	return 0;
}

int temporary_rename(struct temporary *file, const char *name, bool replace)
{
	int folder = file->folder, result;
	struct stat existing;

	if (!*file->hidden_name && take_hidden_name(file, 0))
		return -1;
	result = renameat2(folder, file->hidden_name, folder, name, replace ? 0 : RENAME_NOREPLACE);
	/* NFS lacks that flag too. */
	if (result && errno == EINVAL) {
		if (fstatat(folder, name, &existing, AT_SYMLINK_NOFOLLOW))
			result = renameat(folder, file->hidden_name, folder, name);
		else
			errno = EEXIST;
	}
	if (!result)
		*file->hidden_name = '\0';
	return result;
}
