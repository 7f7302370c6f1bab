#include "src/record/kernel/events.h"

#include "support/error.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* In common_flags: hard interrupt, soft interrupt and NMI. */
#define CONTEXT_FLAGS 0x58
/* In common_preempt_count; the rest counts migrate_disable(). */
#define PREEMPT_COUNT_MASK 0x0f

#define PREEMPT_OPTION "CONFIG_PREEMPT_TRACER"
#define IRQS_OPTION "CONFIG_IRQSOFF_TRACER"
#define LOCK_OPTION "the lock contention events of Linux 5.19"
#define GRAPH_OPTION "CONFIG_FUNCTION_GRAPH_TRACER"
#define BASIC_OPTION "CONFIG_EVENT_TRACING"
#define CALLERS "caller_offs", "parent_offs", NULL

static const struct kernel_event_type types[EVENT_KINDS] = {
	[EVENT_ENTER] = { "ftrace", "funcgraph_entry", "func", "depth", NULL, GRAPH_OPTION },
	[EVENT_RETURN] = { "ftrace", "funcgraph_exit", "func", "depth", NULL, GRAPH_OPTION },
	[EVENT_SYSCALL] = { "raw_syscalls", "sys_enter", "id", .option = BASIC_OPTION },
	[EVENT_SYSCALL_END] = { "raw_syscalls", "sys_exit", "id", .option = BASIC_OPTION },
	[EVENT_MARKER] = { "ftrace", "print", .data = "buf", BASIC_OPTION },
	[EVENT_PREEMPT_OFF] = { "preemptirq", "preempt_disable", CALLERS, PREEMPT_OPTION },
	[EVENT_PREEMPT_ON] = { "preemptirq", "preempt_enable", CALLERS, PREEMPT_OPTION },
	[EVENT_IRQS_OFF] = { "preemptirq", "irq_disable", CALLERS, IRQS_OPTION },
	[EVENT_IRQS_ON] = { "preemptirq", "irq_enable", CALLERS, IRQS_OPTION },
	[EVENT_LOCK_WAIT] = { "lock", "contention_begin", "lock_addr", "flags", NULL, LOCK_OPTION },
	[EVENT_LOCK_TAKEN] = { "lock", "contention_end", "lock_addr", .option = LOCK_OPTION },
	[EVENT_STACK] = { "ftrace", "kernel_stack", "size", NULL, "caller", "CONFIG_STACKTRACE" },
	[EVENT_SWITCH] = { "sched", "sched_switch", "next_pid", .option = BASIC_OPTION },
	[EVENT_IDLE] = { "power", "cpu_idle", .option = BASIC_OPTION },
	[EVENT_NEW_TASK] = { "task", "task_newtask", "pid", "clone_flags", "comm", BASIC_OPTION },
	[EVENT_RENAME] = { "task", "task_rename", .data = "newcomm", BASIC_OPTION },
	[EVENT_EXEC] = { "sched", "sched_process_exec", "old_pid", .option = BASIC_OPTION },
	[EVENT_EXIT] = { "sched", "sched_process_exit", .option = BASIC_OPTION },
	[EVENT_MODULE] = { "module", "module_load" },
};

struct event_layout {
	enum kernel_event_kind kind;
	struct tep_event *event;
	struct tep_format_field *first, *second, *data;
};

/* How every event begins. */
struct common_fields {
	uint16_t type;
	uint8_t flags, preempt_count;
	int32_t tid;
};

struct kernel_formats {
	struct tep_handle *tep;
	struct tep_event_filter *filter;
	enum kernel_event_kind filtered;
	bool count_is_raised;
	struct event_layout layouts[EVENT_KINDS];
	size_t count;
};

