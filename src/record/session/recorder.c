#include "src/record/files/binaries.h"
#include "src/record/host/user.h"
#include "src/record/session/session.h"
#include "support/now.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#define TICK_MS 100
#define KEEP_FREE_MAX (UINT64_C(256) << 20)

void recorder_say(struct recorder *recorder, enum record_message kind, const char *format, ...)
{
	const struct record_options *options = recorder->options;
	char text[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (kind == MESSAGE_WARNING && recorder->writer)
		perf_writer_fact(recorder->writer, "warning", "%s", text);
	if (options->on_message)
		options->on_message(options->context, kind, text);
}

uint64_t recorder_now(const struct recorder *recorder)
{
	const struct perf_pt *pt = recorder->pt;

	if (!recorder->perf_clock || !pt)
		return monotonic_now();
	return pt->time_zero + (uint64_t)((__uint128_t)tsc_now() * pt->time_mult >> pt->time_shift);
}

static uint64_t read_tsc(void *context)
{
	const struct recorder *recorder = context;
	const struct perf_pt *pt = recorder->pt;

	if (recorder->perf_clock || !pt || !pt->time_mult)
		return tsc_now();
	return ((__uint128_t)(monotonic_now() - pt->time_zero) << pt->time_shift) / pt->time_mult;
}

int recorder_add_ring(struct recorder *recorder, struct ring *ring, struct pttrace_error *error)
{
	if (drain_add(session_of(recorder)->drain, ring, error))
		return -1;
	return ring->fd < 0 ? 0 : recorder_watch(recorder, ring->fd, NULL, NULL, error);
}

int recorder_drain(struct recorder *recorder, struct pttrace_error *error)
{
	return drain_all(session_of(recorder)->drain, error);
}

int recorder_retire_ring(struct recorder *recorder, struct ring *ring, struct pttrace_error *error)
{
	recorder_unwatch(recorder, ring->fd);
	return drain_retire(session_of(recorder)->drain, ring, error);
}

void recorder_add_mapping(struct recorder *recorder, const struct perf_mapping *mapping,
			  const struct perf_trailer *who)
{
	static const char suffix[] = " (deleted)";
	const char *deleted = strstr(mapping->path, suffix);
	struct perf_mapping identified = *mapping;
	char path[PATH_MAX];

	binaries_identify(session_of(recorder)->binaries, &identified, who->pid);
	/* With a build-id, readers will not mistake a new file at the path for it. */
	if (deleted && !strcmp(deleted, suffix) && identified.build_id.size) {
		snprintf(path, sizeof(path), "%.*s", (int)(deleted - mapping->path), mapping->path);
		identified.path = path;
	}
	perf_writer_mmap(recorder->writer, &identified, who);
}

static void on_mapping(void *recorder, const struct perf_mapping *mapping,
		       const struct perf_trailer *who)
{
	recorder_add_mapping(recorder, mapping, who);
}

void recorder_trigger(struct recorder *recorder)
{
	struct session *session = session_of(recorder);
	const char *reason;

	if (session->triggered)
		return;
	session->triggered = true;
	perf_writer_fact(recorder->writer, "trigger", "%s", session->options.trigger);
	reason = arena_printf(&recorder->arena, "%s was reached", session->options.trigger);
	session_stop(session, reason ? reason : "");
}

void session_stop(struct session *session, const char *reason)
{
	if (!session->stop_reason)
		session->stop_reason = reason;
}

void session_fail(struct session *session, const struct pttrace_error *error)
{
	if (!session->failed)
		session->failure = *error;
	session->failed = true;
	session_stop(session, "");
}

int session_prepare(struct session *session, struct pttrace_error *error)
{
	struct recorder *recorder = &session->recorder;
	const struct record_options *options = &session->options;
	struct drain_setup setup = { .context = recorder,
				     .read_tsc = read_tsc,
				     .on_mapping = on_mapping };

	recorder->command = session->command;
	recorder->pid = options->pid;
	recorder->perf_clock = false;
	recorder->pt = NULL;
	recorder->tick_ms = TICK_MS;
	session->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (session->epoll < 0)
		return error_os(error, errno, "cannot wait for events");
	setup.writer = recorder->writer = perf_writer_new(session->output.fd);
	if (options->snapshot)
		setup.snapshot_size =
			options->ring_size ? options->ring_size : RECORD_DEFAULT_SNAPSHOT;
	session->drain = drain_new(&setup);
	session->binaries = binaries_new(recorder);
	return recorder->writer && session->drain && session->binaries ? 0 : error_nomem(error);
}

/* Enough for the program and the rest of the machine to go on. */
static uint64_t room_to_keep(int fd)
{
	struct statvfs disk;
	uint64_t tenth = fstatvfs(fd, &disk) ? 0 : disk.f_bavail * disk.f_frsize / 10;

	return tenth < KEEP_FREE_MAX ? tenth : KEEP_FREE_MAX;
}

static void write_command(struct session *session)
{
	char line[1024] = "";

	for (char *const *word = session->options.argv; *word; word++)
		snprintf(line + strlen(line), sizeof(line) - strlen(line), *line ? " %s" : "%s",
			 *word);
	perf_writer_fact(session->recorder.writer, "command line", "%s", line);
}

static int begin_file(struct session *session, struct pttrace_error *error)
{
	const struct recorder *recorder = &session->recorder;
	struct perf_writer *writer = recorder->writer;
	/* The emulator's packets have no errata, whatever processor it runs on. */
	bool emulated = recorder->pt && !recorder->perf_clock;
	struct perf_layout layout = {
		.pt = recorder->pt,
		.snapshot = session->options.snapshot,
		.has_switches = session->sideband,
		.cpuid = emulated ? NULL : session->machine.cpuid,
		.command = session->options.argv,
		.max_size = session->options.max_size,
		.keep_free = room_to_keep(session->output.fd),
	};

	perf_writer_fact(writer, "engine", "%s", session->result->engine);
	if (layout.cpuid)
		perf_writer_fact(writer, "cpuid", "%s", layout.cpuid);
	if (layout.command)
		write_command(session);
	perf_writer_begin(writer, &layout);
	if (perf_writer_problem(writer))
		return error_os(error, perf_writer_problem(writer), "cannot write %s",
				session->options.output);
	return 0;
}

static int find_process(struct session *session, struct pttrace_error *error)
{
	long process = proc_status(session->options.pid, "Tgid");

	if (process <= 0)
		return error_set(error, PTTRACE_EINVAL, "there is no process %d",
				 session->options.pid);
	session->options.pid = process;
	return 0;
}

/* Now, since a short run can be over, and its file gone, before its mappings are drained. */
static void save_program(struct session *session)
{
	char path[PATH_MAX];

	if (session->command.path && realpath(session->command.path, path))
		binaries_identify(session->binaries, &(struct perf_mapping){ .path = path },
				  session->child);
}

static int set_up(struct session *session, struct pttrace_error *error)
{
	const struct record_options *options = &session->options;
	struct recorder *recorder = &session->recorder;

	if (process_take_over(&session->process, options->argv, error) ||
	    user_choose(&recorder->user, options->user, &recorder->arena, error))
		return -1;
	if (options->argv ? launch_find_program(session, error)
			  : options->pid && find_process(session, error))
		return -1;
	if (destination_open(&session->output, options->output, &recorder->user, error) ||
	    engines_start(session, error) || begin_file(session, error))
		return -1;
	save_program(session);
	return job_interruption() ? -1 : 0;
}

static int record(struct session *session, struct pttrace_error *error)
{
	struct record_result *result = session->result;

	if (set_up(session, error)) {
		result->signal = job_interruption();
		if (result->signal) {
			result->status = 128 + result->signal;
			error_set(error, PTTRACE_EIO, "interrupted before the recording began");
		}
		return -1;
	}
	loop_run(session);
	if (session->failed) {
		*error = session->failure;
		return -1;
	}
	result->signal = WIFSIGNALED(session->exit_status) ? WTERMSIG(session->exit_status) : 0;
	result->status = result->signal ? 128 + result->signal : WEXITSTATUS(session->exit_status);
	return 0;
}

int recorder_run(const struct record_options *options, struct record_result *result,
		 struct pttrace_error *error)
{
	struct session session = {
		.recorder.options = &session.options,
		.options = *options,
		.result = result,
		.machine = machine_identify(),
		.output = { .fd = -1, .folder = -1 },
		.epoll = -1,
		.gate = -1,
	};
	int outcome;

	*result = (struct record_result){ .status = RECORD_FAILED };
	if (!options->output)
		session.options.output = DEFAULT_RECORDING;
	if (!options->max_size)
		session.options.max_size = RECORD_DEFAULT_MAX_SIZE;
	if (options->trigger)
		session.options.snapshot = true;

	outcome = record(&session, error);
	engines_undo(&session);
	destination_close(&session.output);
	process_give_back(&session.process);
	arena_free(&session.recorder.arena);
	return outcome;
}
