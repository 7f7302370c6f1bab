#include "src/record/kernel/plan.h"

#include "src/record/kernel/syscalls.h"
#include "support/error.h"
#include "support/glob.h"
#include "support/text.h"

#include <string.h>
#include <sys/utsname.h>

#define MODULE_PREFIX ":mod:"

/* tracefs gives other characters a meaning: "f:traceoff" plants a trigger, "!f" removes. */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.*?[]-"

static bool name_handlers(struct kernel_target *target, struct arena *arena)
{
	/* A handler without arguments has all three names, and ftrace knows it by any one. */
	static const char *const prefixes[] = { "__x64_sys_", "__do_sys_", "__ia32_sys_" };

	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		target->globs[i] =
			arena_printf(arena, "%s%s", prefixes[i], syscall_handler(target->syscall));
		if (!target->globs[i])
			return false;
	}
	return true;
}

static int add_target(struct kernel_plan *plan, char *text, struct arena *arena,
		      struct pttrace_error *error)
{
	bool is_module = starts_with(text, MODULE_PREFIX);
	char *name = is_module ? text + strlen(MODULE_PREFIX) : text;
	struct kernel_target target = { text, syscall_number(ABI_X86_64, text), { text } };

	if (!*name || name[strspn(name, NAME_CHARACTERS)] || strchr("0123456789", *name))
		return error_set(error, PTTRACE_EINVAL,
				 "--kernel takes system calls, kernel functions or :mod:NAME, "
				 "not '%s'",
				 text);
	if (plan->targets.count && is_module != plan->targets_are_modules)
		return error_set(error, PTTRACE_EINVAL,
				 "--kernel takes modules or functions, not both");
	plan->targets_are_modules = is_module;
	for (char *dash; is_module && (dash = strchr(name, '-'));)
		*dash = '_';
	if (target.syscall >= 0 && !name_handlers(&target, arena))
		return error_nomem(error);
	return vec_push(&plan->targets, target) ? 0 : error_nomem(error);
}

int kernel_plan_make(struct kernel_plan *plan, const struct record_options *options, bool has_calls,
		     struct arena *arena, struct pttrace_error *error)
{
	bool graph = options->kernel || options->kernel_depth || options->kernel_filter;
	struct utsname system;
	char *list;

	*plan = (struct kernel_plan){
		.all_tasks = options->all_tasks,
		.markers = options->markers,
		.spans_are_frames = !graph && !has_calls,
		.graph = graph,
		.sections = options->sections,
		.depth = options->kernel_depth,
		.filter = options->kernel_filter,
		.count_is_raised = !uname(&system) && strverscmp(system.release, "5.16") >= 0,
	};
	if (options->markers && !options->argv)
		return error_set(error, PTTRACE_EINVAL,
				 "--markers needs a program to start: one that is running already "
				 "writes to the machine's trace_marker, not to a private one");
	if (!options->kernel_target)
		return 0;
	list = arena_printf(arena, "%s", options->kernel_target);
	if (!list)
		return error_nomem(error);
	while (list)
		if (add_target(plan, strsep(&list, ","), arena, error))
			return -1;
	return 0;
}

void kernel_plan_free(struct kernel_plan *plan)
{
	vec_free(&plan->targets);
}

void kernel_plan_use_syscalls(struct kernel_plan *plan)
{
	plan->graph = false;
	plan->syscalls = true;
	for (size_t i = 0; i < plan->targets.count; i++)
		if (plan->targets.items[i].syscall < 0)
			plan->targets.count = 0;
}

bool kernel_plan_has_syscall(const struct kernel_plan *plan, const char *name)
{
	for (size_t i = 0; name && i < plan->targets.count; i++)
		if (strcmp(plan->targets.items[i].text, name) == 0)
			return true;
	return !plan->targets.count;
}

bool kernel_plan_has_root(const struct kernel_plan *plan, const char *function)
{
	for (size_t i = 0; i < plan->targets.count; i++)
		if (glob_matches_any(plan->targets.items[i].globs, function))
			return true;
	return !plan->targets.count || plan->targets_are_modules;
}
