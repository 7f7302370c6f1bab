/* The add-on that records markers, the kernel's path and sections beside any engine. */
#include "src/record/engine.h"

#include "src/record/host/proc.h"
#include "src/record/kernel/buffers.h"
#include "src/record/kernel/converter.h"
#include "src/record/kernel/mounts.h"
#include "src/record/kernel/tracer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

/* The inode of the first pid namespace; the kernel fixes it. */
#define FIRST_PID_NAMESPACE 0xeffffffcu

#define MEBIBYTE (UINT64_C(1) << 20)
#define TICK_MS 10

/* Events wait this long, so that the stack that follows one is there too. */
#define SETTLING_NS 2000000

struct addon {
	struct recorder *recorder;
	struct kernel_plan plan;
	struct kallsyms kallsyms;
	struct kernel_tracer tracer;
	struct kernel_formats *formats;
	struct kernel_buffers buffers;
	struct converter *converter;
	bool stopped;
};

static bool wanted(const struct record_options *options)
{
	return options->markers || options->kernel || options->kernel_depth ||
	       options->kernel_filter || options->sections;
}

static int check_namespace(struct pttrace_error *error)
{
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace) || namespace.st_ino == FIRST_PID_NAMESPACE)
		return 0;
	return error_set(
		error, PTTRACE_EUNAVAILABLE,
		"the kernel's tracer knows processes only by the host's ids; run pttrace in "
		"the host's pid namespace (docker run --pid=host)");
}

static int probe(struct pttrace_error *error)
{
	struct tracefs *tracefs = tracefs_open(error);

	tracefs_close(tracefs);
	return tracefs ? check_namespace(error) : -1;
}

static uint64_t buffer_size(const struct addon *self)
{
	bool heavy = self->plan.graph || self->plan.sections & ~SECTION_LOCKS;
	uint64_t limit = (heavy ? 32 : 8) * MEBIBYTE;
	struct sysinfo machine;
	uint64_t share;

	if (self->recorder->options->ring_size)
		return self->recorder->options->ring_size;
	share = sysinfo(&machine) ? 0 : machine.totalram * machine.mem_unit / 32;
	share = (share < 512 * MEBIBYTE ? share : 512 * MEBIBYTE) / get_nprocs_conf();
	return share > limit ? limit : share < MEBIBYTE ? MEBIBYTE : share;
}

static int load_symbols(struct addon *self, struct pttrace_error *error)
{
	self->kallsyms = kallsyms_make("/proc/kallsyms");
	if (!self->plan.graph && !self->plan.sections)
		return 0;
	if (!kallsyms_load(&self->kallsyms))
		return error_os(error, errno, "cannot read %s", self->kallsyms.path);
	if (self->kallsyms.symbols.count)
		return 0;
	return error_set(error, PTTRACE_EUNAVAILABLE,
			 "the kernel hides the addresses of its functions; allow root to see them "
			 "with `sysctl kernel.kptr_restrict=1`");
}

static int prepare(struct addon *self, struct pttrace_error *error)
{
	struct recorder *recorder = self->recorder;
	struct kernel_plan *plan = &self->plan;
	struct kernel_buffer_setup setup = { recorder->perf_clock ? "perf" : "mono" };

	if (kernel_plan_make(plan, recorder->options, recorder->abilities & ENGINE_CALLS,
			     &recorder->arena, error))
		return -1;
	if (kernel_tracer_open(&self->tracer, error))
		return error_set(error, error->code, "cannot record %s: %s",
				 plan->markers ? "markers" : "the kernel's events", error->message);
	if (plan->graph && !settings_offer_graph(self->tracer.top))
		kernel_plan_use_syscalls(plan);
	if (check_namespace(error) || load_symbols(self, error))
		return -1;
	self->formats = kernel_formats_load(self->tracer.top, plan, &self->kallsyms, error);
	setup.size = buffer_size(self);
	if (!self->formats || kernel_tracer_set_up(&self->tracer, plan, &setup, error))
		return -1;
	self->buffers = kernel_buffers_make(self->formats);
	self->converter = converter_new(plan, &self->kallsyms, recorder->writer);
	if (!self->converter)
		return error_nomem(error);
	if (recorder->tick_ms > TICK_MS)
		recorder->tick_ms = TICK_MS;
	return plan->markers ? recorder_setenv(recorder, "PTTRACE_MARKERS", "1", error) : 0;
}

static void close_addon(void *context)
{
	struct addon *self = context;
	struct pttrace_error error;

	kernel_buffers_close(&self->buffers);
	if (kernel_tracer_close(&self->tracer, &error))
		recorder_say(self->recorder, MESSAGE_NOTE,
			     "the kernel's tracer is not as it was (%s); the next run tries again",
			     error.message);
	converter_free(self->converter);
	kernel_formats_free(self->formats);
	kallsyms_free(&self->kallsyms);
	kernel_plan_free(&self->plan);
	free(self);
}

static void *open_addon(struct recorder *recorder, struct pttrace_error *error)
{
	struct addon *self = calloc(1, sizeof(*self));

	if (!self) {
		error_nomem(error);
		return NULL;
	}
	self->recorder = recorder;
	if (!prepare(self, error))
		return self;
	close_addon(self);
	return NULL;
}

