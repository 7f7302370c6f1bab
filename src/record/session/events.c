#include "src/record/session/events.h"

#include "src/record/buffers/ring.h"
#include "src/record/host/proc.h"
#include "src/record/host/units.h"
#include "support/map.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A thread that starts while its parent is being attached to is found in the next round. */
#define ATTACH_ROUNDS_MAX 8

struct member {
	int fd, cpu;
};

struct event_set {
	VEC(struct member) members;
};

struct perf_event_attr event_attr(const struct recorder *recorder, uint32_t type, uint64_t config)
{
	return (struct perf_event_attr){
		.type = type,
		.size = sizeof(struct perf_event_attr),
		.config = config,
		.sample_period = 1,
		.sample_type = WRITER_SAMPLE_TYPE,
		.read_format = PERF_FORMAT_ID,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.sample_id_all = 1,
		.use_clockid = !recorder->perf_clock,
		.clockid = recorder->perf_clock ? 0 : CLOCK_MONOTONIC,
	};
}

static long paranoid_level(void)
{
	char text[16];

	return proc_read(text, sizeof(text), "/proc/sys/kernel/perf_event_paranoid")
		       ? strtol(text, NULL, 10)
		       : 2;
}

static int explain_denial(const struct perf_event_attr *attr, pid_t tid, const char *what,
			  struct pttrace_error *error)
{
	long level = paranoid_level(), needed = tid < 0 ? 0 : attr->exclude_kernel ? 2 : 1;

	if (level > needed)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"kernel.perf_event_paranoid is %ld, which forbids %s; use sudo, or run `sudo sysctl kernel.perf_event_paranoid=%ld`%s",
			level, what, needed,
			level > 2 ? " (at this level CAP_PERFMON is not enough)" : "");
	if (tid > 0)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"thread %d is another user's, or has changed its privileges; use sudo",
			tid);
	return error_set(
		error, PTTRACE_EUNAVAILABLE,
		"a security module forbids %s; allow perf events in the SELinux or AppArmor policy",
		what);
}

static int explain(int cause, const struct perf_event_attr *attr, pid_t tid, int cpu,
		   const char *what, struct pttrace_error *error)
{
	switch (cause) {
	case EACCES:
		return explain_denial(attr, tid, what, error);
	case EPERM:
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"%s forbids %s; in Docker, add `--cap-add PERFMON --cap-add IPC_LOCK` or `--security-opt seccomp=unconfined`",
			proc_status(getpid(), "Seccomp") > 0 ? "a seccomp filter"
							     : "a missing capability",
			what);
	case ENOSYS:
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"this kernel or sandbox has no perf events; use a kernel built with CONFIG_PERF_EVENTS");
	case ENOENT:
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"the kernel has no PMU of type %u for %s; check that /sys is this kernel's",
			attr->type, what);
	case EBUSY:
		return error_set(
			error, PTTRACE_EIO,
			"%s is in use; stop the other tracer: one of this process, a system-wide one, or one that uses LBR or BTS",
			what);
	case ESRCH:
		return error_set(error, PTTRACE_EIO, "thread %d ended before it could be traced",
				 tid);
	case ENODEV:
		return error_set(error, PTTRACE_EIO, "CPU %d is offline or lacks %s; try again",
				 cpu, what);
	case EINVAL:
	case E2BIG:
		return error_set(
			error, PTTRACE_EIO,
			"the kernel rejects the settings for %s (config %#llx); please report this with the output of `pttrace doctor`",
			what, attr->config);
	case EMFILE:
		return error_set(
			error, PTTRACE_EIO,
			"too many open files, as each thread needs some for each CPU; raise `ulimit -Hn`");
	case ENOSPC:
		return error_set(error, PTTRACE_EIO,
				 "no debug register is free for %s; detach any debugger", what);
	default:
		return error_os(error, cause, "cannot open %s", what);
	}
}

int event_open(const struct perf_event_attr *attr, pid_t tid, int cpu, const char *what,
	       struct pttrace_error *error)
{
	struct perf_event_attr copy = *attr; /* the kernel may write to it */
	int fd = syscall(SYS_perf_event_open, &copy, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	int cause = errno;

	if (fd < 0) {
		explain(cause, attr, tid, cpu, what, error);
		errno = cause;
	}
	return fd;
}

void event_set_free(struct event_set *set)
{
	if (!set)
		return;
	for (size_t i = 0; i < set->members.count; i++)
		close(set->members.items[i].fd);
	vec_free(&set->members);
	free(set);
}

struct opening {
	struct recorder *recorder;
	pid_t pid; /* 0 for all */
	struct perf_event_attr attr;
	const struct cpu_rings *rings;
	const char *what;
	struct map seen;   /* threads */
	VEC(bool) allowed; /* by CPU, for the thread at hand */
	unsigned round;
};

static int open_thread(struct event_set *set, const struct opening *opening, pid_t tid,
		       struct pttrace_error *error)
{
	const struct cpu_rings *rings = opening->rings;

