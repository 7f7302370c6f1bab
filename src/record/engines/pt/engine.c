/* Records with the Intel PT hardware: one event and one ring for each CPU, which all the threads
 * and children inherit. */
#include "src/record/engines/pt/filter.h"
#include "src/record/engines/pt/pmu.h"
#include "src/record/engines/pt/rings.h"
#include "src/record/engines/pt/trigger.h"
#include "src/record/host/proc.h"
#include "src/record/host/units.h"

#include <errno.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

/* The default size of a CPU's ring: a share of the total, within bounds. */
#define RINGS_TOTAL (128 * MIB)
#define RING_DEFAULT_MAX (32 * MIB)
#define RING_DEFAULT_MIN (4 * MIB)
#define RING_MIN (8 * KIB)
#define DATA_RING_MIN (64 * KIB)

/* Cycle packets make the trace several times larger, which a smaller ring cannot take. */
#define RING_FOR_CYCLES (4 * MIB)

#define WHAT "Intel PT"

struct pt {
	struct recorder *recorder;
	struct pmu pmu;
	struct perf_pt format;
	struct pt_rings rings;
	target_list ranges;
	struct trigger *trigger;
	id_list separators; /* descriptors; see keep_threads_apart() */
};

static struct perf_event_attr trace_attr(const struct pmu *pmu, enum record_timing timing)
{
	const struct recorder on_perf_clock = { .perf_clock = true };

	return event_attr(&on_perf_clock, pmu->type, pmu_config(pmu, timing));
}

static int pt_probe(struct pttrace_error *error)
{
	struct perf_event_attr attr;
	struct perf_pt clock;
	struct ring *ring;
	struct pmu pmu;
	int fd, result;

	if (pmu_read(&pmu, error))
		return -1;
	attr = trace_attr(&pmu, TIMING_COARSE);
	fd = event_open(&attr, 0, -1, WHAT, error);
	if (fd < 0)
		return -1;
	ring = ring_map_event(fd, DATA_RING_MIN, RING_MIN, false);
	result = ring ? pmu_read_clock(ring->control, &clock, error)
		      : event_explain_mapping(errno, RING_MIN, error);
	ring_free(ring);
	close(fd);
	return result;
}

static void pt_close(void *self)
{
	struct pt *pt = self;

	trigger_free(pt->trigger);
	pt_rings_free(&pt->rings);
	for (size_t i = 0; i < pt->separators.count; i++)
		close(pt->separators.items[i]);
	vec_free(&pt->separators);
	vec_free(&pt->ranges);
	free(pt);
}

static void on_trigger(void *self)
{
	struct pt *pt = self;

	pt_rings_stop(&pt->rings);
	recorder_trigger(pt->recorder);
}

static int plan(struct pt *pt, struct pttrace_error *error)
{
	struct recorder *recorder = pt->recorder;

	if (pmu_read(&pt->pmu, error))
		return -1;
	if (recorder->options->only) {
		if (pt_filter_plan(recorder, pt->pmu.address_ranges, &pt->ranges, error))
			return -1;
		pt->format.filter = targets_filter(&pt->ranges, &recorder->arena);
		if (!pt->format.filter)
			return error_nomem(error);
	}
	if (!recorder->options->trigger)
		return 0;
	pt->trigger = trigger_new(recorder, on_trigger, pt, error);
	return pt->trigger ? 0 : -1;
}

static void *pt_open(struct recorder *recorder, struct pttrace_error *error)
{
	struct pt *pt = calloc(1, sizeof(*pt));

	if (!pt) {
		error_nomem(error);
		return NULL;
	}
	pt->recorder = pt->rings.recorder = recorder;
	recorder->perf_clock = true;
	if (!plan(pt, error))
		return pt;
	pt_close(pt);
	return NULL;
}

static uint64_t wanted_size(const struct record_options *options)
{
	uint64_t size = RING_DEFAULT_MAX, cpus = sysconf(_SC_NPROCESSORS_ONLN);

	if (options->ring_size)
		return options->ring_size;
	if (options->snapshot)
		return RECORD_DEFAULT_SNAPSHOT;
	while (size > RING_DEFAULT_MIN && size * cpus > RINGS_TOTAL)
		size /= 2;
	return size;
}

static enum record_timing timing_for(const struct pt *pt, uint64_t size)
{
	if (!pt->pmu.has_cycles)
		return TIMING_COARSE;
	if (pt->recorder->options->timing)
		return pt->recorder->options->timing;
	return size >= RING_FOR_CYCLES ? TIMING_NORMAL : TIMING_COARSE;
}

/* Returns 0, 1 if there is no memory for rings of @size, or -1. */
static int open_rings(struct pt *pt, uint64_t size, struct pttrace_error *error)
{
	const struct record_options *options = pt->recorder->options;
	struct perf_event_attr *attr = &pt->format.attr;
	struct ring_plan plan = {
		.data_size = size / 64 > DATA_RING_MIN ? size / 64 : DATA_RING_MIN,
		.aux_size = size,
		.least = size,
		.overwrites = options->snapshot,
		.prepare = pt_rings_prepare,
		.context = &pt->rings,
	};

	*attr = trace_attr(&pt->pmu, timing_for(pt, size));
	attr->enable_on_exec = !options->pid;
	attr->exclude_guest = 1;
	attr->aux_watermark = options->snapshot ? 0 : size / 4;
	event_set_free(pt->rings.events);
	pt->rings.events = event_set_open(pt->recorder, attr, WHAT, error);
	if (!pt->rings.events)
		return -1;
	if (event_set_map(pt->rings.events, &plan, error))
		return plan.refused ? 1 : -1;
	return pt->rings.out_of_memory ? error_nomem(error) : 0;
}