static int in_child(void *context, struct pttrace_error *error)
{
	struct addon *self = context;

	if (!self->plan.markers)
		return 0;
	return mounts_redirect_markers(self->tracer.tracefs->name, &self->recorder->user, error);
}

static int follow_threads(struct addon *self, pid_t pid, struct pttrace_error *error)
{
	struct recorder *recorder = self->recorder;
	id_list tids = { 0 };
	int result = proc_threads(pid, &tids, error);

	for (size_t i = 0; !result && i < tids.count; i++) {
		if (!converter_follow(self->converter, pid, tids.items[i], recorder->options->argv))
			result = error_nomem(error);
		else if (!self->plan.all_tasks)
			result = kernel_tracer_follow(&self->tracer, tids.items[i], error);
	}
	vec_free(&tids);
	return result;
}

static void describe(struct addon *self)
{
	const struct record_options *options = self->recorder->options;
	struct perf_writer *writer = self->recorder->writer;
	const struct kernel_plan *plan = &self->plan;
	char names[64];

	if (plan->syscalls)
		recorder_say(self->recorder, MESSAGE_NOTE,
			     "this kernel has no function graph tracer "
			     "(CONFIG_FUNCTION_GRAPH_TRACER), so %s shown as leaves",
			     plan->targets.count ? "the system calls asked for are"
						 : "all system calls are");
	if (plan->graph || plan->syscalls)
		perf_writer_fact(writer, "kernel", "%s%s%s",
				 plan->graph ? "function graph" : "system calls",
				 plan->targets.count ? ": " : "",
				 plan->targets.count ? options->kernel_target : "");
	if (plan->filter)
		perf_writer_fact(writer, "kernel filter", "%s", plan->filter);
	snprintf(names, sizeof(names), "%s%s%s",
		 plan->sections & SECTION_PREEMPTOFF ? ",preemptoff" : "",
		 plan->sections & SECTION_IRQSOFF ? ",irqsoff" : "",
		 plan->sections & SECTION_LOCKS ? ",locks" : "");
	if (plan->sections)
		perf_writer_fact(writer, "sections", "%s", names + 1);
	/* Any other engine has its own word on that. */
	if (plan->graph && !(self->recorder->abilities & ENGINE_CALLS))
		perf_writer_fact(writer, "slowed", "tracing adds time to every kernel function");
}

static int attach(void *context, struct pttrace_error *error)
{
	struct addon *self = context;
	struct kernel_tracer *tracer = &self->tracer;
	const struct recorder *recorder = self->recorder;

	if (recorder->options->argv && follow_threads(self, recorder->pid, error))
		return -1;
	/* Twice, for threads that started meanwhile. The kernel adds later ones. */
	for (size_t i = 0; i < 2 * recorder->attached.count; i++)
		if (follow_threads(self, recorder->attached.items[i / 2], error))
			return -1;
	if (kernel_tracer_start(tracer, &self->plan, &self->kallsyms, error) ||
	    kernel_buffers_add(&self->buffers, tracer->instance, error) ||
	    (tracer->graph == tracer->top &&
	     kernel_buffers_add(&self->buffers, tracer->top, error)))
		return -1;
	describe(self);
	return 0;
}

static int drain(void *context, struct pttrace_error *error)
{
	struct addon *self = context;
	uint64_t until = self->stopped ? UINT64_MAX : recorder_now(self->recorder) - SETTLING_NS;
	int result =
		kernel_buffers_read(&self->buffers, until, converter_take, self->converter, error);

	log_flush(&self->converter->log);
	return result;
}

static int stop(void *context, struct pttrace_error *error)
{
	struct addon *self = context;

	self->stopped = !kernel_tracer_stop(&self->tracer, error);
	return self->stopped ? 0 : -1;
}

static int finish(void *context, struct pttrace_error *error)
{
	struct addon *self = context;
	const struct kernel_plan *plan = &self->plan;

	(void)error;
	if (self->buffers.losses)
		recorder_say(self->recorder, MESSAGE_WARNING,
			     "the kernel's trace buffer overflowed %" PRIu64
			     " time(s), which shows "
			     "as gaps; trace less, or raise -m above %" PRIu64 "K",
			     self->buffers.losses, buffer_size(self) / 1024);
	if (plan->markers && !self->converter->marker_count)
		recorder_say(self->recorder, MESSAGE_NOTE, "the program wrote no markers");
	if ((plan->graph || plan->syscalls) && !self->converter->frame_count)
		recorder_say(self->recorder, MESSAGE_NOTE,
			     "nothing that --kernel selects was called");
	if (plan->sections && !self->converter->section_count)
		recorder_say(self->recorder, MESSAGE_NOTE, "there were no such sections");
	return 0;
}

const struct engine kernel_engine = {
	.name = "kernel",
	.wanted = wanted,
	.probe = probe,
	.open = open_addon,
	.in_child = in_child,
	.attach = attach,
	.drain = drain,
	.stop = stop,
	.finish = finish,
	.close = close_addon,
};
