#include "src/record/host/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

static bool has(const id_list *ids, int32_t id)
{
	for (size_t i = 0; i < ids->count; i++)
		if (ids->items[i] == id)
			return true;
	return false;
}

static void raise_limit(int resource, struct rlimit *before)
{
	getrlimit(resource, before);
	setrlimit(resource, &(struct rlimit){ before->rlim_max, before->rlim_max });
}

/* All that would end the recorder, since a program may signal its whole process group. */
static sigset_t signals_to_block(bool has_job)
{
	static const int left_alone[] = { SIGSEGV, SIGBUS,  SIGFPE,   SIGILL, SIGTRAP, SIGABRT,
					  SIGSYS,  SIGCONT, SIGWINCH, SIGURG, SIGPROF };
	struct sigaction on_hangup;
	sigset_t set;

	sigfillset(&set);
	for (size_t i = 0; i < COUNT_OF(left_alone); i++)
		sigdelset(&set, left_alone[i]);
	if (!sigaction(SIGHUP, NULL, &on_hangup) && on_hangup.sa_handler == SIG_IGN)
		sigdelset(&set, SIGHUP);
	if (!has_job) {
		sigdelset(&set, SIGTSTP);
		sigdelset(&set, SIGTTIN);
		sigdelset(&set, SIGTTOU);
	}
	return set;
}

int process_take_over(struct process_state *state, bool has_job, struct pttrace_error *error)
{
	sigset_t blocked = signals_to_block(has_job);

	*state = (struct process_state){ .signals = -1, .has_job = has_job };
	raise_limit(RLIMIT_NOFILE, &state->files);
	raise_limit(RLIMIT_MEMLOCK, &state->locked_memory);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &state->on_child);
	sigprocmask(SIG_BLOCK, &blocked, &state->mask);
	if (has_job)
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (proc_own_descriptors(&state->inherited, error) ||
	    proc_own_children(&state->earlier_children, error))
		return -1;
	/* A file that took the number of a closed stream would get the messages. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (!has(&state->inherited, fd) && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
			return error_os(error, errno, "cannot open /dev/null");
	state->signals = signalfd(-1, &blocked, SFD_NONBLOCK | SFD_CLOEXEC);
	return state->signals < 0 ? error_os(error, errno, "cannot watch signals") : 0;
}

void process_restore(const struct process_state *state)
{
	setrlimit(RLIMIT_NOFILE, &state->files);
	setrlimit(RLIMIT_MEMLOCK, &state->locked_memory);
	sigaction(SIGCHLD, &state->on_child, NULL);
	sigprocmask(SIG_SETMASK, &state->mask, NULL);
}

void process_give_back(struct process_state *state)
{
	struct signalfd_siginfo stale;

	if (state->has_job)
		prctl(PR_SET_CHILD_SUBREAPER, 0);
	if (state->signals >= 0) {
		while (read(state->signals, &stale, sizeof(stale)) > 0)
			;
		close(state->signals);
	}
	process_restore(state);
	vec_free(&state->inherited);
	vec_free(&state->earlier_children);
}

/* Libraries do not all use O_CLOEXEC. */
int process_hide_descriptors(const struct process_state *state, struct pttrace_error *error)
{
	id_list fds = { 0 };
	int result = proc_own_descriptors(&fds, error);

	for (size_t i = 0; i < fds.count; i++)
		if (!has(&state->inherited, fds.items[i]))
			fcntl(fds.items[i], F_SETFD, FD_CLOEXEC);
	vec_free(&fds);
	return result;
}

bool process_has_only_earlier_children(const struct process_state *state)
{
	struct pttrace_error ignored;
	id_list children = { 0 };
	bool only = state->earlier_children.count && !proc_own_children(&children, &ignored);

	for (size_t i = 0; i < children.count; i++)
		only &= has(&state->earlier_children, children.items[i]);
	vec_free(&children);
	return only;
}
