/* perf_event_open() and the ioctls. Each event that opens is appended to sim.attrs. */
#include "tests/pmu/sim/sim.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CONFIG_PERIODS (UINT64_C(15) << 14 | UINT64_C(15) << 19 | UINT64_C(15) << 24)
#define DEBUG_REGISTERS 4

long __real_syscall(long number, ...);
int __real_ioctl(int fd, unsigned long request, ...);

static int failure(int cause)
{
	errno = cause;
	return cause ? -1 : 0;
}

struct event *event_of(int fd)
{
	for (struct event *event = sim.events; fd > 0 && event < sim.events + EVENTS_MAX; event++)
		if (event->fd == fd)
			return event;
	return NULL;
}

struct event *event_running(struct event *previous, uint32_t type, int thread, int cpu)
{
	for (struct event *event = previous ? previous + 1 : sim.events;
	     event < sim.events + EVENTS_MAX; event++)
		if (event->fd && event->attr.type == type && event->copies[thread].enabled &&
		    (event->cpu == cpu || event->cpu < 0))
			return event;
	return NULL;
}

static bool is_allowed(unsigned allowed, unsigned value)
{
	return allowed >> value & 1;
}

/* None of the models has PTWRITE, power events or event trace. */
static bool is_valid_config(uint64_t config)
{
	const struct model *cpu = model();
	uint64_t known = CONFIG_PT | CONFIG_CYC | CONFIG_MTC | CONFIG_TSC | CONFIG_NORETCOMP |
			 CONFIG_BRANCH | CONFIG_PERIODS;

	if (config & ~known ||
	    (!cpu->is_modern && config & (CONFIG_CYC | CONFIG_MTC | CONFIG_PERIODS)))
		return false;
	if ((PSB_PERIOD(config) && !is_allowed(cpu->psb_periods, PSB_PERIOD(config))) ||
	    (CYC_THRESHOLD(config) && !is_allowed(cpu->cycle_thresholds, CYC_THRESHOLD(config))))
		return false;
	if ((config & CONFIG_MTC || MTC_PERIOD(config)) &&
	    !is_allowed(cpu->mtc_periods, MTC_PERIOD(config)))
		return false;
	if (config & CONFIG_PT)
		return cpu->is_modern || config & CONFIG_BRANCH;
	return !(config & CONFIG_BRANCH);
}

static unsigned count_rivals(uint32_t type, int thread, int cpu)
{
	unsigned count = 0;

	for (struct event *event = sim.events; event < sim.events + EVENTS_MAX; event++)
		count += event->fd && event->attr.type == type &&
			 (thread < 0 ? event->thread < 0 : event->copies[thread].exists) &&
			 (event->cpu == cpu || event->cpu < 0 || cpu < 0);
	return count;
}

/* This and the other checks return 0 or an errno. */
static int check_pmu(const struct perf_event_attr *attr, int thread, int cpu)
{
	switch (attr->type) {
	case PT_TYPE:
		if (!is_valid_config(attr->config))
			return EINVAL;
		/* PT runs in NMIs, where only these two clocks can be read. */
		if (attr->use_clockid && attr->clockid != CLOCK_MONOTONIC &&
		    attr->clockid != CLOCK_MONOTONIC_RAW)
			return EINVAL;
		return count_rivals(PT_TYPE, thread, cpu) ? EBUSY : setting("SIM_OPEN_ERRNO", 0);
	case PERF_TYPE_BREAKPOINT:
		if (attr->bp_type != HW_BREAKPOINT_X || attr->bp_len != sizeof(long))
			return EINVAL;
		return count_rivals(attr->type, thread, cpu) >= DEBUG_REGISTERS ? ENOSPC : 0;
	case PERF_TYPE_SOFTWARE:
		return attr->config == PERF_COUNT_SW_DUMMY ? 0 : ENOENT;
	default:
		return ENOENT;
	}
}

static int check_open(const struct perf_event_attr *attr, pid_t tid, int cpu)
{
	long version = setting("SIM_LINUX", 601);
	long paranoid = setting("SIM_USER", 0) ? setting("SIM_PARANOID", 2) : -1;

	if (paranoid > 2 || (paranoid > 1 && !attr->exclude_kernel) || (paranoid > 0 && tid < 0))
		return EACCES;
	if (attr->size < PERF_ATTR_SIZE_VER5 || cpu >= CPUS || (tid < 0 && cpu < 0))
		return EINVAL;
	if ((version < 512 && attr->build_id) || (version < 513 && attr->remove_on_exec) ||
	    (version < 612 && attr->inherit && attr->sample_type & PERF_SAMPLE_READ) ||
	    (attr->remove_on_exec && attr->enable_on_exec))
		return EINVAL;
	if (tid && machine_thread_of(tid) < 0)
		return ESRCH;
	return check_pmu(attr, tid ? machine_thread_of(tid) : -1, cpu);
}

