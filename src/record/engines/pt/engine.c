/* Records with the Intel PT hardware: one event and one ring for each CPU, which all the threads
 * and children inherit. */
#include "src/record/engines/pt/aux.h"
#include "src/record/engines/pt/filter.h"
#include "src/record/engines/pt/losses.h"
#include "src/record/engines/pt/pmu.h"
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

/* Cycle packets make the trace several times larger, which a smaller ring cannot take. */
#define RING_FOR_CYCLES (4 * MIB)

#define WHAT "Intel PT"

struct pt {
	struct recorder *recorder;
	struct pmu pmu;
	struct perf_pt format;
	struct traced_cpus cpus;
	struct cpu_rings rings;
	struct event_set *events;
	struct losses *losses; /* NULL for snapshots */
	struct pt_filter *filter;
	bool stopped;
	bool was_silenced; /* by a virtual machine */
	struct trigger *trigger;
	id_list separators; /* descriptors; see keep_threads_apart() */
};

static struct perf_event_attr trace_attr(const struct pmu *pmu, enum record_timing timing,
					 uint64_t ring_size)
{
	const struct recorder on_perf_clock = { .perf_clock = true };

	return event_attr(&on_perf_clock, pmu->type, pmu_config(pmu, timing, ring_size));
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
	attr = trace_attr(&pmu, TIMING_COARSE, RING_MIN);
	fd = event_open(&attr, 0, -1, WHAT, error);
	if (fd < 0)
		return -1;
	ring = ring_map_event(fd, RING_MIN, RING_MIN, false);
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
	pt_filter_free(pt->filter);
	losses_free(pt->losses);
	event_set_free(pt->events);
	traced_cpus_free(&pt->cpus);
	vec_free(&pt->rings.list);
	for (size_t i = 0; i < pt->separators.count; i++)
		close(pt->separators.items[i]);
	vec_free(&pt->separators);
	free(pt);
}

/* That takes a system call for each CPU, and readers must know of threads that moved meanwhile. */
static void enable_tracing(struct pt *pt, bool enabled)
{
	uint64_t times[2] = { recorder_now(pt->recorder) };

	if (pt->stopped)
		return;
	event_set_enable(pt->events, enabled);
	times[1] = recorder_now(pt->recorder);
	perf_writer_note(pt->recorder->writer, NOTE_TOGGLE, 0, times, sizeof(times));
}

static void stop_tracing(struct pt *pt)
{
	if (pt->losses)
		losses_stop(pt->losses);
	enable_tracing(pt, false);
	pt->stopped = true;
}

static void on_trigger(void *self)
{
	struct pt *pt = self;

	stop_tracing(pt);
	recorder_trigger(pt->recorder);
}

