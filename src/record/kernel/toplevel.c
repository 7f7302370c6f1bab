/* The run that has the top level holds flock() on tracefs's root, which all mounts share. So saved
 * settings without that lock are those of a run that was killed. */
#include "src/record/kernel/toplevel.h"

#include "support/vec.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* Only root can write to /run, and like the settings it does not outlast a reboot. */
#define JOURNAL "/run/pttrace-tracer-settings"

#define LINE_BYTES 256
#define IN_USE "this kernel has only one function graph tracer, and "

/* These are saved, one on each line, and put back in this order. */
static const char *const values[] = {
	"trace_clock",           "buffer_size_kb",    "max_graph_depth", "tracing_thresh",
	"options/function-fork", "options/overwrite", "tracing_on",
};

/* These must be empty, and are emptied again. */
static const char *const lists[] = {
	"set_ftrace_filter",      "set_ftrace_notrace", "set_ftrace_pid",
	"set_ftrace_notrace_pid", "set_graph_function", "set_graph_notrace",
};

static bool is_empty(struct tracefs_instance *top, const char *file)
{
	char *text = tracefs_instance_file_read(top, file, NULL);
	bool empty = true;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		empty &= !*line || *line == '#' || strcmp(line, "no pid") == 0;
	free(text);
	return empty;
}

static bool has_entries(struct tracefs_instance *top)
{
	for (unsigned cpu = 0;; cpu++) {
		char file[64], line[64];

		snprintf(file, sizeof(file), "per_cpu/cpu%u/stats", cpu);
		if (strcmp(setting_read(top, file, line, sizeof(line)), "entries: 0") != 0)
			return *line;
	}
}

static int refuse(const char *finding, const char *file, const char *remedy,
		  struct pttrace_error *error)
{
	return error_set(error, PTTRACE_EUNAVAILABLE,
			 IN_USE "someone is using it: %s %s; if that is left over, run "
				"`echo %s> /sys/kernel/tracing/%s`",
			 file, finding, remedy, file);
}

/* The kernel lets only one process open the file, and changes no tracer while it is open. */
static bool has_reader(struct tracefs_instance *top)
{
	int fd = tracefs_instance_file_open(top, "trace_pipe", O_RDONLY | O_NONBLOCK);

	if (fd >= 0)
		close(fd);
	return fd < 0 && errno == EBUSY;
}

/* The mask is in hexadecimal, with commas, and CPU 0 is its last bit. */
static bool covers_all_cpus(struct tracefs_instance *top)
{
	char mask[4096];
	size_t length = strlen(setting_read(top, "tracing_cpumask", mask, sizeof(mask)));
	cpu_set_t usable;

	if (sched_getaffinity(0, sizeof(usable), &usable))
		return true;
	for (int cpu = 0; length--;) {
		long digit = strtol((char[]){ mask[length], 0 }, NULL, 16);

		for (int bit = 0; mask[length] != ',' && bit < 4; bit++, cpu++)
			if (CPU_ISSET(cpu, &usable) && !(digit >> bit & 1))
				return false;
	}
	return true;
}

static int check_unused(struct tracefs_instance *top, struct pttrace_error *error)
{
	char line[64];

	if (strcmp(setting_read(top, "current_tracer", line, sizeof(line)), "nop") != 0)
		return refuse("is not nop", "current_tracer", "nop ", error);
	if (!is_empty(top, "set_event"))
		return refuse("is not empty", "set_event", "", error);
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		if (!is_empty(top, lists[i]))
			return refuse("is not empty", lists[i], "", error);
	if (*setting_read(top, "buffer_size_kb", line, sizeof(line)) == 'X')
		return refuse("differs between CPUs", "buffer_size_kb", "1408 ", error);
	if (has_reader(top))
		return error_set(error, PTTRACE_EUNAVAILABLE,
				 IN_USE "someone is using it: a process is reading trace_pipe");
	if (!covers_all_cpus(top))
		return refuse("leaves out CPUs", "tracing_cpumask", "MASK ", error);
	/* A change of tracer would erase them. */
	return has_entries(top) ? refuse("holds events", "trace", "", error) : 0;
}

/* What to write to get @line again: the choice in "a [b] c", or the size that "7 (expanded: 1408)"
 * takes at its first use. */
static const char *value_in(char *line)
{
	char *mark = strpbrk(line, "[:");

	if (!mark)
		return line;
	mark += strspn(mark, "[: ");
	return strsep(&mark, "])");
}

static int save(struct tracefs_instance *top, struct pttrace_error *error)
{
	FILE *journal = fopen(JOURNAL, "wxe");

	if (!journal)
		return error_os(error, errno, "cannot save the tracer's settings in " JOURNAL);
	for (size_t i = 0; i < COUNT_OF(values); i++) {
		char line[LINE_BYTES];

		setting_read(top, values[i], line, sizeof(line));
		fprintf(journal, "%s\n", value_in(line));
	}
	return fclose(journal) ? error_os(error, errno, "cannot write " JOURNAL) : 0;
}

int toplevel_claim(const struct tracefs *tracefs, struct pttrace_error *error)
{
	struct tracefs_instance *top = tracefs->top;
	if (flock(tracefs->root, LOCK_EX | LOCK_NB))
		return error_set(error, PTTRACE_EUNAVAILABLE,
				 IN_USE
				 "another pttrace is using it; try again when that has ended");
	if (check_unused(top, error) || save(top, error))
		return -1;
	return setting_write(top, "tracing_thresh", "0", error);
}

/* Goes on after a failure, so that as much as possible is as it was. */
static int put_back(struct tracefs_instance *top, FILE *journal, struct pttrace_error *error)
{
	char line[LINE_BYTES];
	int result = 0;

	setting_read(top, "current_tracer", line, sizeof(line));
	/* Someone has set up a trace of their own since the run was killed. */
	if (strcmp(line, "nop") != 0 && strcmp(line, "function_graph") != 0)
		return 0;
	if (setting_write(top, "current_tracer", "nop", error))
		return -1;
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		tracefs_instance_file_clear(top, lists[i]);
	for (size_t i = 0; i < COUNT_OF(values) && fgets(line, sizeof(line), journal); i++) {
		line[strcspn(line, "\n")] = '\0';
		if (*line && setting_write(top, values[i], line, error))
			result = -1;
	}
	return result;
}

static int restore(const struct tracefs *tracefs, struct pttrace_error *error)
{
	FILE *journal = fopen(JOURNAL, "re");
	int result;

	if (!journal)
		return 0;
	result = put_back(tracefs->top, journal, error);
	fclose(journal);
	if (!result)
		unlink(JOURNAL);
	return result;
}

int toplevel_restore(const struct tracefs *tracefs, struct pttrace_error *error)
{
	int result = 0;

	if (!access(JOURNAL, F_OK) && !flock(tracefs->root, LOCK_EX | LOCK_NB))
		result = restore(tracefs, error);
	flock(tracefs->root, LOCK_UN);
	return result;
}
