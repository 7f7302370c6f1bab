#include "src/record/kernel/tracer.h"

#include "src/record/kernel/guardian.h"
#include "src/record/kernel/syscalls.h"
#include "src/record/kernel/toplevel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILTER_BYTES 2048

/* A process that outlives the run can hold trace_marker open, and then the instance stays until a
 * later run removes it. It should cost nothing, and the process's writes should still succeed. */
static void quieten(const struct tracefs *tracefs)
{
	static const char *const settings[][2] = {
		{ "current_tracer", "nop" },
		{ "events/enable", "0" },
		{ "buffer_size_kb", "4" },
		{ "tracing_on", "1" },
	};
	struct tracefs_instance *instance = tracefs_instance_named(tracefs, tracefs->name);

	for (size_t i = 0; instance && i < COUNT_OF(settings); i++)
		tracefs_instance_file_write(instance, settings[i][0], settings[i][1]);
	tracefs_instance_free(instance);
}

static const char *instance_path(const struct tracefs *tracefs, char path[64])
{
	snprintf(path, 64, "instances/%s", tracefs->name);
	return path;
}

static bool remove_instance(const struct tracefs *tracefs)
{
	char path[64];

	return !unlinkat(tracefs->root, instance_path(tracefs, path), AT_REMOVEDIR) ||
	       errno == ENOENT;
}

/* The killed recorder's other files may be closed a moment after the one that woke us. */
static void clean_up_after_kill(void *tracefs)
{
	struct pttrace_error ignored;

	for (int tries = 0; tries < 50 && toplevel_restore(tracefs, &ignored); tries++)
		usleep(100000);
	for (int tries = 0; tries < 600 && !remove_instance(tracefs); tries++) {
		if (tries == 2)
			quieten(tracefs);
		usleep(100000);
	}
}

int kernel_tracer_open(struct kernel_tracer *tracer, struct pttrace_error *error)
{
	char path[64];

	*tracer = (struct kernel_tracer){ tracefs_open(error), .guardian = -1 };
	if (!tracer->tracefs || toplevel_restore(tracer->tracefs, error))
		return -1;
	tracer->guardian =
		guardian_start(tracer->tracefs->root, clean_up_after_kill, tracer->tracefs, error);
	if (tracer->guardian < 0)
		return -1;
	if (mkdirat(tracer->tracefs->root, instance_path(tracer->tracefs, path), 0700))
		return error_os(error, errno, "cannot make a tracefs instance");
	tracer->top = tracer->tracefs->top;
	tracer->instance = tracefs_instance_named(tracer->tracefs, tracer->tracefs->name);
	return tracer->instance ? 0 : error_os(error, errno, "cannot open tracefs");
}

static int set_up_buffer(struct tracefs_instance *instance, const struct kernel_buffer_setup *setup,
			 struct pttrace_error *error)
{
	char size[24];

	snprintf(size, sizeof(size), "%" PRIu64, (setup->size + 1023) / 1024);
	/* Only a buffer that overwrites says where it lost events. */
	if (setting_write(instance, "tracing_on", "0", error) ||
	    setting_write(instance, "options/overwrite", "1", error) ||
	    setting_write(instance, "trace_clock", setup->clock, error))
		return -1;
	return setting_write(instance, "buffer_size_kb", size, error);
}

static int add_target(struct kernel_tracer *tracer, const char *file,
		      const struct kernel_target *target, struct pttrace_error *error)
{
	bool found = false;

	for (const char *const *glob = target->globs; *glob; glob++) {
		char line[512];

		snprintf(line, sizeof(line), "%s\n", *glob);
		found |= tracefs_instance_file_append(tracer->graph, file, line) >= 0;
	}
	return found ? 0
		     : error_set(error, PTTRACE_EINVAL,
				 "--kernel: '%s' is neither a system call nor a function that this "
				 "kernel can trace; /sys/kernel/tracing/available_filter_functions "
				 "lists those",
				 target->text);
}