static int plan(struct pt *pt, struct pttrace_error *error)
{
	struct recorder *recorder = pt->recorder;

	if (pmu_read(&pt->pmu, error))
		return -1;
	if (recorder->options->only) {
		pt->filter = pt_filter_new(recorder, pt->pmu.address_ranges, error);
		if (!pt->filter)
			return -1;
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
	pt->recorder = recorder;
	recorder->perf_clock = true;
	if (!plan(pt, error))
		return pt;
	pt_close(pt);
	return NULL;
}

static uint64_t wanted_size(const struct record_options *options, size_t cpus)
{
	uint64_t size = RING_DEFAULT_MAX;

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

static int on_record(struct ring *ring, const struct perf_event_header *record,
		     struct pttrace_error *error)
{
	struct pt *pt = ring->context;

	if (!perf_trailer_of(record))
		return ring_damaged(error);
	if (pt->filter && pt_filter_on_record(pt->filter, ring, record, error))
		return -1;
	if (record->type == PERF_RECORD_AUX)
		pt->was_silenced |=
			((const struct perf_aux_record *)record)->flags & PERF_AUX_FLAG_PARTIAL;
	return pt->losses && losses_on_record(pt->losses, ring, record);
}

static void report_setup(const struct pt *pt, uint64_t wanted, const struct ring_plan *plan)
{
	static const char *const timings[] = { "", "coarse", "normal", "fine" };
	struct recorder *recorder = pt->recorder;
	char wanted_text[SIZE_TEXT], text[SIZE_TEXT];
	const char *remedy =
		plan->refusal == ENOMEM ? "the kernel has no more to give"
		: geteuid()
			? "for more, use sudo, or raise `ulimit -l` or kernel.perf_event_mlock_kb"
			: "for more, add CAP_IPC_LOCK (in Docker, `--cap-add IPC_LOCK`), or raise `ulimit -l`";

	size_text(text, plan->aux_size);
	if (plan->aux_size < wanted)
		recorder_say(recorder, MESSAGE_NOTE,
			     "got %s of trace buffer for each CPU, not %s; %s", text,
			     size_text(wanted_text, wanted), remedy);
	if (recorder->options->timing > TIMING_COARSE && !pt->pmu.has_cycles)
		recorder_say(recorder, MESSAGE_NOTE,
			     "this processor has no cycle packets, so the timing is coarse");
	perf_writer_fact(recorder->writer, "timing", "%s", timings[timing_for(pt, plan->aux_size)]);
	perf_writer_fact(recorder->writer, "buffer size", "%s", text);
}

/* Also settles the event's attributes, which depend on the size. */
static int map_rings(struct pt *pt, struct pttrace_error *error)
{
	const struct record_options *options = pt->recorder->options;
	uint64_t wanted = wanted_size(options, pt->cpus.likely_count);
	struct perf_event_attr *attr = &pt->format.attr;
	struct ring_plan plan = {
		.data_size = recorder_sideband_size(pt->recorder),
		.aux_size = wanted,
		.aux_event = attr,
		.overwrites = options->snapshot,
		.context = pt,
		.on_record = on_record,
	};

	*attr = trace_attr(&pt->pmu, TIMING_COARSE, wanted);
	if (cpu_rings_map(pt->recorder, &pt->cpus, &plan, &pt->rings, error))
		return -1;
	*attr = trace_attr(&pt->pmu, timing_for(pt, plan.aux_size), plan.aux_size);
	if (pt->filter)
		attr->config |= pmu_filter_config(&pt->pmu);
	attr->enable_on_exec = !pt->recorder->attached.count;
	attr->exclude_guest = 1;
	report_setup(pt, wanted, &plan);
	return 0;
}

static int open_events(struct pt *pt, struct pttrace_error *error)
{
	struct recorder *recorder = pt->recorder;
	struct perf_event_attr attr = pt->format.attr;

	attr.context_switch = !recorder->options->snapshot; /* see losses.h */
	pt->events = event_set_open(recorder, &attr, &pt->rings, WHAT, error);
	if (!pt->events)
		return -1;
	if (recorder->options->snapshot)
		return 0;
	pt->losses = losses_new(recorder, &pt->cpus, &pt->rings, pt->events);
	return pt->losses ? 0 : error_nomem(error);
}

/* Between two threads whose events are all copies of the same ones, the kernel switches without
 * restarting PT, so no TSC packet tells the threads' trace apart; Broadwell has no other clock.
 * An inherited event that samples its own count prevents that, from Linux 6.12. Before, an event
 * that is not inherited prevents it for the threads and children that its own thread starts. */
static int keep_threads_apart(struct pt *pt, struct pttrace_error *error)
{
	struct perf_event_attr uninherited =
		event_attr(pt->recorder, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	struct perf_event_attr counting = uninherited;
	id_list tids = { 0 };
	int result = traced_threads(pt->recorder, &tids, error);

	counting.inherit = 1;
	counting.sample_type |= PERF_SAMPLE_READ;
	if (!result && !vec_reserve(&pt->separators, tids.count))
		result = error_nomem(error);
	for (size_t i = 0; !result && i < tids.count; i++) {
		int fd = event_open(&counting, tids.items[i], -1, "perf events", error);

		if (fd < 0 && errno == EINVAL)
			fd = event_open(&uninherited, tids.items[i], -1, "perf events", error);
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
	pt->format.per_cpu = true;
	pt->format.nominal_ratio = pt->pmu.nominal_ratio;
	pt->format.tsc_ratio_numerator = pt->pmu.tsc_ratio_numerator;
	pt->format.tsc_ratio_denominator = pt->pmu.tsc_ratio_denominator;
	pt->recorder->pt = &pt->format;
	return pmu_read_clock(pt->rings.list.items[0]->control, &pt->format, error);
}

static int pt_attach(void *self, struct pttrace_error *error)
{
	struct pt *pt = self;
	struct recorder *recorder = pt->recorder;
	unsigned set_count = 2 + (pt->trigger ? trigger_breakpoint_count(pt->trigger) : 0);

	if (traced_cpus_find(recorder, set_count, &pt->cpus, error) ||
	    (pt->trigger && trigger_map_rings(pt->trigger, &pt->cpus, error)) ||
	    map_rings(pt, error) || describe_format(pt, error) ||
	    recorder_follow_into(recorder, &pt->rings, error) || keep_threads_apart(pt, error) ||
	    open_events(pt, error) ||
	    (pt->filter && pt_filter_attach(pt->filter, pt->events, error)))
		return -1;
	pt->format.filter = pt->filter ? pt_filter_text(pt->filter) : NULL;
	if (recorder->attached.count)
		enable_tracing(pt, true);
	if (pt->losses)
		losses_start(pt->losses);
	return pt->trigger ? trigger_attach(pt->trigger, error) : 0;
}

static int pt_on_wait(void *self, pid_t pid, int status, struct pttrace_error *error)
{
	struct pt *pt = self;

	return pt->trigger ? trigger_on_wait(pt->trigger, pid, status, error) : 0;
}

static int pt_tick(void *self, struct pttrace_error *error)
{
	struct pt *pt = self;

	(void)error;
	if (pt->trigger)
		trigger_tick(pt->trigger);
	return 0;
}

static int pt_drain(void *self, struct pttrace_error *error)
{
	struct pt *pt = self;

	if (pt->trigger && trigger_drain(pt->trigger, error))
		return -1;
	if (pt->filter && !pt->stopped && pt_filter_update(pt->filter, error))
		return -1;
	return pt->losses && !pt->stopped ? losses_recover(pt->losses, error) : 0;
}

static void pt_pause(void *self, bool paused)
{
	struct pt *pt = self;

	enable_tracing(pt, !paused);
}

static int pt_stop(void *self, struct pttrace_error *error)
{
	struct pt *pt = self;

	(void)error;
	stop_tracing(pt);
	if (pt->trigger)
		trigger_stop(pt->trigger);
	return 0;
}

static int pt_finish(void *self, struct pttrace_error *error)
{
	struct pt *pt = self;

	(void)error;
	if (pt->losses)
		losses_report(pt->losses);
	if (pt->was_silenced)
		recorder_say(
			pt->recorder, MESSAGE_WARNING,
			"some trace is missing, as this processor cannot trace while KVM is in use; stop the virtual machines");
	if (pt->filter)
		pt_filter_report(pt->filter);
	if (pt->trigger)
		trigger_finish(pt->trigger);
	return 0;
}

const struct engine pt_engine = {
	.name = "pt",
	.abilities = ENGINE_NATIVE_CALLS | ENGINE_PYTHON_STUBS | ENGINE_IN_PLACE | ENGINE_ATTACH |
		     ENGINE_SNAPSHOT | ENGINE_TRIGGER | ENGINE_TRIGGER_TIME | ENGINE_ONLY,
	.merit = "this machine has Intel PT",
	.probe = pt_probe,
	.open = pt_open,
	.attach = pt_attach,
	.on_wait = pt_on_wait,
	.tick = pt_tick,
	.drain = pt_drain,
	.pause = pt_pause,
	.stop = pt_stop,
	.finish = pt_finish,
	.close = pt_close,
};
