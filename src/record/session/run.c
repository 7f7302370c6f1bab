/* A recording from start to end: set-up, the loop, and the exit status. */
#include "src/record/session/run.h"

#include "src/record/files/binaries.h"
#include "src/record/session/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#define KEEP_FREE_MAX (UINT64_C(256) << 20)

/* Enough for the program and the rest of the machine to go on. */
static uint64_t room_to_keep(int fd)
{
	struct statvfs disk;
	uint64_t tenth = fstatvfs(fd, &disk) ? 0 : disk.f_bavail * disk.f_frsize / 10;

	return tenth < KEEP_FREE_MAX ? tenth : KEEP_FREE_MAX;
}

static void write_list(struct perf_writer *writer, const char *key, const char *const *items,
		       const char *separator)
{
	char line[4096] = "";

	for (; *items; items++)
		snprintf(line + strlen(line), sizeof(line) - strlen(line), "%s%s",
			 *line ? separator : "", *items);
	perf_writer_fact(writer, key, "%s", line);
}

static void write_min_duration(struct perf_writer *writer, uint64_t duration)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;

	for (; unit + 1 < COUNT_OF(units) && duration % 1000 == 0; unit++)
		duration /= 1000;
	perf_writer_fact(writer, FACT_MIN_DURATION, "%" PRIu64 "%s", duration, units[unit]);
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
		write_list(writer, "command line", (const char *const *)layout.command, " ");
	if (session->options.only)
		write_list(writer, "only", session->options.only, FACT_LIST_SEPARATOR);
	if (session->options.arguments)
		write_list(writer, "arguments", session->options.arguments, FACT_LIST_SEPARATOR);
	if (session->options.results)
		write_list(writer, "results", session->options.results, FACT_LIST_SEPARATOR);
	if (session->options.min_duration)
		write_min_duration(writer, session->options.min_duration);
	perf_writer_begin(writer, &layout);
	if (perf_writer_problem(writer))
		return error_os(error, perf_writer_problem(writer), "cannot write %s",
				session->options.output);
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
			  : options->pids && attach_find_processes(session, error))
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

int session_run(const struct engine *const *engines, const struct engine *const *addons,
		const struct record_options *options, struct record_result *result,
		struct pttrace_error *error)
{
	struct session session = {
		.recorder.options = &session.options,
		.options = *options,
		.result = result,
		.engines = engines,
		.addons = addons,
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
	vec_free(&session.recorder.attached);
	arena_free(&session.recorder.arena);
	return outcome;
}