static void report_setup(const struct pt *pt, uint64_t wanted, uint64_t size)
{
	static const char *const timings[] = { "", "coarse", "normal", "fine" };
	struct recorder *recorder = pt->recorder;
	char wanted_text[SIZE_TEXT], text[SIZE_TEXT];

	size_text(text, size);
	if (size < wanted)
		recorder_say(
			recorder, MESSAGE_NOTE, "got %s of trace buffer for each CPU, not %s; %s",
			text, size_text(wanted_text, wanted),
			geteuid()
				? "for more, use sudo, or raise `ulimit -l` or kernel.perf_event_mlock_kb"
				: "the kernel has no more to give");
	if (recorder->options->timing > TIMING_COARSE && !pt->pmu.has_cycles)
		recorder_say(recorder, MESSAGE_NOTE,
			     "this processor has no cycle packets, so the timing is coarse");
	perf_writer_fact(recorder->writer, "timing", "%s", timings[timing_for(pt, size)]);
	perf_writer_fact(recorder->writer, "buffer size", "%s", text);
}

/* The events are opened anew for each size, since their settings depend on it. */
static int open_largest_rings(struct pt *pt, struct pttrace_error *error)
{
	uint64_t wanted = wanted_size(pt->recorder->options), size = wanted;
	int result;

	while ((result = open_rings(pt, size, error)) > 0 && size > RING_MIN)
		size /= 2;
	if (result)
		return -1;
	report_setup(pt, wanted, size);
	return 0;
}

/* Between two threads whose events are all copies of the same ones, the kernel switches without
 * restarting PT, so no TSC packet tells the threads' trace apart; Broadwell has no other clock.
 * An inherited event that samples its own count prevents that, from Linux 6.12. Before, an event
 * that is not inherited prevents it for the threads and children that its own thread starts. */
static int keep_threads_apart(struct pt *pt, struct pttrace_error *error)
{
	struct perf_event_attr plain =
		event_attr(pt->recorder, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	struct perf_event_attr counting = plain;
	id_list tids = { 0 };
	int result = proc_threads(pt->recorder->pid, &tids, error);

	counting.inherit = 1;
	counting.sample_type |= PERF_SAMPLE_READ;
	if (!result && !vec_reserve(&pt->separators, tids.count))
		result = error_nomem(error);
	for (size_t i = 0; !result && i < tids.count; i++) {
		int fd = event_open(&counting, tids.items[i], -1, "perf events", error);

		if (fd < 0 && errno == EINVAL)
			fd = event_open(&plain, tids.items[i], -1, "perf events", error);
		if (fd >= 0)
			pt->separators.items[pt->separators.count++] = fd;
		else if (errno != ESRCH)
			result = -1;
	}
	vec_free(&tids);
	return result;
}

static int describe_format(struct pt *pt, struct pttrace_error *error)
{
	const struct cpu_ring *last = &pt->rings.cpus.items[pt->rings.cpus.count - 1];

	pt->format.per_cpu = true;
	pt->format.nominal_ratio = pt->pmu.nominal_ratio;
	pt->format.tsc_ratio_numerator = pt->pmu.tsc_ratio_numerator;
	pt->format.tsc_ratio_denominator = pt->pmu.tsc_ratio_denominator;
	pt->recorder->pt = &pt->format;
	return pmu_read_clock(last->ring->control, &pt->format, error);
}

static int pt_attach(void *self, struct pttrace_error *error)
{
	struct pt *pt = self;
	struct recorder *recorder = pt->recorder;

	/* The sideband comes first, to get its share of locked memory. */
	if (recorder_follow(recorder, error) || keep_threads_apart(pt, error) ||
	    open_largest_rings(pt, error) || describe_format(pt, error))
		return -1;
	if (pt->ranges.count && pt_filter_apply(recorder, &pt->ranges, pt->rings.events, error))
		return -1;
	pt->rings.start_time = recorder_now(recorder);
	if (recorder->options->pid)
		pt_rings_enable(&pt->rings, true);
	return pt->trigger ? trigger_attach(pt->trigger, error) : 0;
}

static int pt_on_wait(void *self, pid_t pid, int status, struct pttrace_error *error)
{
	struct pt *pt = self;

	return pt->trigger ? trigger_on_wait(pt->trigger, pid, status, error) : 0;
}

static int pt_drain(void *self, struct pttrace_error *error)
{
	struct pt *pt = self;

	(void)error;
	pt_rings_restart(&pt->rings);
	return 0;
}

static void pt_pause(void *self, bool paused)
{
	struct pt *pt = self;

	pt_rings_enable(&pt->rings, !paused);
}

static int pt_stop(void *self, struct pttrace_error *error)
{
	struct pt *pt = self;

	(void)error;
	pt_rings_stop(&pt->rings);
	if (pt->trigger)
		trigger_stop(pt->trigger);
	return 0;
}

static int pt_finish(void *self, struct pttrace_error *error)
{
	struct pt *pt = self;

	(void)error;
	pt_rings_report(&pt->rings);
	if (pt->trigger)
		trigger_finish(pt->trigger);
	return 0;
}

const struct engine pt_engine = {
	.name = "pt",
	.abilities = ENGINE_NATIVE_CALLS | ENGINE_IN_PLACE | ENGINE_ATTACH | ENGINE_SNAPSHOT |
		     ENGINE_TRIGGER | ENGINE_ONLY,
	.merit = "this machine has Intel PT",
	.probe = pt_probe,
	.open = pt_open,
	.attach = pt_attach,
	.on_wait = pt_on_wait,
	.drain = pt_drain,
	.pause = pt_pause,
	.stop = pt_stop,
	.finish = pt_finish,
	.close = pt_close,
};
