#include "src/record/engines/uprobe/shadow_stack.h"

#include "support/glob.h"

#include <stdio.h>

/* glibc does so only after the loader's last hook. */
static bool turns_one_on(const char *variable)
{
	return glob_matches("GLIBC_TUNABLES=*glibc.cpu.hwcaps*[=,]SHSTK*", variable);
}

static bool has_entry(pid_t pid, const char *file, int separator, bool (*is_wanted)(const char *))
{
	char path[48], *entry = NULL;
	bool found = false;
	size_t size = 0;
	FILE *entries;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	entries = fopen(path, "re");
	if (!entries)
		return false;
	while (!found && getdelim(&entry, &size, separator, entries) > 0)
		found = is_wanted(entry);
	free(entry);
	fclose(entries);
	return found;
}

static bool says_enabled(const char *line)
{
	return glob_matches("x86_Thread_features:*shstk*", line);
}

bool shadow_stack_in_process(pid_t pid)
{
	return has_entry(pid, "status", '\n', says_enabled) ||
	       has_entry(pid, "environ", '\0', turns_one_on);
}

int shadow_stack_check(const struct recorder *recorder, struct pttrace_error *error)
{
	bool found = false;

	for (char *const *variable = recorder->command.envp; variable && *variable; variable++)
		found |= turns_one_on(*variable);
	for (size_t i = 0; i < recorder->attached.count; i++)
		found |= shadow_stack_in_process(recorder->attached.items[i]);
	if (!found)
		return 0;
	return error_set(
		error, PTTRACE_EUNAVAILABLE,
		"probes would kill a program that uses a shadow stack; take SHSTK out of GLIBC_TUNABLES, or use another engine");
}