static bool is_needed(const struct kernel_plan *plan, enum kernel_event_kind kind)
{
	bool has_cpu_sections = plan->sections & (SECTION_PREEMPTOFF | SECTION_IRQSOFF);

	switch (kind) {
	case EVENT_ENTER:
	case EVENT_RETURN:
		return plan->graph;
	case EVENT_SYSCALL:
	case EVENT_SYSCALL_END:
		return plan->syscalls;
	case EVENT_MARKER:
		return plan->markers;
	case EVENT_PREEMPT_OFF:
	case EVENT_PREEMPT_ON:
		return plan->sections & SECTION_PREEMPTOFF;
	case EVENT_IRQS_OFF:
	case EVENT_IRQS_ON:
		return plan->sections & SECTION_IRQSOFF;
	case EVENT_LOCK_WAIT:
	case EVENT_LOCK_TAKEN:
		return plan->sections & SECTION_LOCKS;
	case EVENT_STACK:
		return plan->sections;
	case EVENT_SWITCH:
		return has_cpu_sections;
	case EVENT_IDLE:
		return has_cpu_sections && plan->all_tasks;
	case EVENT_RENAME:
		return plan->all_tasks;
	case EVENT_MODULE:
		return plan->graph || plan->sections;
	default:
		return types[kind].name;
	}
}

const struct kernel_event_type *kernel_event_type(const struct kernel_plan *plan,
						  enum kernel_event_kind kind)
{
	return is_needed(plan, kind) ? &types[kind] : NULL;
}

static bool find_field(struct tep_event *event, const char *name, struct tep_format_field **field)
{
	*field = name ? tep_find_field(event, name) : NULL;
	return !name || *field;
}

static int load_layout(struct kernel_formats *formats, struct tracefs_instance *tracefs,
		       enum kernel_event_kind kind, struct pttrace_error *error)
{
	const struct kernel_event_type *type = &types[kind];
	struct event_layout layout = { kind };
	int size;
	char path[128], *text;

	snprintf(path, sizeof(path), "events/%s/%s/format", type->system, type->name);
	text = tracefs_instance_file_read(tracefs, path, &size);
	if (!text && !type->option)
		return 0;
	if (!text)
		return error_set(error, PTTRACE_EUNAVAILABLE,
				 "this kernel has no event %s:%s; it lacks %s", type->system,
				 type->name, type->option);
	tep_parse_format(formats->tep, &layout.event, text, size, type->system);
	free(text);
	if (!layout.event || !find_field(layout.event, type->first, &layout.first) ||
	    !find_field(layout.event, type->second, &layout.second) ||
	    !find_field(layout.event, type->data, &layout.data))
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"this kernel's event %s:%s has a layout that pttrace does not know",
			type->system, type->name);
	formats->layouts[formats->count++] = layout;
	return 0;
}

/* libtraceevent takes a field that it does not know as false, which would hide everything. */
static int check_fields(struct tep_event *event, const char *filter, struct pttrace_error *error)
{
	for (const char *at = filter; *at;) {
		size_t size = 0;
		char word[64];

		if (*at == '"' || *at == '\'') {
			at = strchrnul(at + 1, *at);
			at += *at != '\0';
			continue;
		}
		while (isalnum((unsigned char)at[size]) || at[size] == '_')
			size++;
		snprintf(word, sizeof(word), "%.*s", (int)size, at);
		at += size ? size : 1;
		if (size && !isdigit((unsigned char)*word) && strcmp(word, "CPU") != 0 &&
		    !tep_find_any_field(event, word))
			return error_set(
				error, PTTRACE_EINVAL,
				"--kernel-filter: there is no field %s; there are %s, CPU, "
				"common_pid, common_flags and common_preempt_count",
				word, tep_find_field(event, "func") ? "func, depth" : "id");
	}
	return 0;
}

static char *resolve_function(void *kallsyms, unsigned long long *address, char **module)
{
	const struct kernel_symbol *symbol = kallsyms_at(kallsyms, *address);

	*module = NULL;
	return symbol ? (char *)symbol->name : NULL;
}

static int compile_filter(struct kernel_formats *formats, const char *filter,
			  struct kallsyms *kallsyms, struct pttrace_error *error)
{
	const struct kernel_event_type *type = &types[formats->filtered];
	struct tep_event *event = tep_find_event_by_name(formats->tep, type->system, type->name);
	enum tep_errno status;
	char *text, reason[256];

	if (check_fields(event, filter, error))
		return -1;
	formats->filter = tep_filter_alloc(formats->tep);
	if (!formats->filter ||
	    tep_set_function_resolver(formats->tep, resolve_function, kallsyms) ||
	    asprintf(&text, "%s/%s:%s", type->system, type->name, filter) < 0)
		return error_nomem(error);
	status = tep_filter_add_filter_str(formats->filter, text);
	free(text);
	if (!status)
		return 0;
	tep_strerror(formats->tep, status, reason, sizeof(reason));
	return error_set(error, PTTRACE_EINVAL, "--kernel-filter '%s': %s", filter, reason);
}