	if (rings->by_affinity)
		thread_affinity(tid, opening->allowed.items, opening->allowed.count);
	for (size_t i = 0; i < rings->list.count; i++) {
		const struct ring *ring = rings->list.items[i];
		int fd;

		if (rings->by_affinity && !opening->allowed.items[ring->cpu])
			continue;
		fd = event_open(&opening->attr, tid, ring->cpu, opening->what, error);
		/* The thread has gone, or is new and has inherited the event. */
		if (fd < 0 && (errno == ESRCH || (errno == EBUSY && opening->round)))
			continue;
		if (fd < 0)
			return -1;
		if (!vec_push(&set->members, (struct member){ fd, ring->cpu })) {
			close(fd);
			return error_nomem(error);
		}
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
			return error_os(error, errno, "cannot let threads share a buffer");
	}
	return 0;
}

/* Returns how many threads were new, or -1. */
static int open_new_threads(struct event_set *set, struct opening *opening,
			    struct pttrace_error *error)
{
	id_list tids = { 0 };
	int found = opening->pid ? proc_threads(opening->pid, &tids, error)
				 : traced_threads(opening->recorder, &tids, error);

	for (size_t i = 0; found >= 0 && i < tids.count; i++) {
		if (map_get(&opening->seen, tids.items[i]))
			continue;
		if (!map_put(&opening->seen, tids.items[i], set))
			found = error_nomem(error);
		else
			found = open_thread(set, opening, tids.items[i], error) ? -1 : found + 1;
	}
	vec_free(&tids);
	return found;
}

struct event_set *event_set_open_in(struct recorder *recorder, pid_t pid,
				    const struct perf_event_attr *attr,
				    const struct cpu_rings *rings, const char *what,
				    struct pttrace_error *error)
{
	struct event_set *set = calloc(1, sizeof(*set));
	struct opening opening = { recorder, pid, *attr, rings, what };
	size_t cpu_count = rings->list.items[rings->list.count - 1]->cpu + 1;
	int found = set && vec_extend(&opening.allowed, cpu_count) ? 1 : error_nomem(error), cause;

	opening.attr.inherit = 1;
	for (; set && found > 0 && opening.round < ATTACH_ROUNDS_MAX; opening.round++)
		found = open_new_threads(set, &opening, error);
	cause = errno;
	map_free(&opening.seen);
	vec_free(&opening.allowed);
	/* Without an event, each open has failed with ESRCH and left its message. */
	if (set && found >= 0 && set->members.count)
		return set;
	event_set_free(set);
	errno = cause;
	return NULL;
}

struct event_set *event_set_open(struct recorder *recorder, const struct perf_event_attr *attr,
				 const struct cpu_rings *rings, const char *what,
				 struct pttrace_error *error)
{
	return event_set_open_in(recorder, 0, attr, rings, what, error);
}

uint64_t event_set_first_id(const struct event_set *set)
{
	uint64_t id = 0;

	ioctl(set->members.items[0].fd, PERF_EVENT_IOC_ID, &id);
	return id;
}

int event_explain_mapping(int cause, uint64_t size, struct pttrace_error *error)
{
	char text[SIZE_TEXT];

	size_text(text, size);
	switch (cause) {
	case EPERM:
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"the limit on locked memory refuses even %s for each CPU; end your other perf sessions, raise `ulimit -l`, add CAP_IPC_LOCK, or run `sudo sysctl kernel.perf_event_mlock_kb=8192`",
			text);
	case ENOMEM:
		return error_set(
			error, PTTRACE_ENOMEM,
			"the kernel has no memory for even %s of buffer for each CPU; free some",
			text);
	case EOPNOTSUPP:
		return error_set(error, PTTRACE_EUNAVAILABLE,
				 "the PMU has no AUX buffer to write trace to; use a newer kernel");
	default:
		return error_os(error, cause, "the kernel rejects a buffer of %s", text);
	}
}

int event_set_ioctl(const struct event_set *set, int cpu, unsigned long request,
		    const void *argument)
{
	int result = 0;

	for (size_t i = 0; i < set->members.count; i++) {
		const struct member *member = &set->members.items[i];

		if (cpu < 0 || cpu == member->cpu)
			result |= ioctl(member->fd, request, argument);
	}
	return result ? -1 : 0;
}

void event_set_enable(const struct event_set *set, bool enabled)
{
	event_set_ioctl(set, -1, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, NULL);
}
