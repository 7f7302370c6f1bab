#include "src/record/engines/emulate/program.h"

#include "support/text.h"
#include "support/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* With ERMS, the C library copies and fills by `rep movsb` and `rep stosb`, which QEMU runs as a
 * block for each byte. */
#define CPU_MODEL "max,-erms,-fsrm"

#define STACK_MIN (1 << 20)
#define STACK_MAX (1 << 30)

bool elf_headers_read(int fd, struct elf_headers *headers)
{
	Elf64_Ehdr *file = &headers->file;
	ssize_t size;

	if (pread(fd, file, sizeof(*file), 0) != sizeof(*file) ||
	    memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 || file->e_ident[EI_CLASS] != ELFCLASS64 ||
	    file->e_machine != EM_X86_64 || (file->e_type != ET_EXEC && file->e_type != ET_DYN) ||
	    file->e_phentsize != sizeof(Elf64_Phdr) || file->e_phnum > SEGMENTS_MAX)
		return false;
	size = file->e_phnum * sizeof(Elf64_Phdr);
	return pread(fd, headers->segments, size, file->e_phoff) == size;
}

const Elf64_Phdr *elf_segment(const struct elf_headers *headers, uint32_t type)
{
	for (unsigned i = 0; i < headers->file.e_phnum; i++)
		if (headers->segments[i].p_type == type)
			return &headers->segments[i];
	return NULL;
}

static bool may_execute(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) &&
	       !faccessat(AT_FDCWD, path, X_OK, AT_EACCESS);
}

static bool has_loader(int fd, const struct elf_headers *headers)
{
	const Elf64_Phdr *loader = elf_segment(headers, PT_INTERP);
	char path[PATH_MAX] = "";

	return !loader ||
	       (pread(fd, path, sizeof(path) - 1, loader->p_offset) > 0 && may_execute(path));
}

