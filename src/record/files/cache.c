/* perf's layout: ~/.debug/PATH/BUILD-ID/elf, and a link to its folder at
 * ~/.debug/.build-id/BU/ILD-ID. A file with a symbol table is also elf-CHECKSUM there. */
#include "src/record/files/cache.h"

#include "src/record/host/user.h"
#include "support/files.h"
#include "support/vec.h"
#include "symbolize/elf/build_id.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct cache {
	struct record_user user;
	char root[PATH_MAX]; /* "" if the user has none */
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock;
	saved_file_list queue;
	bool working;

	/* The thread's, while there is one. */
	struct pttrace_error failure;
	saved_file_list left;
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

/* Copies @fd, or links the cache's own file @original if that is not NULL. Never a link to a file
 * outside, which cp would change along with it. The file gets its name only once it is whole. */
static int place_file(int folder, const char *name, int fd, off_t size, const char *original)
{
	char temporary[PATH_MAX];
	int result = 0, cause;

	path_printf(temporary, "%s.%d.tmp", name, getpid());
	unlinkat(folder, temporary, 0);
	if (!original || linkat(folder, original, folder, temporary, 0)) {
		int copy = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

		if (copy < 0)
			return -1;
		result = copy_contents(copy, fd, size);
		close(copy);
	}
	if (!result)
		result = renameat(folder, temporary, folder, name);
	cause = errno;
	unlinkat(folder, temporary, 0);
	errno = cause;
	return result;
}

/* perf and earlier releases put hard links here, which may since have been overwritten. A stripped
 * file has the build-id of the whole one, which is the better to keep. */
static bool has_good_copy(int folder, const char *name, const struct saved_file *file,
			  const struct stat *status)
{
	struct elf_file copy = { 0 };
	struct build_id id = { 0 };
	const char *problem;
	struct stat saved;
	int fd = open_regular_at(folder, name, 0, &problem);

	if (fd < 0)
		return false;
	if (!fstat(fd, &saved) && !is_same_file(&saved, status) &&
	    saved.st_size >= status->st_size && !elf_file_read(&copy, fd, NULL))
		id = elf_file_identity(&copy);
	elf_file_close(&copy);
	close(fd);
	return build_id_equal(&id, &file->build_id);
}

static int store_in(int folder, const struct saved_file *file)
{
	struct version_text suffix = version_suffix(file->symbols);
	const char *version = file->symbols.checksum ? suffix.text + 1 : NULL;
	const char *name = *file->path == '/' ? "elf" : "vdso";
	struct stat status, saved;

	if (fstat(file->fd, &status))
		return -1;
	if (version && (fstatat(folder, version, &saved, 0) || saved.st_size < status.st_size) &&
	    place_file(folder, version, file->fd, status.st_size, NULL))
		return -1;
	if (has_good_copy(folder, name, file, &status))
		return 0;
	return place_file(folder, name, file->fd, status.st_size, version);
}

/* Returns the folder for the file's build-id, or -1. */
static int open_folder(int root, const struct saved_file *file)
{
	struct build_id_text id = build_id_text(&file->build_id);
	char link[PATH_MAX], target[PATH_MAX];
	int folder;

	build_id_path(link, ".", &file->build_id, "");
	folder = openat(root, link, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder >= 0)
		return folder;
	errno = ENAMETOOLONG;
	if (!path_printf(target, "../../%s/%s/", file->path + (*file->path == '/'), id.hex) ||
	    make_parents(root, target + strlen("../../")) || make_parents(root, link))
		return -1;
	target[strlen(target) - 1] = '\0';
	unlinkat(root, link, 0);
	if (symlinkat(target, root, link) && errno != EEXIST)
		return -1;
	return openat(root, link, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool save(struct cache *cache, const struct saved_file *file)
{
	const char *path = cache->root;
	struct stat status;
	int root, folder;
	bool saved;

	mkdir(path, 0700);
	/* A user without a home, such as nobody, has no cache and expects none. */
	if (lstat(path, &status) || strstr(file->path, "/../"))
		return false;
	/* Root follows nothing that someone else has put there, as in /tmp. */
	if (!cache->user.uid && status.st_uid) {
		error_set(&cache->failure, PTTRACE_EIO,
			  "%s is another user's, so nothing is saved in it", path);
		return false;
	}
	root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	folder = root < 0 ? -1 : open_folder(root, file);
	saved = folder >= 0 && !store_in(folder, file);
	if (!saved && !cache->failure.code)
		error_os(&cache->failure, errno, "cannot save %s in %s", file->path, path);
	if (folder >= 0)
		close(folder);
	if (root >= 0)
		close(root);
	return saved;
}

static bool take_next(struct cache *cache, struct saved_file *file)
{
	bool taken;

	pthread_mutex_lock(&cache->lock);
	taken = cache->working = cache->queue.count;
	if (taken)
		*file = cache->queue.items[--cache->queue.count];
	pthread_mutex_unlock(&cache->lock);
	return taken;
}

static void *work(void *context)
{
	struct cache *cache = context;
	struct saved_file file;

	user_borrow_rights(&cache->user);
	while (take_next(cache, &file))
		if (save(cache, &file) || !vec_push(&cache->left, file))
			close(file.fd);
	user_return_rights(&cache->user);
	return NULL;
}

static void join(struct cache *cache)
{
	if (cache->has_thread)
		pthread_join(cache->thread, NULL);
	cache->has_thread = false;
}

void cache_add(struct cache *cache, struct saved_file file)
{
	bool queued, was_working;

	file.fd = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
	pthread_mutex_lock(&cache->lock);
	queued = file.fd >= 0 && vec_push(&cache->queue, file);
	was_working = cache->working;
	cache->working = true;
	pthread_mutex_unlock(&cache->lock);

	if (!queued && file.fd >= 0)
		close(file.fd);
	if (was_working)
		return;
	join(cache);
	cache->has_thread = !pthread_create(&cache->thread, NULL, work, cache);
	if (!cache->has_thread)
		work(cache);
}

const saved_file_list *cache_finish(struct cache *cache, const char **problem)
{
	join(cache);
	*problem = cache->failure.code ? cache->failure.message : NULL;
	return &cache->left;
}

void cache_free(struct cache *cache)
{
	if (!cache)
		return;
	join(cache);
	for (size_t i = 0; i < cache->left.count; i++)
		close(cache->left.items[i].fd);
	vec_free(&cache->left);
	vec_free(&cache->queue);
	free(cache);
}