static int load(struct kernel_formats *formats, struct tracefs_instance *tracefs,
		const struct kernel_plan *plan, struct kallsyms *kallsyms,
		struct pttrace_error *error)
{
	formats->tep = tep_alloc();
	if (!formats->tep)
		return error_nomem(error);
	tep_set_long_size(formats->tep, sizeof(uint64_t));
	for (int kind = 0; kind < EVENT_KINDS; kind++)
		if (is_needed(plan, kind) && load_layout(formats, tracefs, kind, error))
			return -1;
	formats->count_is_raised = plan->graph && plan->count_is_raised;
	formats->filtered = plan->graph ? EVENT_ENTER : EVENT_SYSCALL;
	return plan->filter ? compile_filter(formats, plan->filter, kallsyms, error) : 0;
}

struct kernel_formats *kernel_formats_load(struct tracefs_instance *tracefs,
					   const struct kernel_plan *plan,
					   struct kallsyms *kallsyms, struct pttrace_error *error)
{
	struct kernel_formats *formats = calloc(1, sizeof(*formats));

	if (!formats)
		error_nomem(error);
	else if (!load(formats, tracefs, plan, kallsyms, error))
		return formats;
	kernel_formats_free(formats);
	return NULL;
}

void kernel_formats_free(struct kernel_formats *formats)
{
	if (!formats)
		return;
	if (formats->filter)
		tep_filter_free(formats->filter);
	tep_free(formats->tep);
	free(formats);
}

/* Every needed number of 4 bytes is a signed one, whatever an old kernel's format says. */
static uint64_t read_number(const struct tep_format_field *field, const struct tep_record *record)
{
	const char *bytes = record->data;
	int32_t small;
	uint64_t large;

	if (!field || field->offset + field->size > record->size)
		return 0;
	if (field->size == sizeof(large)) {
		memcpy(&large, bytes + field->offset, sizeof(large));
		return large;
	}
	memcpy(&small, bytes + field->offset, sizeof(small));
	return (uint64_t)(int64_t)small;
}

static bool copy_data(const struct tep_format_field *field, const struct tep_record *record,
		      struct kernel_event *event)
{
	const char *bytes = (const char *)record->data + field->offset;
	size_t limit = record->size > field->offset ? record->size - field->offset : 0;

	if (event->kind != EVENT_STACK)
		event->size = strnlen(bytes, limit);
	else
		event->size = event->first < limit / 8 ? event->first * 8 : limit;
	event->data = malloc(event->size + 1);
	if (!event->data)
		return false;
	memcpy(event->data, bytes, event->size);
	((char *)event->data)[event->size] = '\0';
	return true;
}

/* The filter should see the count that the function was called with. A count of 0 shows that this
 * kernel does not raise it after all. */
static bool passes_filter(struct kernel_formats *formats, struct tep_record *record)
{
	uint8_t *count = (uint8_t *)record->data + offsetof(struct common_fields, preempt_count);

	formats->count_is_raised &= (*count & PREEMPT_COUNT_MASK) != 0;
	*count -= formats->count_is_raised;
	return tep_filter_match(formats->filter, record) == TEP_ERRNO__FILTER_MATCH;
}

int kernel_formats_decode(struct kernel_formats *formats, struct tep_record *record,
			  struct kernel_event *event)
{
	const struct event_layout *layout = formats->layouts, *end = layout + formats->count;
	struct common_fields common;

	if (record->size < (int)sizeof(common))
		return 0;
	memcpy(&common, record->data, sizeof(common));
	while (layout < end && layout->event->id != common.type)
		layout++;
	if (layout == end)
		return 0;
	*event = (struct kernel_event){
		.time = record->ts,
		.first = read_number(layout->first, record),
		.second = read_number(layout->second, record),
		.tid = common.tid,
		.cpu = record->cpu,
		.kind = layout->kind,
		.context = common.flags & CONTEXT_FLAGS,
		.rejected = formats->filter && layout->kind == formats->filtered &&
			    !passes_filter(formats, record),
	};
	return !layout->data || copy_data(layout->data, record, event) ? 1 : -1;
}