/* Roots and depth can be set only at the top level. They spare the kernel work; the converter
 * applies them in any case. */
static int set_up_graph(struct kernel_tracer *tracer, const struct kernel_plan *plan,
			struct pttrace_error *error)
{
	bool at_top = tracer->graph == tracer->top;
	const char *file = plan->targets_are_modules ? "set_ftrace_filter" : "set_graph_function";

	for (size_t i = 0; (at_top || plan->targets_are_modules) && i < plan->targets.count; i++)
		if (add_target(tracer, file, &plan->targets.items[i], error))
			return -1;
	/* If a module turned out to have no function to trace, the filter would be empty, which
	 * means all functions. This one is not called while anything runs. */
	if (plan->targets_are_modules &&
	    tracefs_instance_file_append(tracer->graph, file, "kernel_halt\n") < 0)
		return error_os(error, errno, "cannot write to %s in tracefs", file);
	if (at_top && setting_add_number(tracer->top, "max_graph_depth", plan->depth, error))
		return -1;
	/* The stacks of sections are taken by functions that can be traced themselves. */
	if (at_top && plan->sections)
		tracefs_instance_file_append(tracer->top, "set_graph_notrace",
					     "stack_trace_save\n");
	return setting_write(tracer->graph, "options/function-fork", "1", error);
}

static void add_syscall(char *filter, const char *name)
{
	for (enum syscall_abi abi = 0; abi < ABI_COUNT; abi++)
		if (syscall_number(abi, name) >= 0)
			snprintf(filter + strlen(filter), FILTER_BYTES - strlen(filter), "%sid==%d",
				 *filter ? "||" : "", syscall_number(abi, name));
}

/* The kernel's filter cannot tell ABIs apart, so it only thins out what the converter chooses from.
 */
static void write_syscall_filter(const struct kernel_plan *plan, enum kernel_event_kind kind,
				 char *filter)
{
	for (size_t i = 0; i < plan->targets.count; i++)
		add_syscall(filter, plan->targets.items[i].text);
	if (*filter && kind == EVENT_SYSCALL_END)
		add_syscall(filter, "execve");
	/* One that was cut short would lose calls. */
	if (strlen(filter) == FILTER_BYTES - 1)
		*filter = '\0';
}

/* The graph tracer turns interrupts off twice in every call that it records. */
static void write_tracer_filter(const struct kallsyms *kallsyms, char *filter)
{
	static const char *const names[] = { "trace_graph_entry", "trace_graph_return" };
	const struct kernel_symbol *end = kallsyms->symbols.items + kallsyms->symbols.count;

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		const struct kernel_symbol *symbol = kallsyms_named(kallsyms, names[i]);

		if (symbol && symbol + 1 < end)
			snprintf(filter + strlen(filter), FILTER_BYTES - strlen(filter),
				 "%s(caller_offs < %" PRIu64 " || caller_offs > %" PRIu64 ")",
				 *filter ? " && " : "", symbol[0].address - kallsyms->text,
				 symbol[1].address - kallsyms->text);
	}
}

static int event_write(struct kernel_tracer *tracer, const struct kernel_event_type *type,
		       const char *file, const char *value, struct pttrace_error *error)
{
	char path[128];

	snprintf(path, sizeof(path), "events/%s/%s/%s", type->system, type->name, file);
	return setting_write(tracer->instance, path, value, error);
}

static int set_up_event(struct kernel_tracer *tracer, const struct kernel_plan *plan,
			enum kernel_event_kind kind, const struct kallsyms *kallsyms,
			struct pttrace_error *error)
{
	const struct kernel_event_type *type = kernel_event_type(plan, kind);
	char filter[FILTER_BYTES] = "", trigger[FILTER_BYTES + 32];

