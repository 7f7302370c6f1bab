/* perf's layout: ~/.debug/PATH/BUILD-ID/elf, and a link to its folder at
 * ~/.debug/.build-id/BU/ILD-ID. */
#include "src/record/files/cache.h"

#include "src/record/host/user.h"
#include "support/files.h"
#include "support/text.h"
#include "support/vec.h"
#include "symbolize/elf/build_id.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct entry {
	int fd;
	char *path;
	struct build_id_text id;
};

struct cache {
	struct record_user user;
	char root[PATH_MAX]; /* "" if the user has none */
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock;
	VEC(struct entry) queue;
	bool working;

	struct pttrace_error failure; /* the thread's, while there is one */
};

/* `sudo -E` leaves HOME as it was, and root's files there would spoil that user's cache. */
static void write_as_owner_of_home(struct record_user *user)
{
	struct stat home;

	if (!user->uid && user->home && !stat(user->home, &home) && home.st_uid)
		*user = (struct record_user){ true, home.st_uid, home.st_gid, .home = user->home };
}

struct cache *cache_new(const struct record_user *user)
{
	struct cache *cache = malloc(sizeof(*cache));

	if (!cache)
		return NULL;
	*cache = (struct cache){ .user = *user, .lock = PTHREAD_MUTEX_INITIALIZER };
	if (user->differs ? !user->home || !path_printf(cache->root, "%s/.debug", user->home)
			  : !build_id_cache_root(cache->root))
		*cache->root = '\0';
	if (!getenv("PERF_BUILDID_DIR"))
		write_as_owner_of_home(&cache->user);
	return cache;
}

/* Makes the folders that lead to @path. Like recordings, they are private. */
static int make_parents(int at, char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		int failed;

		*slash = '\0';
		failed = mkdirat(at, path, 0700) && errno != EEXIST;
		*slash = '/';
		if (failed)
			return -1;
	}
	return 0;
}

/* Package managers replace files and never rewrite them, so a hard link keeps the contents.
 * Anything else may be overwritten in place, as by cp. */
static bool may_link(const struct entry *entry, const struct stat *file)
{
	static const char *const packaged[] = { "/usr/lib", "/usr/bin/", "/usr/sbin/", "/lib" };
	struct statfs system;

	/* A link would make overlayfs copy the file up, which takes the uprobes off it. */
	if (fstatfs(entry->fd, &system) || system.f_type == OVERLAYFS_SUPER_MAGIC)
		return false;
	if (file->st_uid || file->st_mode & (S_ISUID | S_ISGID))
		return false;
	for (size_t i = 0; i < COUNT_OF(packaged); i++)
		if (starts_with(entry->path, packaged[i]))
			return true;
	return false;
}

static int copy_contents(int to, int from, off_t size)
{
	struct statvfs disk;
	off_t done = 0;

	if (!ioctl(to, FICLONE, from))
		return 0;
	if (!fstatvfs(to, &disk) && disk.f_blocks &&
	    disk.f_bavail * disk.f_frsize / 2 < (uint64_t)size) {
		errno = ENOSPC;
		return -1;
	}
	while (done < size) {
		ssize_t sent = sendfile(to, from, &done, size - done);

		if (!sent)
			errno = ENODATA;
		if (sent <= 0)
			return -1;
	}
	return 0;
}

