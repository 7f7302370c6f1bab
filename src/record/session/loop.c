/* Runs a recording, from the program's release to its end. */
#include "decoder/model/crash.h"
#include "src/record/files/binaries.h"
#include "src/record/session/session.h"
#include "support/now.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MILLISECOND UINT64_C(1000000)

/* How long descendants that outlive the program are still traced. Some are daemons. */
#define LINGER (1000 * MILLISECOND)

typedef int hook(void *self, struct pttrace_error *error);

static void call_hook(struct session *session, hook *function, void *self)
{
	struct pttrace_error error;

	if (function && function(self, &error))
		session_fail(session, &error);
}

#define call_parts(session, name)                                                                  \
	for (const struct part *part = (session)->parts;                                           \
	     part < (session)->parts + (session)->part_count; part++)                              \
	call_hook(session, part->engine->name, part->self)

static void drain_round(struct session *session)
{
	struct pttrace_error error;
	uint64_t now;

	call_parts(session, tick);
	now = recorder_now(&session->recorder);
	if (drain_all(session->drain, &error) ||
	    waits_write(&session->waits, session->recorder.writer, session->options.min_duration,
			now, &error))
		session_fail(session, &error);
	call_parts(session, drain);
	perf_writer_flush(session->recorder.writer);
}

static void pause_parts(const struct session *session, bool paused)
{
	for (size_t i = 0; i < session->part_count; i++)
		if (session->parts[i].engine->pause)
			session->parts[i].engine->pause(session->parts[i].self, paused);
}

static void save_snapshot(struct session *session)
{
	struct perf_writer *writer = session->recorder.writer;
	struct pttrace_error error;

	perf_writer_note(writer, NOTE_SNAPSHOT, SNAPSHOT_BEGINS, "", 0);
	pause_parts(session, true);
	if (drain_snapshot(session->drain, &error))
		session_fail(session, &error);
	pause_parts(session, false);
	if (!session->stop_reason)
		perf_writer_note(writer, NOTE_SNAPSHOT, SNAPSHOT_ENDS, "", 0);
	perf_writer_flush(writer);
}

static void report_full_file(struct session *session)
{
	struct recorder *recorder = &session->recorder;
	int problem = perf_writer_problem(recorder->writer);
	const char *goes_on = session->child ? "; the program runs on" : "";
	char limit[SIZE_TEXT];

	drain_mark_ends(session->drain, recorder_now(recorder));
	perf_writer_fact(recorder->writer, FACT_STOPPED_EARLY, "%s", strerror(problem));
	if (problem == EFBIG && perf_writer_size(recorder->writer) >= session->options.max_size / 2)
		recorder_say(recorder, MESSAGE_WARNING,
			     "recording stopped at the size limit of %s (--max-size)%s",
			     size_text(limit, session->options.max_size), goes_on);
	else if (problem == ENOSPC)
		recorder_say(recorder, MESSAGE_WARNING,
			     "recording stopped because the disk is nearly full%s", goes_on);
	else
		recorder_say(recorder, MESSAGE_WARNING, "recording stopped: cannot write %s: %s%s",
			     session->options.output, strerror(problem), goes_on);
}

static void report_ending(struct session *session)
{
	struct recorder *recorder = &session->recorder;
	uint64_t lost = drain_totals(session->drain).lost_records;

	if (perf_writer_problem(recorder->writer))
		report_full_file(session);
	else if (session->failed)
		perf_writer_fact(recorder->writer, "warning", "recording failed: %s",
				 session->failure.message);
	else if (*session->stop_reason)
		recorder_say(recorder, MESSAGE_NOTE, "recording stopped: %s%s",
			     session->stop_reason, session->child ? "; the program runs on" : "");
	if (session->failed && session->child)
		recorder_say(recorder, MESSAGE_NOTE, "recording failed; waiting for the program");
	if (recorder->pt && !session->options.snapshot && !drain_totals(session->drain).trace_bytes)
		recorder_say_no_calls(recorder);
	if (session->options.trigger && !session->triggered)
		recorder_say(
			recorder, MESSAGE_WARNING,
			"%s %s%s; the snapshot is of the recording's end", session->options.trigger,
			session->options.trigger_time ? "never took longer than "
						      : "was never reached",
			session->options.trigger_time ? session->options.trigger_time_text : "");
	if (lost)
		recorder_say(
			recorder, MESSAGE_WARNING,
			"the kernel dropped %" PRIu64
			" records of mappings and switches; as root, a larger -m gives them more room",
			lost);
}

static void write_exit(struct session *session)
{
	struct recorder *recorder = &session->recorder;
	int status = session->exit_status;

	if (!session->options.argv || session->child)
		return;
	if (!WIFSIGNALED(status)) {
		perf_writer_fact(recorder->writer, "exit", "status %d", WEXITSTATUS(status));
		return;
	}
	perf_writer_fact(recorder->writer, "exit", "signal %d", WTERMSIG(status));
	if (!session->crash_noted)
		recorder_crash(recorder, &(struct crash){ .time = session->exit_time,
							  .pid = recorder->pid,
							  .tid = recorder->pid,
							  .signal = WTERMSIG(status) });
}

static void finish_file(struct session *session)
{
	struct recorder *recorder = &session->recorder;
	const char *note = binaries_finish(session->binaries);
	int problem;

	if (note)
		recorder_say(recorder, MESSAGE_NOTE, "%s", note);
	problem = perf_writer_finish(recorder->writer);
	if (problem)
		recorder_say(recorder, MESSAGE_NOTE, "%s is cut short: %s", session->options.output,
			     strerror(problem));
	session->result->size = perf_writer_size(recorder->writer);
}