	if (kind == EVENT_SYSCALL || kind == EVENT_SYSCALL_END)
		write_syscall_filter(plan, kind, filter);
	if (plan->graph && (kind == EVENT_IRQS_OFF || kind == EVENT_IRQS_ON))
		write_tracer_filter(kallsyms, filter);
	if (*filter && event_write(tracer, type, "filter", filter, error))
		return -1;
	snprintf(trigger, sizeof(trigger), "stacktrace%s%s", *filter ? " if " : "", filter);
	if (kernel_event_has_stack(kind) && event_write(tracer, type, "trigger", trigger, error))
		return -1;
	return event_write(tracer, type, "enable", "1", error) && type->option ? -1 : 0;
}

int kernel_tracer_set_up(struct kernel_tracer *tracer, const struct kernel_plan *plan,
			 const struct kernel_buffer_setup *setup, struct pttrace_error *error)
{
	if (plan->graph)
		tracer->graph =
			settings_offer_graph(tracer->instance) ? tracer->instance : tracer->top;
	if (tracer->graph == tracer->top && toplevel_claim(tracer->tracefs, error))
		return -1;
	/* Before Linux 6.7, a resized instance would keep the top level's buffer from ever growing
	 * to its default size. Any write to this file grows it first. */
	if (setting_write(tracer->instance, "events/task/task_newtask/enable", "0", error) ||
	    set_up_buffer(tracer->instance, setup, error) ||
	    setting_write(tracer->instance, "options/event-fork", "1", error) ||
	    setting_write(tracer->instance, "options/markers", "1", error))
		return -1;
	if (tracer->graph == tracer->top && set_up_buffer(tracer->top, setup, error))
		return -1;
	return tracer->graph ? set_up_graph(tracer, plan, error) : 0;
}

int kernel_tracer_follow(struct kernel_tracer *tracer, int32_t tid, struct pttrace_error *error)
{
	if (tracer->graph && setting_add_number(tracer->graph, "set_ftrace_pid", tid, error))
		return -1;
	return setting_add_number(tracer->instance, "set_event_pid", tid, error);
}

/* Reading the trace would otherwise make more of it, without end. */
static int leave_out_recorder(struct kernel_tracer *tracer, struct pttrace_error *error)
{
	if (tracer->graph &&
	    setting_add_number(tracer->graph, "set_ftrace_notrace_pid", getpid(), error))
		return -1;
	return setting_add_number(tracer->instance, "set_event_notrace_pid", getpid(), error);
}

static int turn(struct kernel_tracer *tracer, const char *on, struct pttrace_error *error)
{
	if (setting_write(tracer->instance, "tracing_on", on, error))
		return -1;
	return tracer->graph == tracer->top ? setting_write(tracer->top, "tracing_on", on, error)
					    : 0;
}

int kernel_tracer_start(struct kernel_tracer *tracer, const struct kernel_plan *plan,
			const struct kallsyms *kallsyms, struct pttrace_error *error)
{
	if (plan->all_tasks && leave_out_recorder(tracer, error))
		return -1;
	if (tracer->graph &&
	    setting_write(tracer->graph, "current_tracer", "function_graph", error))
		return -1;
	for (int kind = 0; kind < EVENT_KINDS; kind++) {
		const struct kernel_event_type *type = kernel_event_type(plan, kind);

		/* The tracers' own events cannot be turned on or off. */
		if (type && strcmp(type->system, "ftrace") != 0 &&
		    set_up_event(tracer, plan, kind, kallsyms, error))
			return -1;
	}
	return turn(tracer, "1", error);
}

int kernel_tracer_stop(struct kernel_tracer *tracer, struct pttrace_error *error)
{
	return turn(tracer, "0", error);
}

int kernel_tracer_close(struct kernel_tracer *tracer, struct pttrace_error *error)
{
	int result;

	if (!tracer->tracefs)
		return 0;
	tracefs_instance_free(tracer->instance);
	if (!remove_instance(tracer->tracefs))
		quieten(tracer->tracefs);
	result = toplevel_restore(tracer->tracefs, error);
	guardian_dismiss(tracer->guardian);
	tracefs_close(tracer->tracefs);
	return result;
}