static int open_event(const struct perf_event_attr *attr, pid_t tid, int cpu, int group, long flags)
{
	struct event *event = sim.events;
	int ends[2];
	FILE *log;

	if (failure(check_open(attr, tid, cpu)))
		return -1;
	if (tid < 0 || group >= 0 || flags != PERF_FLAG_FD_CLOEXEC)
		sim_panic("an event that is system-wide, grouped or open across exec");
	while (event < sim.events + EVENTS_MAX - 1 && event->fd)
		event++;
	if (event->fd || pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		return failure(EMFILE);
	*event = (struct event){ ends[0], ends[1], *attr, tid ? machine_thread_of(tid) : -1, cpu };
	sim.has_breakpoints |= attr->type == PERF_TYPE_BREAKPOINT;
	if (!tid)
		return event->fd;
	event->copies[event->thread] = (struct copy){ true, !attr->disabled };
	log = fopen("sim.attrs", "ae");
	if (!log || fwrite(attr, sizeof(*attr), 1, log) != 1 || fclose(log))
		sim_panic("cannot write sim.attrs");
	return event->fd;
}

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	const struct perf_event_attr *attr = (const void *)a;

	if (number == SYS_perf_event_open &&
	    !(attr->type == PERF_TYPE_BREAKPOINT && setting("SIM_REAL_BREAKPOINTS", 0)))
		return open_event(attr, (pid_t)b, (int)c, (int)d, e);
	return __real_syscall(number, a, b, c, d, e, f);
}

static int switch_event(struct event *event, bool enabled)
{
	for (struct copy *copy = event->copies; copy < event->copies + FLOW_THREADS_MAX; copy++)
		copy->enabled = copy->exists && enabled;
	machine_reschedule();
	return 0;
}

int __wrap_close(int fd);
int __wrap_close(int fd)
{
	struct event *event = event_of(fd);

	if (event) {
		switch_event(event, false);
		__real_close(event->wake_fd);
		*event = (struct event){ 0 };
	}
	return __real_close(fd);
}

static int set_output(struct event *event, const struct event *output)
{
	if (!output)
		return EBADF;
	if (event == output || event->cpu != output->cpu || event->is_mapped || !output->buffer ||
	    (event->cpu < 0 && event->thread != output->thread) ||
	    event->attr.use_clockid != output->attr.use_clockid)
		return EINVAL;
	event->buffer = output->buffer;
	return 0;
}

/* "0xOFFSET/0xSIZE@PATH". A file that is not mapped gives an empty range. */
static int parse_range(char *text, struct range *range)
{
	uint64_t offset = strtoull(text, &text, 0);
	uint64_t size = *text == '/' ? strtoull(text + 1, &text, 0) : 0;
	struct stat file, program;

	if (!size || *text != '@')
		return EINVAL;
	if (stat(text + 1, &file))
		return errno;
	if (!S_ISREG(file.st_mode) || stat(sim.flow->program, &program))
		return EINVAL;
	range->start =
		file.st_ino == program.st_ino ? offset - sim.flow->offset + sim.flow->start : 0;
	range->end = range->start ? range->start + size : 0;
	return 0;
}

static int set_filter(struct event *event, const char *filter)
{
	char text[PAGE], *rest;

	if (event->attr.type != PT_TYPE || snprintf(text, sizeof(text), "%s", filter) >= PAGE)
		return EINVAL;
	event->range_count = 0;
	for (char *word = strtok_r(text, " ,\n", &rest); word;
	     word = strtok_r(NULL, " ,\n", &rest)) {
		char *source = strtok_r(NULL, " ,\n", &rest);
		struct range range;
		int cause =
			source && !strcmp(word, "filter") ? parse_range(source, &range) : EINVAL;

		if (cause)
			return cause;
		if (event->range_count == model()->address_ranges)
			return EOPNOTSUPP;
		event->ranges[event->range_count++] = range;
	}
	return 0;
}

int __wrap_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
	struct event *event = event_of(fd);

	if (!event)
		return __real_ioctl(fd, request, argument);
	switch (request) {
	case PERF_EVENT_IOC_ENABLE:
		if (event->attr.type == PT_TYPE && event->cpu &&
		    !event->copies[event->thread].enabled)
			machine_advance(setting("SIM_STAGGER", 0));
		return switch_event(event, true);
	case PERF_EVENT_IOC_DISABLE:
		switch_event(event, false);
		if (event->attr.type == PT_TYPE && event->cpu == CPUS - 1)
			machine_advance(setting("SIM_PAUSE", 0));
		return 0;
	case PERF_EVENT_IOC_SET_OUTPUT:
		return failure(set_output(event, event_of((int)(long)argument)));
	case PERF_EVENT_IOC_SET_FILTER:
		return failure(set_filter(event, argument));
	default:
		return failure(ENOTTY);
	}
}
