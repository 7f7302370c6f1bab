#include "src/record/files/jit_files.h"

#include "src/record/files/embed.h"
#include "src/record/host/proc.h"
#include "support/files.h"
#include "support/map.h"
#include "symbolize/jit.h"
#include "symbolize/jitdump.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* An open folder stays readable after its container has ended. */
struct folder {
	int fd;
	struct stat identity;
};

struct jit_process {
	pid_t pid, own_pid;
	int tmp;  /* one of the folders, or -1 */
	int dump; /* or -1 */
};

struct jit_files {
	struct record_user reader;
	time_t oldest;
	VEC(struct folder) folders;
	struct map processes; /* by pid */
};

struct jit_files *jit_files_new(const struct record_user *reader, bool launched)
{
	struct jit_files *files = malloc(sizeof(*files));

	/* File times come from a coarser clock. */
	if (files)
		*files = (struct jit_files){ *reader, launched ? time(NULL) - 1 : 0 };
	return files;
}

void jit_files_free(struct jit_files *files)
{
	struct jit_process *process;

	if (!files)
		return;
	for (size_t at = 0; (process = map_next(&files->processes, &at)); free(process))
		if (process->dump >= 0)
			close(process->dump);
	for (size_t i = 0; i < files->folders.count; i++)
		close(files->folders.items[i].fd);
	vec_free(&files->folders);
	map_free(&files->processes);
	free(files);
}

static int tmp_of(struct jit_files *files, pid_t pid)
{
	struct folder folder;
	char path[PATH_MAX];

	path_printf(path, "/proc/%d/root/tmp", pid);
	folder.fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder.fd < 0)
		folder.fd = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder.fd < 0 || fstat(folder.fd, &folder.identity))
		return -1;
	for (size_t i = 0; i < files->folders.count; i++) {
		if (is_same_file(&files->folders.items[i].identity, &folder.identity)) {
			close(folder.fd);
			return files->folders.items[i].fd;
		}
	}
	if (vec_push(&files->folders, folder))
		return folder.fd;
	close(folder.fd);
	return -1;
}

/* NSpid lists the process's id in each namespace, the innermost last. */
static pid_t own_pid_of(pid_t pid)
{
	char status[4096], *line = NULL;

	if (proc_read(status, sizeof(status), "/proc/%d/status", pid))
		line = strstr(status, "\nNSpid:");
	if (!line)
		return pid;
	*strchrnul(line + 1, '\n') = '\0';
	line = strrchr(line, '\t');
	return line ? (pid_t)strtol(line, NULL, 10) : pid;
}

static int open_dump(void *context, const struct perf_mapping *mapping, struct pttrace_error *error)
{
	struct jit_process *process = context;
	char path[PATH_MAX];

	(void)error;
	if (process->dump >= 0 || !is_jitdump_path(mapping->path))
		return 0;
	if (path_printf(path, "/proc/%d/root%s", process->pid, mapping->path))
		process->dump = jit_file_open_at(AT_FDCWD, path);
	if (process->dump < 0 && process->pid == process->own_pid)
		process->dump = jit_file_open_at(AT_FDCWD, mapping->path);
	return 0;
}

void jit_files_note(struct jit_files *files, pid_t pid, const struct perf_mapping *mapping)
{
	struct jit_process *process = map_get(&files->processes, pid);
	struct pttrace_error ignored;
	bool is_new = !process;

	if (is_new) {
		process = malloc(sizeof(*process));
		if (!process || !map_put(&files->processes, pid, process)) {
			free(process);
			return;
		}
		*process = (struct jit_process){ pid, own_pid_of(pid), tmp_of(files, pid), -1 };
	}
	user_borrow_rights(&files->reader);
	open_dump(process, mapping, &ignored);
	/* Not every engine reports a mapping whose code never runs. */
	if (is_new)
		proc_mappings(pid, open_dump, process, &ignored);
	user_return_rights(&files->reader);
}

static bool save(const struct jit_files *files, struct perf_writer *writer, enum jit_file kind,
		 pid_t pid, int fd)
{
	char name[PATH_MAX];
	struct stat status;

	jit_file_name(name, kind, pid);
	return fd < 0 || fstat(fd, &status) || status.st_mtime < files->oldest ||
	       embed_file(writer, name, fd);
}

bool jit_files_save(struct jit_files *files, struct perf_writer *writer)
{
	const struct jit_process *process;
	bool saved = true;

	for (size_t at = 0; (process = map_next(&files->processes, &at));) {
		char name[32];
		int map;

		snprintf(name, sizeof(name), "perf-%d.map", process->own_pid);
		user_borrow_rights(&files->reader);
		map = jit_file_open_at(process->tmp, name);
		user_return_rights(&files->reader);
		saved &= save(files, writer, JIT_MAP, process->pid, map);
		saved &= save(files, writer, JIT_DUMP, process->pid, process->dump);
		if (map >= 0)
			close(map);
	}
	return saved;
}