static void stop_tracing(struct session *session)
{
	call_parts(session, stop);
	if (session->sideband)
		event_set_enable(session->sideband, false);
	if (session->result->saved) {
		drain_round(session);
		if (session->options.snapshot)
			save_snapshot(session);
		call_parts(session, finish);
		write_exit(session);
		report_ending(session);
		finish_file(session);
	}
	session->phase = PHASE_STOPPED;
}

static int start_tracing(struct session *session, struct pttrace_error *error)
{
	struct record_result *result = session->result;

	session->phase = PHASE_TRACING;
	if (destination_commit(&session->output, result->path, error))
		return -1;
	if (strcmp(result->path, session->options.output) != 0)
		recorder_say(&session->recorder, MESSAGE_NOTE,
			     "another run is using %s, so this one goes to %s",
			     session->options.output, result->path);
	session->options.output = result->path;
	result->lock = fcntl(session->output.fd, F_DUPFD_CLOEXEC, 0);
	result->saved = true;
	return 0;
}

static int on_exec(void *context, int gate, struct pttrace_error *error)
{
	struct session *session = context;

	recorder_unwatch(&session->recorder, gate);
	return launch_outcome(session, error) || start_tracing(session, error) ? -1 : 0;
}

static void count_process_end(struct session *session)
{
	if (!--session->attached_left)
		session_stop(session, session->recorder.attached.count == 1
					      ? "the process has ended"
					      : "the processes have ended");
}

static int on_process_end(void *context, int pidfd, struct pttrace_error *error)
{
	struct session *session = context;

	(void)error;
	recorder_unwatch(&session->recorder, pidfd);
	count_process_end(session);
	return 0;
}

static int watch_attached(struct session *session, struct pttrace_error *error)
{
	const id_list *pids = &session->recorder.attached;

	session->attached_left = pids->count;
	if (pids->count && !vec_reserve(&session->pidfds, pids->count))
		return error_nomem(error);
	for (size_t i = 0; i < pids->count; i++) {
		int pidfd = (int)syscall(SYS_pidfd_open, pids->items[i], 0);

		if (pidfd < 0 && errno == ESRCH)
			count_process_end(session);
		if (pidfd < 0)
			continue;
		session->pidfds.items[session->pidfds.count++] = pidfd;
		if (recorder_watch(&session->recorder, pidfd, on_process_end, session, error))
			return -1;
	}
	return 0;
}

static int begin(struct session *session, struct pttrace_error *error)
{
	struct recorder *recorder = &session->recorder;

	if (recorder_watch(recorder, session->process.signals, job_attend, session, error) ||
	    watch_attached(session, error))
		return -1;
	if (!session->child && !session->options.duration)
		recorder_say(recorder, MESSAGE_NOTE, "recording; Ctrl-C stops");
	if (!session->child)
		return start_tracing(session, error);
	if (recorder_watch(recorder, session->gate, on_exec, session, error) ||
	    launch_release(session, error))
		return -1;
	session->phase = PHASE_STARTING;
	return 0;
}

struct deadlines {
	uint64_t duration, linger; /* UINT64_MAX where there is none */
};

/* Decides whether tracing is over, and returns how long to wait if it is not. */
static int check_deadlines(struct session *session, struct deadlines *deadlines)
{
	uint64_t now = monotonic_now(), next, tick = session->recorder.tick_ms * MILLISECOND;
	bool program_ended = session->options.argv && !session->child;

	if (program_ended && deadlines->linger == UINT64_MAX)
		deadlines->linger = now + LINGER;
	if (perf_writer_problem(session->recorder.writer) ||
	    (program_ended &&
	     (!session->descendants_left || process_has_only_earlier_children(&session->process))))
		session_stop(session, "");
	if (now >= deadlines->linger)
		session_stop(session,
			     "the program has ended; what it left running goes on untraced");
	if (now >= deadlines->duration)
		session_stop(session, session->child ? "the --duration is over" : "");
	next = deadlines->duration < deadlines->linger ? deadlines->duration : deadlines->linger;
	return (next - now < tick ? next - now + MILLISECOND - 1 : tick) / MILLISECOND;
}

static void trace(struct session *session)
{
	uint64_t duration = session->options.duration;
	struct deadlines deadlines = { duration ? monotonic_now() + duration : UINT64_MAX,
				       UINT64_MAX };

	while (session->phase == PHASE_STARTING && session->gate >= 0)
		watch_wait(session, session->recorder.tick_ms);
	while (!session->stop_reason) {
		int wait;

		drain_round(session);
		if (session->wants_snapshot) {
			session->wants_snapshot = false;
			save_snapshot(session);
			recorder_say(&session->recorder, MESSAGE_NOTE, "saved a snapshot in %s",
				     session->options.output);
		}
		wait = check_deadlines(session, &deadlines);
		if (!session->stop_reason)
			watch_wait(session, wait);
	}
}

void loop_run(struct session *session)
{
	struct pttrace_error error;

	if (begin(session, &error)) {
		session_fail(session, &error);
		launch_abandon(session);
	}
	trace(session);
	stop_tracing(session);
	while (session->child)
		watch_wait(session, -1);
	for (size_t i = 0; i < session->pidfds.count; i++)
		close(session->pidfds.items[i]);
	vec_free(&session->pidfds);
}