/* The file gets its name only once it is whole. */
static int place_file(int root, const char *name, const struct entry *entry,
		      const struct stat *file)
{
	char passing[PATH_MAX + 128], link[32];
	int result = 0, cause;

	snprintf(passing, sizeof(passing), "%s.%d", name, getpid());
	snprintf(link, sizeof(link), "/proc/self/fd/%d", entry->fd);
	unlinkat(root, passing, 0);
	if (!may_link(entry, file) || linkat(AT_FDCWD, link, root, passing, AT_SYMLINK_FOLLOW)) {
		int fd = openat(root, passing, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

		if (fd < 0)
			return -1;
		result = copy_contents(fd, entry->fd, file->st_size);
		close(fd);
	}
	if (!result)
		result = renameat(root, passing, root, name);
	cause = errno;
	unlinkat(root, passing, 0);
	errno = cause;
	return result;
}

static int store(int root, const struct entry *entry)
{
	const char *kind = *entry->path == '/' ? "elf" : "vdso";
	const char *folder = entry->path + (*entry->path == '/');
	char link[64], name[PATH_MAX + 64];
	struct stat file, saved;

	if (fstat(entry->fd, &file))
		return -1;
	snprintf(link, sizeof(link), ".build-id/%.2s/%s", entry->id.hex, entry->id.hex + 2);
	snprintf(name, sizeof(name), "%s/%s", link, kind);
	/* A stripped file has the build-id of the whole one, which is the better to keep. */
	if (!fstatat(root, name, &saved, 0))
		return saved.st_size >= file.st_size ? 0 : place_file(root, name, entry, &file);

	snprintf(name, sizeof(name), "%s/%s/%s", folder, entry->id.hex, kind);
	if (make_parents(root, name) || place_file(root, name, entry, &file) ||
	    make_parents(root, link))
		return -1;
	snprintf(name, sizeof(name), "../../%s/%s", folder, entry->id.hex);
	unlinkat(root, link, 0);
	return symlinkat(name, root, link) && errno != EEXIST ? -1 : 0;
}

static void save(struct cache *cache, const struct entry *entry)
{
	const char *path = cache->root;
	struct stat folder;
	int root;

	mkdir(path, 0700);
	/* A user without a home, such as nobody, has no cache and expects none. */
	if (lstat(path, &folder))
		return;
	/* Root follows nothing that someone else has put there, as in /tmp. */
	if (!cache->user.uid && folder.st_uid) {
		error_set(&cache->failure, PTTRACE_EIO,
			  "%s is another user's, so nothing is saved in it", path);
		return;
	}
	root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if ((root < 0 || store(root, entry)) && !cache->failure.code)
		error_os(&cache->failure, errno, "cannot save %s in %s", entry->path, path);
	if (root >= 0)
		close(root);
}

static bool take_entry(struct cache *cache, struct entry *entry)
{
	bool taken;

	pthread_mutex_lock(&cache->lock);
	taken = cache->working = cache->queue.count;
	if (taken)
		*entry = cache->queue.items[--cache->queue.count];
	pthread_mutex_unlock(&cache->lock);
	return taken;
}

static void *work(void *context)
{
	struct cache *cache = context;
	struct entry entry;

	user_borrow_rights(&cache->user);
	while (take_entry(cache, &entry)) {
		save(cache, &entry);
		close(entry.fd);
		free(entry.path);
	}
	user_return_rights(&cache->user);
	return NULL;
}

static void join(struct cache *cache)
{
	if (cache->has_thread)
		pthread_join(cache->thread, NULL);
	cache->has_thread = false;
}

void cache_add(struct cache *cache, int fd, const char *path, const struct build_id *build_id)
{
	struct entry entry;
	bool queued, was_working;

	if (!*cache->root || strstr(path, "/../"))
		return;
	entry = (struct entry){ fcntl(fd, F_DUPFD_CLOEXEC, 0), strdup(path),
				build_id_text(build_id) };

	pthread_mutex_lock(&cache->lock);
	queued = entry.fd >= 0 && entry.path && vec_push(&cache->queue, entry);
	was_working = cache->working;
	cache->working = true;
	pthread_mutex_unlock(&cache->lock);

	if (!queued && entry.fd >= 0)
		close(entry.fd);
	if (!queued)
		free(entry.path);
	if (was_working)
		return;
	join(cache);
	cache->has_thread = !pthread_create(&cache->thread, NULL, work, cache);
	if (!cache->has_thread)
		work(cache);
}

const char *cache_finish(struct cache *cache)
{
	join(cache);
	return cache->failure.code ? cache->failure.message : NULL;
}

void cache_free(struct cache *cache)
{
	if (!cache)
		return;
	join(cache);
	vec_free(&cache->queue);
	free(cache);
}
