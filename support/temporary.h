/* A new file that gets its name once it is worth keeping. Until then it has none, so a process
 * that is killed leaves nothing behind. On a file system that cannot do that, such as NFS, it has
 * a hidden name, and the next such file in the folder clears away those of killed processes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <unistd.h>

struct temporary {
	int fd;               /* holds an exclusive flock() */
	int folder;           /* stays the caller's */
	char hidden_name[32]; /* "" where it has none */
};

/* Both return 0, or -1 with errno set. */
int temporary_open(struct temporary *file, int folder, mode_t mode);

/* Without @replace, an existing file is EEXIST. */
int temporary_rename(struct temporary *file, const char *name, bool replace);

/* Removes the file unless it was renamed. Safe in a signal handler. */
static inline void temporary_discard(struct temporary *file)
{
	if (*file->hidden_name)
		unlinkat(file->folder, file->hidden_name, 0);
	*file->hidden_name = '\0';
}
