/* A pid cannot tell whether a run is alive: pids are reused, and differ between containers. So each
 * run locks one byte of tracefs's root folder, which all mounts share, and puts the byte's number
 * in its name. The kernel drops the lock however the run ends. */
#include "src/record/host/tracefs.h"

#include "src/record/host/mount_api.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/vfs.h>
#include <tracefs.h>
#include <unistd.h>

#define PREFIX "pttrace_"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static void close_keeping_errno(int fd)
{
	int errnum = errno;

	if (fd >= 0)
		close(fd);
	errno = errnum;
}

static int open_mounted(void)
{
	int root = open("/sys/kernel/tracing", FOLDER_FLAGS);
	struct statfs kind;

	if (root >= 0 && !fstatfs(root, &kind) && kind.f_type == TRACEFS_MAGIC)
		return root;
	close_keeping_errno(root);
	return -1;
}

static int mount_detached(void)
{
	int mount = mount_new("tracefs"), root = mount < 0 ? -1 : openat(mount, ".", FOLDER_FLAGS);

	close_keeping_errno(mount);
	return root;
}

static struct flock token_lock(short type, uint32_t token)
{
	return (struct flock){ .l_type = type, .l_whence = SEEK_SET, .l_start = token, .l_len = 1 };
}

static bool is_abandoned(const struct tracefs *tracefs, const char *name)
{
	char token[9];
	struct flock lock;

	if (sscanf(name, PREFIX "%*[0-9]_%8[0-9a-f]", token) != 1 || strlen(token) != 8)
		return false;
	lock = token_lock(F_WRLCK, strtoul(token, NULL, 16));
	/* Our own lock does not conflict with our question, so our own things count too. */
	return !fcntl(tracefs->root, F_OFD_GETLK, &lock) && lock.l_type == F_UNLCK;
}

static DIR *open_folder(int parent, const char *name)
{
	int fd = openat(parent, name, FOLDER_FLAGS);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (!folder)
		close_keeping_errno(fd);
	return folder;
}

/* What cannot be removed now is left to a later run, so both of these ignore errors. */
static void remove_instance(const struct tracefs *tracefs, int parent, const char *name)
{
	(void)tracefs;
	unlinkat(parent, name, AT_REMOVEDIR);
}

static void remove_probes(const struct tracefs *tracefs, int parent, const char *group)
{
	struct dirent **events;
	int count = scandirat(parent, group, &events, NULL, NULL);

	if (count < 0)
		return;
	for (int i = 0; i < count; i++) {
		char command[2 * NAME_MAX + 8];

		snprintf(command, sizeof(command), "-:%s/%s\n", group, events[i]->d_name);
		if (events[i]->d_type == DT_DIR && events[i]->d_name[0] != '.')
			tracefs_instance_file_append(tracefs->top, "uprobe_events", command);
		free(events[i]);
	}
	free(events);
}

static void clear_folder(const struct tracefs *tracefs, const char *path,
			 void (*remove)(const struct tracefs *, int, const char *))
{
	DIR *folder = open_folder(tracefs->root, path);

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (is_abandoned(tracefs, entry->d_name))
			remove(tracefs, dirfd(folder), entry->d_name);
	closedir(folder);
}

static void clear_abandoned(const struct tracefs *tracefs)
{
	clear_folder(tracefs, "instances", remove_instance);
	clear_folder(tracefs, "events", remove_probes);
}

static int claim_name(struct tracefs *tracefs)
{
	struct flock lock;
	uint32_t token;

	if (getrandom(&token, sizeof(token), GRND_INSECURE) < 0)
		return -1;
	snprintf(tracefs->name, sizeof(tracefs->name), PREFIX "%d_%08x", getpid(), token);
	lock = token_lock(F_RDLCK, token);
	return fcntl(tracefs->root, F_OFD_SETLK, &lock);
}

static void explain_failure(int errnum, struct pttrace_error *error)
{
	bool refused = errnum == EPERM || errnum == EACCES || errnum == EROFS;

	if (refused && geteuid())
		error_format(error, PTTRACE_EUNAVAILABLE, 0, "tracefs needs root; use sudo");
	else if (errnum == EROFS)
		error_format(
			error, PTTRACE_EUNAVAILABLE, 0,
			"tracefs is mounted read-only; remount it, or in Docker add `--privileged`");
	else if (refused)
		error_format(
			error, PTTRACE_EUNAVAILABLE, 0,
			"this root lacks CAP_SYS_ADMIN, or a security policy denies it tracefs; in Docker add `--cap-add SYS_ADMIN` or `--privileged`");
	else if (errnum == ENODEV || errnum == ENOSYS)
		error_format(error, PTTRACE_EUNAVAILABLE, 0, "this kernel has no tracefs");
	else
		error_format(error, PTTRACE_EIO, errnum, "cannot open tracefs");
}

struct tracefs_instance *tracefs_instance_named(const struct tracefs *tracefs, const char *name)
{
	char root[32];

	/* Given no folder, libtracefs would mount one for the whole machine. */
	snprintf(root, sizeof(root), "/proc/self/fd/%d", tracefs->root);
	return tracefs_instance_alloc(root, name);
}

struct tracefs *tracefs_open(struct pttrace_error *error)
{
	struct tracefs *tracefs = calloc(1, sizeof(*tracefs));

	if (!tracefs) {
		error_nomem(error);
		return NULL;
	}
	tracefs->root = open_mounted();
	if (tracefs->root < 0)
		tracefs->root = mount_detached();
	if (tracefs->root < 0 || faccessat(tracefs->root, "tracing_on", W_OK, AT_EACCESS) ||
	    claim_name(tracefs) || !(tracefs->top = tracefs_instance_named(tracefs, NULL))) {
		explain_failure(errno, error);
		close_keeping_errno(tracefs->root);
		free(tracefs);
		return NULL;
	}
	clear_abandoned(tracefs);
	return tracefs;
}

void tracefs_close(struct tracefs *tracefs)
{
	if (!tracefs)
		return;
	clear_abandoned(tracefs);
	tracefs_instance_free(tracefs->top);
	close(tracefs->root);
	free(tracefs);
}
