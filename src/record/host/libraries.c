#include "src/record/host/libraries.h"

#include "src/record/host/proc.h"
#include "symbolize/elf/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct listing {
	struct arena *arena;
	path_list *paths;

	/* Only for a program that has yet to start. */
	const struct command *command;
	const struct record_user *user;
};

/* What is not a file, such as the vdso or a deleted library, is left out. */
static int add_path(const struct listing *listing, const char *path, struct pttrace_error *error)
{
	char real[PATH_MAX];
	const char *copy;

	if (!strchr(path, '/') || !realpath(path, real))
		return 0;
	for (size_t i = 0; i < listing->paths->count; i++)
		if (!strcmp(listing->paths->items[i], real))
			return 0;
	copy = arena_printf(listing->arena, "%s", real);
	return copy && vec_push(listing->paths, copy) ? 0 : error_nomem(error);
}

static int add_mapped(void *listing, const struct perf_mapping *mapping,
		      struct pttrace_error *error)
{
	return add_path(listing, mapping->path, error);
}

/* Leaves @loader empty for a program that has none. */
static void find_loader(const char *program, char loader[PATH_MAX])
{
	struct elf_file file = { 0 };
	const char *found = elf_file_open(&file, program) ? NULL : elf_file_interpreter(&file);

	snprintf(loader, PATH_MAX, "%s", found ? found : "");
	elf_file_close(&file);
}

static _Noreturn void run_loader(const struct listing *listing, const char *loader,
				 const char *program, int out)
{
	struct pttrace_error error;

	if (dup2(out, STDOUT_FILENO) >= 0 && dup2(out, STDERR_FILENO) >= 0 &&
	    !user_become(listing->user, &error))
		execle(loader, loader, "--list", program, NULL, listing->command->envp);
	_exit(1);
}

/* Each line is "\tNAME => PATH (0xADDRESS)" or "\tPATH (0xADDRESS)". */
static int read_loader_list(const struct listing *listing, FILE *list, struct pttrace_error *error)
{
	char line[2 * PATH_MAX];

	while (fgets(line, sizeof(line), list)) {
		char *arrow = strstr(line, " => "), *end = strrchr(line, '(');

		if (*line != '\t' || !end)
			continue;
		end[-1] = '\0';
		if (add_path(listing, arrow ? arrow + strlen(" => ") : line + 1, error))
			return -1;
	}
	return 0;
}

/* Only the loader knows its search rules. It runs none of the program's code for this. */
static int ask_loader(const struct listing *listing, const char *program,
		      struct pttrace_error *error)
{
	char loader[PATH_MAX];
	int ends[2], result;
	pid_t child;
	FILE *list;

	find_loader(program, loader);
	if (!*loader)
		return 0;
	if (pipe2(ends, O_CLOEXEC))
		return error_os(error, errno, "cannot run %s", loader);
	child = fork();
	if (!child)
		run_loader(listing, loader, program, ends[1]);
	list = child < 0 ? NULL : fdopen(ends[0], "r");
	result = list ? 0 : error_os(error, errno, "cannot run %s", loader);
	close(ends[1]);
	if (list) {
		result = read_loader_list(listing, list, error);
		fclose(list);
	} else {
		close(ends[0]);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
	return result;
}

int libraries_of_command(const struct command *command, const struct record_user *user,
			 struct arena *arena, path_list *paths, struct pttrace_error *error)
{
	struct listing listing = { arena, paths, command, user };

	if (add_path(&listing, command->path, error))
		return -1;
	return paths->count ? ask_loader(&listing, paths->items[0], error) : 0;
}

int libraries_of_process(pid_t pid, struct arena *arena, path_list *paths,
			 struct pttrace_error *error)
{
	struct listing listing = { arena, paths };
	char link[32];

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	if (add_path(&listing, link, error))
		return -1;
	return proc_mappings(pid, add_mapped, &listing, error);
}
