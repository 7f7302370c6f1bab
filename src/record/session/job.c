/* Stands between the shell and the program, so that signals and job control work as they would
 * without the recorder. */
#include "src/record/session/session.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* A program that forks without end must not keep the rings from being drained. */
#define WAITS_PER_ROUND 256

static const int ending_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

static bool is_ending_signal(int number)
{
	for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
		if (number == ending_signals[i])
			return true;
	return false;
}

int job_interruption(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
		if (sigismember(&pending, ending_signals[i]))
			return ending_signals[i];
	return 0;
}

bool recorder_interrupted(const struct recorder *recorder)
{
	(void)recorder;
	return job_interruption() != 0;
}

static bool is_job_stop(int number)
{
	return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool is_own_or_descendant(long pid)
{
	while (pid > 1 && pid != getpid())
		pid = proc_status(pid, "PPid");
	return pid == getpid();
}

/* The terminal's signals, and those that the program sends to its group, have reached it already.
 * A hangup goes to the session's leader alone. */
static bool is_for_program(const struct signalfd_siginfo *info)
{
	if (info->ssi_code > 0)
		return info->ssi_signo == SIGHUP && getsid(0) == getpid();
	return !is_own_or_descendant(info->ssi_pid);
}

static void take_signal(struct session *session, const struct signalfd_siginfo *info)
{
	int number = info->ssi_signo;

	session->saw_stop_signal |= is_job_stop(number);
	if (number == SIGCHLD)
		return;
	if (number == SIGUSR2 && session->options.snapshot)
		session->wants_snapshot = true;
	else if (session->child && is_for_program(info))
		kill(session->child, number);
	else if (!session->child && is_ending_signal(number))
		session_stop(session, "");
}

static bool has_terminal(void)
{
	int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (terminal >= 0)
		close(terminal);
	return terminal >= 0;
}

/* The shell waits for the recorder, so that must stop when the program does. Not so for a stop
 * aimed at the program alone, as by a debugger: nobody would then continue the recorder. */
static void follow_stop(struct session *session, int number)
{
	sigset_t set;

	if (!session->saw_stop_signal && !(is_job_stop(number) && has_terminal()))
		return;
	session->saw_stop_signal = false;
	perf_writer_flush(session->recorder.writer);
	sigemptyset(&set);
	sigaddset(&set, number);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
	if (getpgid(session->child) != getpgrp())
		kill(session->child, SIGCONT);
}

static void take_status(struct session *session, pid_t pid, int status)
{
	struct pttrace_error error;

	for (size_t i = 0; i < session->part_count; i++) {
		const struct part *part = &session->parts[i];
		int taken = part->engine->on_wait
				    ? part->engine->on_wait(part->self, pid, status, &error)
				    : 0;

		if (taken < 0)
			session_fail(session, &error);
		if (taken && WIFSTOPPED(status))
			return;
	}
	if (pid != session->child)
		return;
	if (WIFSTOPPED(status)) {
		follow_stop(session, WSTOPSIG(status));
		return;
	}
	session->child = 0;
	session->exit_status = status;
	session->exit_time = recorder_now(&session->recorder);
}

int job_attend(void *context, int signals, struct pttrace_error *error)
{
	struct session *session = context;
	struct signalfd_siginfo info;

	(void)error;
	while (read(signals, &info, sizeof(info)) == sizeof(info))
		take_signal(session, &info);
	for (int i = 0; i < WAITS_PER_ROUND; i++) {
		int status;
		pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL);

		session->descendants_left = pid >= 0;
		if (pid <= 0)
			return 0;
		take_status(session, pid, status);
	}
	raise(SIGCHLD); /* to come back for the rest */
	return 0;
}
