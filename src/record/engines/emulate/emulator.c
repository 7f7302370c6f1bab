#include "src/record/engines/emulate/emulator.h"

#include "src/record/engines/emulate/shared.h"
#include "src/record/host/plugin.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EMULATOR "qemu-x86_64"

/* The program may change its folder, so only the absolute parts of PATH count. */
int emulator_find(char *path, size_t size, struct pttrace_error *error)
{
	const char *folders = getenv("PATH");
	char list[2 * PATH_MAX], *rest = list;

	snprintf(list, sizeof(list), "%s:/usr/bin", folders ? folders : "");
	while (rest) {
		const char *folder = strsep(&rest, ":");

		snprintf(path, size, "%s/" EMULATOR, folder);
		if (folder[0] == '/' && !access(path, X_OK))
			return 0;
	}
	return error_set(error, PTTRACE_EUNAVAILABLE,
			 EMULATOR " is not installed; install the package qemu-user");
}

/* Returns its wait status, or -1 with errno set. What it prints goes to @output. */
static int run_with_plugin(const char *path, int plugin, int output)
{
	char option[] = "/proc/self/fd/0," CHECK_ARGUMENT;
	char *argv[] = { (char *)path, "-plugin", option, "/dev/null", NULL };
	posix_spawn_file_actions_t actions;
	int status = -1;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, plugin, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	errno = posix_spawn(&child, path, &actions, NULL, argv, (char *[]){ NULL });
	if (!errno)
		TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	posix_spawn_file_actions_destroy(&actions);
	return status;
}

static int explain(const char *path, int status, int output, struct pttrace_error *error)
{
	char said[200] = "";

	if (status < 0)
		snprintf(said, sizeof(said), "%s", strerror(errno));
	else if (pread(output, said, sizeof(said) - 1, 0) <= 0)
		snprintf(said, sizeof(said), "it ended without a message");
	said[strcspn(said, ";\n")] = '\0';
	return error_set(
		error, PTTRACE_EUNAVAILABLE,
		"%s cannot load pttrace's plugin (%s); put first in PATH a dynamically linked QEMU 7.2 to 11.0 (plugin API 1 to 6) that was built with --enable-plugins",
		path, said);
}

int emulator_check(const char *path, struct pttrace_error *error)
{
	char *plugin_path = record_find_plugin(PLUGIN, error);
	int plugin, output, status = -1, result = 0;

	if (!plugin_path)
		return -1;
	plugin = open(plugin_path, O_RDONLY | O_CLOEXEC);
	output = memfd_create("output", MFD_CLOEXEC);
	if (plugin >= 0 && output >= 0)
		status = run_with_plugin(path, plugin, output);
	if (status != W_EXITCODE(CHECK_PASSED, 0))
		result = explain(path, status, output, error);
	close(output);
	close(plugin);
	free(plugin_path);
	return result;
}
