/* The kernel's reports on the traced tasks: mappings, names, forks, exits and switches. */
#include "src/record/session/session.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A user's share of locked memory is 516 KiB for each CPU, and the trace needs some of that. */
#define RING_SIZE (256 << 10)
#define RING_SIZE_FOR_ROOT (1 << 20)
#define RING_SIZE_MIN (16 << 10)

static int write_mapping(void *context, const struct perf_mapping *mapping,
			 struct pttrace_error *error)
{
	struct recorder *recorder = context;
	struct perf_trailer who = { recorder->pid, recorder->pid };

	(void)error;
	recorder_add_mapping(recorder, mapping, &who);
	return 0;
}

struct executable {
	struct recorder *recorder;
	char path[PATH_MAX];
	bool wanted; /* its mappings, or all the others */
};

static int write_mapping_if(void *context, const struct perf_mapping *mapping,
			    struct pttrace_error *error)
{
	struct executable *executable = context;
	bool is_executable = !strcmp(mapping->path, executable->path);

	return is_executable == executable->wanted
		       ? write_mapping(executable->recorder, mapping, error)
		       : 0;
}

/* The executable goes first, as after exec: that is how readers know it. */
static int write_mappings(struct recorder *recorder, pid_t tid, struct pttrace_error *error)
{
	struct executable executable = { .recorder = recorder, .wanted = true };
	char link[32];

	snprintf(link, sizeof(link), "/proc/%d/exe", tid);
	if (readlink(link, executable.path, sizeof(executable.path) - 1) < 0)
		return errno == ENOENT ? 0 : error_os(error, errno, "cannot read %s", link);
	if (proc_mappings(tid, write_mapping_if, &executable, error))
		return -1;
	executable.wanted = false;
	return proc_mappings(tid, write_mapping_if, &executable, error) ? -1 : 1;
}

/* The kernel reports only what happens from now on. Time 0 sorts these before all of that. */
static int write_present_state(struct recorder *recorder, struct pttrace_error *error)
{
	id_list tids = { 0 };
	int result = proc_threads(recorder->pid, &tids, error);

	for (size_t i = 0; i < tids.count; i++) {
		struct perf_trailer who = { recorder->pid, tids.items[i] };
		char name[32];

		if (proc_read(name, sizeof(name), "/proc/%d/task/%d/comm", who.pid, who.tid))
			perf_writer_comm(recorder->writer, name, false, &who);
	}
	/* A main thread that has ended shows no mappings, but the others do. */
	for (size_t i = 0; !result && i < tids.count; i++)
		result = write_mappings(recorder, tids.items[i], error);
	vec_free(&tids);
	return result < 0 ? -1 : 0;
}

static struct event_set *open_events(struct recorder *recorder, struct pttrace_error *error)
{
	struct perf_event_attr attr = event_attr(recorder, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	struct event_set *set;

	attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.context_switch = 1;
	attr.enable_on_exec = !recorder->options->pid;
	attr.build_id = 1;
	set = event_set_open(recorder, &attr, "perf events", error);
	if (set || errno != EINVAL)
		return set;
	attr.build_id = 0; /* before Linux 5.12 */
	return event_set_open(recorder, &attr, "perf events", error);
}

int recorder_follow(struct recorder *recorder, struct pttrace_error *error)
{
	struct session *session = session_of(recorder);
	struct ring_plan plan = { .data_size = geteuid() ? RING_SIZE : RING_SIZE_FOR_ROOT,
				  .least = RING_SIZE_MIN };

	if (session->sideband)
		return 0;
	if (!geteuid() && plan.data_size < recorder->options->ring_size / 16)
		plan.data_size = recorder->options->ring_size / 16;
	session->sideband = open_events(recorder, error);
	if (!session->sideband || event_set_map(session->sideband, &plan, error))
		return -1;
	if (!recorder->options->pid)
		return 0;
	event_set_enable(session->sideband, true);
	return write_present_state(recorder, error);
}
