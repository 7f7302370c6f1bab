#include "src/record/host/proc.h"

#include "support/maps.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

bool proc_read(char *text, size_t size, const char *path_format, ...)
{
	char path[PATH_MAX];
	ssize_t length;
	va_list args;
	int fd;

	va_start(args, path_format);
	vsnprintf(path, sizeof(path), path_format, args);
	va_end(args);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	length = read(fd, text, size - 1);
	close(fd);
	if (length < 0)
		return false;
	text[length - (length && text[length - 1] == '\n')] = '\0';
	return true;
}

long proc_status(pid_t pid, const char *key)
{
	char status[8192], line_start[32];
	const char *line;

	snprintf(line_start, sizeof(line_start), "\n%s:", key);
	if (!proc_read(status, sizeof(status), "/proc/%d/status", pid))
		return -1;
	line = strstr(status, line_start);
	return line ? strtol(line + strlen(line_start), NULL, 10) : -1;
}

static int list_numbers(const char *path, bool without_own_fd, id_list *ids,
			struct pttrace_error *error)
{
	DIR *folder = opendir(path);
	bool enough_memory = true;

	if (!folder)
		return error_os(error, errno, "cannot read %s", path);
	ids->count = 0;
	for (struct dirent *entry; enough_memory && (entry = readdir(folder));) {
		int32_t id = strtol(entry->d_name, NULL, 10);

		if (entry->d_name[0] != '.' && !(without_own_fd && id == dirfd(folder)))
			enough_memory = vec_push(ids, id);
	}
	closedir(folder);
	return enough_memory ? 0 : error_nomem(error);
}

int proc_threads(pid_t pid, id_list *tids, struct pttrace_error *error)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return list_numbers(path, false, tids, error);
}

int proc_own_descriptors(id_list *fds, struct pttrace_error *error)
{
	return list_numbers("/proc/self/fd", true, fds, error);
}

/* None on a kernel without CONFIG_PROC_CHILDREN. */
int proc_own_children(id_list *pids, struct pttrace_error *error)
{
	char text[4096] = "", *at = text;

	proc_read(text, sizeof(text), "/proc/thread-self/children");
	pids->count = 0;
	for (int32_t pid; (pid = strtol(at, &at, 10));)
		if (!vec_push(pids, pid))
			return error_nomem(error);
	return 0;
}

int proc_cpus(const char *kind, id_list *cpus, struct pttrace_error *error)
{
	char text[4096], *at = text;

	if (!proc_read(text, sizeof(text), "/sys/devices/system/cpu/%s", kind))
		return error_os(error, errno, "cannot read /sys/devices/system/cpu/%s", kind);
	cpus->count = 0;
	for (; isdigit((unsigned char)*at); at += *at == ',') {
		long first = strtol(at, &at, 10);
		long last = *at == '-' ? strtol(at + 1, &at, 10) : first;

		for (long cpu = first; cpu <= last; cpu++)
			if (!vec_push(cpus, cpu))
				return error_nomem(error);
	}
	return 0;
}

bool proc_has_capability(int capability)
{
	struct __user_cap_header_struct self = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &self, sets) &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static bool parse_executable_mapping(char *line, struct perf_mapping *mapping)
{
	struct maps_line parsed;

	if (!maps_parse_line(line, &parsed) || !parsed.is_executable)
		return false;
	*mapping = (struct perf_mapping){
		.start = parsed.start,
		.size = parsed.end - parsed.start,
		.offset = parsed.offset,
		.path = *parsed.path ? parsed.path : "//anon",
		.major = parsed.major,
		.minor = parsed.minor,
		.inode = parsed.inode,
	};
	return true;
}

int proc_mappings(pid_t pid, mapping_callback *visit, void *context, struct pttrace_error *error)
{
	char path[32], *line = NULL;
	size_t capacity = 0;
	int result = 0;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	maps = fopen(path, "re");
	if (!maps)
		return error_os(error, errno, "cannot read %s", path);
	while (!result && getline(&line, &capacity, maps) > 0) {
		struct perf_mapping mapping;

		if (parse_executable_mapping(line, &mapping))
			result = visit(context, &mapping, error);
	}
	free(line);
	fclose(maps);
	return result;
}
