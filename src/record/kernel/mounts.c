#include "src/record/kernel/mounts.h"

#include "src/record/host/mount_api.h"
#include "src/record/host/user.h"
#include "support/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRACING "/sys/kernel/tracing"
#define DEBUG "/sys/kernel/debug"

static const struct usual_path {
	const char *mount_point, *folder, *file;
} paths[] = {
	{ TRACING, TRACING, TRACING "/trace_marker" },
	{ DEBUG, DEBUG "/tracing", DEBUG "/tracing/trace_marker" },
};

static bool can_reach(const char *file, const struct record_user *user)
{
	int fd;

	user_borrow_rights(user);
	fd = open(file, O_PATH | O_CLOEXEC);
	user_return_rights(user);
	return fd >= 0 && !close(fd);
}

/* Where the user would see nothing of tracefs, makes a folder that holds only this file. */
static int make_room(const struct usual_path *path)
{
	if (mount("pttrace", path->mount_point, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC,
		  "mode=755") ||
	    (mkdir(path->folder, 0) && errno != EEXIST) || chmod(path->folder, 0755))
		return -1;
	return mknod(path->file, S_IFREG, 0);
}

/* Makes a detached mount of the file for each path. */
static int clone_marker(const char *instance, int trees[], size_t count)
{
	bool borrowed = access(TRACING "/instances", F_OK) != 0;
	char file[PATH_MAX];

	if (borrowed && mount("nodev", TRACING, "tracefs", 0, NULL))
		return -1;
	snprintf(file, sizeof(file), TRACING "/instances/%s/trace_marker", instance);
	/* Only root can enter the instance's own folder. The program may change its user. */
	if (chmod(file, 0222))
		return -1;
	for (size_t i = 0; i < count; i++) {
		trees[i] = mount_clone(file);
		if (trees[i] < 0)
			return -1;
	}
	return borrowed ? umount2(TRACING, MNT_DETACH) : 0;
}

int mounts_redirect_markers(const char *instance, const struct record_user *user,
			    struct pttrace_error *error)
{
	enum {
		COUNT = COUNT_OF(paths)
	};
	int trees[COUNT];

	/* Only /sys is cut off, so that what the program mounts elsewhere is seen as ever. */
	if (unshare(CLONE_NEWNS) || mount(NULL, "/sys", NULL, MS_REC | MS_SLAVE, NULL))
		return error_os(error, errno, "--markers: cannot make a mount namespace");
	if (clone_marker(instance, trees, COUNT))
		return error_os(error, errno, "--markers: cannot mount the private trace_marker");
	for (size_t i = 0; i < COUNT; i++) {
		const struct usual_path *path = &paths[i];

		if (access(path->mount_point, F_OK))
			continue;
		if ((!can_reach(path->file, user) && make_room(path)) ||
		    mount_attach(trees[i], path->file))
			return error_os(error, errno, "--markers: cannot mount over %s",
					path->file);
	}
	return 0;
}
