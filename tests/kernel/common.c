#include "tests/kernel/common.h"

#include "src/record/host/tracefs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *bare_tree(const char *arguments)
{
	return run_ok(PTTRACE " tree -f none %s >tree.txt && sed '/^#/d' tree.txt", arguments);
}

uint64_t reported(const char *arguments, const char *function, const char *column)
{
	return strtoull(run_ok(PTTRACE
			       " report --format tsv %s >report.tsv && awk -F '\\t' "
			       "'NR == 1 { while ($++i != \"%s\"); } $1 == \"%s\" { print $i }' "
			       "report.tsv",
			       arguments, column, function),
			NULL, 10);
}

struct section longest_section(const char *path, const char *part)
{
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(path, NULL, &error);
	struct section longest = { 0 };
	struct pttrace_batch batch;
	int status;

	if (!trace)
		give_up("%s", error.message);
	while ((status = pttrace_next(trace, &batch, &error)) > 0) {
		for (size_t i = 0; i < batch.count; i++) {
			const struct pttrace_event *event = &batch.events[i];
			const struct pttrace_function_details *details;
			const char *name;

			if (event->kind != PTTRACE_MARKER || event->duration <= longest.duration)
				continue;
			name = pttrace_function(trace, event->function).name;
			details = pttrace_function_details(trace, event->function);
			if (details->kind == PTTRACE_FUNCTION_SECTION && strstr(name, part))
				longest =
					(struct section){ text("%s", name),
							  text("%s", details->kernel_stack
									     ? details->kernel_stack
									     : ""),
							  event->duration, batch.thread->tid };
		}
	}
	pttrace_close(trace);
	assert_int_equal(status, 0);
	return longest;
}

const char *without_interrupts(const char *tree)
{
	write_file("whole.txt", tree, strlen(tree));
	return run_ok("awk -f " SOURCE_DIR "/tests/kernel/without-interrupts.awk whole.txt");
}

const char *with_tracefs(const char *command)
{
	write_file("command.sh", command, strlen(command));
	return run_ok("unshare --mount sh -ec 'T=/sys/kernel/tracing; "
		      "[ -e $T/instances ] || mount -t tracefs nodev $T; . ./command.sh'");
}

void need_tracefs(void)
{
	struct pttrace_error error;
	struct tracefs *tracefs = tracefs_open(&error);

	if (!tracefs)
		skip_because(text("%s", error.message));
	tracefs_close(tracefs);
	if (!strstr(run_ok("readlink /proc/self/ns/pid"), "[4026531836]"))
		skip_because("the kernel's tracer works only in the host's pid namespace");
}
