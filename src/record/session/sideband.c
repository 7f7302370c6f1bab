/* The kernel's reports on the traced tasks: mappings, names, forks, exits and switches. */
#include "src/record/session/session.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A user's share of locked memory is 516 KiB for each CPU, and the engine may need some of that. */
#define RING_SIZE_LIMITED (256 << 10)
#define RING_SIZE (1 << 20)

struct executable {
	struct recorder *recorder;
	pid_t pid;
	char path[PATH_MAX];
	bool wanted; /* its mappings, or all the others */
};

static int write_mapping_if(void *context, const struct perf_mapping *mapping,
			    struct pttrace_error *error)
{
	struct executable *executable = context;
	struct perf_trailer who = { executable->pid, executable->pid };
	bool is_executable = !strcmp(mapping->path, executable->path);

	(void)error;
	if (is_executable == executable->wanted)
		recorder_add_mapping(executable->recorder, mapping, &who);
	return 0;
}

/* The executable goes first, as after exec: that is how readers know it. */
static int write_mappings(struct recorder *recorder, pid_t pid, pid_t tid,
			  struct pttrace_error *error)
{
	struct executable executable = { recorder, pid, .wanted = true };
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
static int write_present_state(struct recorder *recorder, pid_t pid, struct pttrace_error *error)
{
	id_list tids = { 0 };
	int result = proc_threads(pid, &tids, error);

	for (size_t i = 0; i < tids.count; i++) {
		struct perf_trailer who = { pid, tids.items[i] };
		char name[32];

		if (proc_read(name, sizeof(name), "/proc/%d/task/%d/comm", who.pid, who.tid))
			perf_writer_comm(recorder->writer, name, false, &who);
	}
	/* A main thread that has ended shows no mappings, but the others do. */
	for (size_t i = 0; !result && i < tids.count; i++)
		result = write_mappings(recorder, pid, tids.items[i], error);
	vec_free(&tids);
	return result < 0 ? -1 : 0;
}

static struct event_set *open_events(struct recorder *recorder, const struct cpu_rings *rings,
				     bool only_switches, struct pttrace_error *error)
{
	struct perf_event_attr attr = event_attr(recorder, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	struct event_set *set;

	attr.context_switch = 1;
	attr.mmap = attr.mmap2 = attr.build_id = !only_switches;
	attr.comm = attr.comm_exec = attr.task = !only_switches;
	attr.enable_on_exec = !recorder->attached.count;
	set = event_set_open(recorder, &attr, rings, "perf events", error);
	if (set || errno != EINVAL)
		return set;
	attr.build_id = 0; /* before Linux 5.12 */
	return event_set_open(recorder, &attr, rings, "perf events", error);
}

static int follow_into(struct recorder *recorder, const struct cpu_rings *rings, bool only_switches,
		       struct pttrace_error *error)
{
	struct session *session = session_of(recorder);

	session->sideband = open_events(recorder, rings, only_switches, error);
	if (!session->sideband)
		return -1;
	if (recorder->attached.count)
		event_set_enable(session->sideband, true);
	for (size_t i = 0; !only_switches && i < recorder->attached.count; i++)
		if (write_present_state(recorder, recorder->attached.items[i], error))
			return -1;
	return 0;
}

int recorder_follow_into(struct recorder *recorder, const struct cpu_rings *rings,
			 struct pttrace_error *error)
{
	return follow_into(recorder, rings, false, error);
}

uint64_t recorder_sideband_size(const struct recorder *recorder)
{
	return MAX(RING_SIZE, recorder->options->ring_size / 16);
}

static int take_switch(struct ring *ring, const struct perf_event_header *record,
		       struct pttrace_error *error)
{
	return waits_take(ring->context, record, error);
}

static int follow(struct recorder *recorder, bool only_switches, struct pttrace_error *error)
{
	struct ring_plan plan = { proc_has_capability(CAP_IPC_LOCK)
					  ? recorder_sideband_size(recorder)
					  : RING_SIZE_LIMITED };
	struct traced_cpus cpus = { 0 };
	struct cpu_rings rings = { 0 };
	bool failed;

	if (session_of(recorder)->sideband)
		return 0;
	if (recorder->options->min_duration) {
		plan.context = &session_of(recorder)->waits;
		plan.on_record = take_switch;
	}
	failed = traced_cpus_find(recorder, 1, &cpus, error) ||
		 cpu_rings_map(recorder, &cpus, &plan, &rings, error) ||
		 follow_into(recorder, &rings, only_switches, error);
	traced_cpus_free(&cpus);
	vec_free(&rings.list);
	return failed ? -1 : 0;
}

int recorder_follow(struct recorder *recorder, struct pttrace_error *error)
{
	return follow(recorder, false, error);
}

int recorder_follow_switches(struct recorder *recorder, struct pttrace_error *error)
{
	return follow(recorder, true, error);
}