static bool gains_privileges(int fd)
{
	struct statvfs mount;
	struct stat status;

	if (fstat(fd, &status) || fstatvfs(fd, &mount) || mount.f_flag & ST_NOSUID ||
	    prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		return false;
	return (status.st_mode & S_ISUID && status.st_uid != geteuid()) ||
	       (status.st_mode & S_ISGID && status.st_mode & S_IXGRP &&
		status.st_gid != getegid()) ||
	       (geteuid() && fgetxattr(fd, "security.capability", NULL, 0) > 0);
}

static bool read_section(int fd, const struct elf_headers *headers, unsigned index,
			 Elf64_Shdr *section)
{
	return index < headers->file.e_shnum &&
	       pread(fd, section, sizeof(*section),
		     headers->file.e_shoff + index * sizeof(*section)) == sizeof(*section);
}

/* The caller frees it. A NUL follows the contents. */
static void *read_contents(int fd, const Elf64_Shdr *section)
{
	char *bytes = section->sh_size < INT_MAX ? calloc(1, section->sh_size + 1) : NULL;

	if (bytes &&
	    pread(fd, bytes, section->sh_size, section->sh_offset) == (ssize_t)section->sh_size)
		return bytes;
	free(bytes);
	return NULL;
}

static bool has_sanitizer_symbol(int fd, const Elf64_Shdr *table, const Elf64_Shdr *strings)
{
	Elf64_Sym *symbols = read_contents(fd, table);
	char *names = read_contents(fd, strings);
	bool found = false;

	for (size_t i = 0; symbols && names && !found && i < table->sh_size / sizeof(*symbols); i++)
		found = symbols[i].st_name < strings->sh_size &&
			ELF64_ST_BIND(symbols[i].st_info) != STB_WEAK &&
			starts_with(names + symbols[i].st_name, "__") &&
			!fnmatch("__[almt]san_init", names + symbols[i].st_name, 0);
	free(names);
	free(symbols);
	return found;
}

static bool uses_sanitizer(int fd, const struct elf_headers *headers)
{
	Elf64_Shdr table, strings;

	for (unsigned i = 0; read_section(fd, headers, i, &table); i++)
		if (table.sh_type == SHT_DYNSYM)
			return read_section(fd, headers, table.sh_link, &strings) &&
			       has_sanitizer_symbol(fd, &table, &strings);
	return false;
}

/* QEMU opens the path again for /proc/self/exe, from any folder. Links stay, for programs that go
 * by their name, except those that would mean something else in the new process. */
static bool set_path(struct program *program, const char *path)
{
	char folder[PATH_MAX];

	if (path[0] != '/')
		return getcwd(folder, sizeof(folder)) &&
		       snprintf(program->path, PATH_MAX, "%s/%s", folder, path) < PATH_MAX;
	if (starts_with(path, "/proc/") || starts_with(path, "/dev/fd/"))
		return realpath(path, program->path);
	return snprintf(program->path, PATH_MAX, "%s", path) < PATH_MAX;
}

static bool take_program(struct program *program, const char *path, int fd, const char *start)
{
	struct elf_headers headers;

	if (!elf_headers_read(fd, &headers)) {
		if (!memcmp(start, ELFMAG, SELFMAG))
			program->obstacle = "it is not an x86-64 program";
	} else if (gains_privileges(fd)) {
		program->obstacle = "it gains privileges";
	} else if (uses_sanitizer(fd, &headers)) {
		program->obstacle =
			"its sanitizer reserves more memory than the emulator can keep track of";
	} else if (!set_path(program, path)) {
		program->obstacle = "its file has no path";
	} else {
		program->is_fixed = headers.file.e_type == ET_EXEC;
		return has_loader(fd, &headers);
	}
	return false;
}

/* Splits a #! line as Linux does: the interpreter, and all the rest as one argument. */
static const char *take_script(struct program *program, const char *path, char *line)
{
	char *end = strchrnul(line, '\n'), *interpreter = line + 2 + strspn(line + 2, " \t");
	char *argument = interpreter + strcspn(interpreter, " \t\n");

	if (argument == interpreter || argument == line + SCRIPT_LINE_MAX)
		return NULL;
	if (end == line + SCRIPT_LINE_MAX)
		end--;
	while (end > argument && (end[-1] == ' ' || end[-1] == '\t'))
		end--;
	*end = '\0';
	if (!program->word_count)
		program->words[program->word_count++] = path;
	if (argument < end) {
		*argument++ = '\0';
		program->words[program->word_count++] = argument + strspn(argument, " \t");
	}
	program->words[program->word_count++] = interpreter;
	return interpreter;
}

bool program_find(struct program *program, const char *path)
{
	memset(program, 0, sizeof(*program));
	program->name = basename(path);
	for (unsigned level = 0; path && may_execute(path); level++) {
		int fd = open(path, O_RDONLY | O_CLOEXEC);
		char *line = program->lines[level];
		bool is_script, found;

		if (fd < 0) {
			program->obstacle = "its file cannot be read";
			return false;
		}
		is_script = read(fd, line, SCRIPT_LINE_MAX) > 2 && !memcmp(line, "#!", 2);
		found = !is_script && take_program(program, path, fd, line);
		close(fd);
		if (!is_script || level == SCRIPTS_MAX)
			return found;
		path = take_script(program, path, line);
	}
	return false;
}

static size_t count_strings(char *const *strings)
{
	size_t count = 0;

	while (strings && strings[count])
		count++;
	return count;
}

static void free_strings(char **strings)
{
	for (size_t i = 0; strings && strings[i]; i++)
		free(strings[i]);
	free(strings);
}

static char **hide_environment(char *const *envp)
{
	size_t count = count_strings(envp);
	char **hidden = calloc(count + 1, sizeof(*hidden));

	for (size_t i = 0; hidden && i < count; i++) {
		if (asprintf(&hidden[i], HIDDEN_VARIABLE "%s", i, envp[i]) < 0) {
			hidden[i] = NULL;
			free_strings(hidden);
			return NULL;
		}
	}
	return hidden;
}

/* The plugin goes by descriptor too, since the program may have become a user who cannot reach
 * its folder. */
static void describe_plugin(char *text, size_t size, const struct program *program,
			    const struct handover *handover)
{
	const int *files = handover->files;
	uint64_t name[2] = { 0 };

	memcpy(name, program->name, strnlen(program->name, sizeof(name) - 1));
	snprintf(text, size, "/proc/self/fd/%d," HANDOVER_FORMAT, files[HANDED_PLUGIN],
		 files[HANDED_PLUGIN], files[HANDED_SETTINGS], files[HANDED_CHANNEL],
		 handover->slot, handover->signal_mask, name[0], name[1]);
}

/* QEMU would end the process if it could not open the plugin. */
static bool pass_descriptors(const struct handover *handover)
{
	char path[40];

	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", handover->files[HANDED_PLUGIN]);
	for (int i = 0; i < HANDED_COUNT; i++)
		if (fcntl(handover->files[i], F_SETFD, 0))
			return false;
	return !faccessat(AT_FDCWD, path, R_OK, AT_EACCESS);
}

/* QEMU's stack cannot grow, and it takes no limit to mean 8 MiB. */
static void describe_stack(char *text, size_t size)
{
	struct rlimit limit = { STACK_MAX, STACK_MAX };

	getrlimit(RLIMIT_STACK, &limit);
	if (limit.rlim_cur > STACK_MAX)
		limit.rlim_cur = STACK_MAX;
	snprintf(text, size, "%llu",
		 (unsigned long long)(limit.rlim_cur < STACK_MIN ? STACK_MIN : limit.rlim_cur));
}

void program_exec(const struct program *program, const char *emulator,
		  const struct handover *handover, char *const *argv, char *const *envp)
{
	size_t given = count_strings(argv), words = program->word_count, count;
	const char *first = words ? program->words[--words] : given ? argv[0] : "";
	char plugin[160], stack[24];
	const char *options[] = { emulator,  "-0", first, "-plugin", plugin, "-cpu",
				  CPU_MODEL, "-s", stack, "-B",      "0" };
	const char **command = calloc(1, sizeof(options) + (words + given + 2) * sizeof(*command));
	char **hidden = hide_environment(envp);
	int cause = ENOMEM;

	if (command && hidden) {
		describe_plugin(plugin, sizeof(plugin), program, handover);
		describe_stack(stack, sizeof(stack));
		memcpy(command, options, sizeof(options));
		/* -B 0 gives the program the addresses that the plugin sees. For one that can be
		 * anywhere, QEMU does that anyway, and refuses the option. */
		count = COUNT_OF(options) - (program->is_fixed ? 0 : 2);
		command[count++] = program->path;
		while (words)
			command[count++] = program->words[--words];
		for (size_t i = 1; i < given; i++)
			command[count++] = argv[i];
		command[count] = NULL;
		if (pass_descriptors(handover))
			execve(emulator, (char *const *)command, hidden);
		cause = errno;
	}
	free(command);
	free_strings(hidden);
	errno = cause;
}
