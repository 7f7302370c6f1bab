#include "src/record/engines/uprobe/stops.h"

#include "src/record/engines/uprobe/copies.h"
#include "support/now.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The kernel's own code for "restart, unless a handler runs". */
#define ERESTARTNOHAND 514

#define PENDING_MAX 64
#define RELEASE_TIMEOUT UINT64_C(2000000000)
#define RELEASE_POLL_US 200

bool stop_seize(pid_t tid)
{
	return !ptrace(PTRACE_SEIZE, tid, NULL,
		       PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
			       PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT);
}

bool stop_is_ours(pid_t tid)
{
	unsigned long message;

	return !ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message);
}

pid_t stop_event_tid(const struct tracee *tracee)
{
	unsigned long message = 0;

	ptrace(PTRACE_GETEVENTMSG, tracee->tid, NULL, &message);
	return message;
}

bool stop_registers(const struct tracee *tracee, struct user_regs_struct *registers)
{
	return !ptrace(PTRACE_GETREGS, tracee->tid, NULL, registers);
}

bool stop_is_group_stop(const struct tracee *tracee)
{
	return stop_event(tracee) == PTRACE_EVENT_STOP && WSTOPSIG(tracee->status) != SIGTRAP;
}

static bool is_from_hook(const siginfo_t *info)
{
	return info->si_signo == SIGSTOP && info->si_code >= POLL_IN && info->si_code <= POLL_HUP;
}

int stop_hook(const struct tracee *tracee)
{
	siginfo_t info;

	if (stop_event(tracee) || WSTOPSIG(tracee->status) != SIGSTOP ||
	    ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) || !is_from_hook(&info))
		return -1;
	return info.si_fd;
}

/* A traced thread wakes even for a signal that it ignores, and to be detached. Calls such as
 * epoll_wait would then fail with EINTR, so they are restarted unless a handler runs. */
static void undo_wakeup(const struct tracee *tracee)
{
	struct user_regs_struct registers;

	if (!stop_registers(tracee, &registers) || (long)registers.rax != -EINTR ||
	    (long)registers.orig_rax < 0 || registers.orig_rax == SYS_close ||
	    registers.orig_rax == SYS_connect)
		return;
	ptrace(PTRACE_POKEUSER, tracee->tid, offsetof(struct user, regs.rax),
	       (long)-ERESTARTNOHAND);
}

static void go_on(struct tracee *tracee, enum __ptrace_request request)
{
	long signal = stop_event(tracee) || tracee->drops_signal || stop_hook(tracee) >= 0
			      ? 0
			      : WSTOPSIG(tracee->status);

	if (!stop_event(tracee) || stop_event(tracee) == PTRACE_EVENT_STOP)
		undo_wakeup(tracee);
	ptrace(request, tracee->tid, NULL, signal);
	tracee->held = tracee->drops_signal = false;
}

void stop_resume(struct tracee *tracee)
{
	go_on(tracee, stop_is_group_stop(tracee) ? PTRACE_LISTEN : PTRACE_CONT);
}

static bool has_own_signal_pending(const struct tracee *tracee)
{
	struct __ptrace_peeksiginfo_args which = { .nr = PENDING_MAX };
	siginfo_t pending[PENDING_MAX];
	long count = ptrace(PTRACE_PEEKSIGINFO, tracee->tid, &which, pending);

	for (long i = 0; i < count; i++)
		if (is_from_hook(&pending[i]) ||
		    (pending[i].si_signo == SIGTRAP && pending[i].si_code == SI_KERNEL))
			return true;
	return false;
}

typedef VEC(struct tracee *) tracee_list;

/* A thread or a process that is born now is traced too, and stops by itself. */
static void add_new_task(tracee_list *leaving, const struct tracee *parent)
{
	int event = stop_event(parent);
	struct tracee *child;

	if (event != PTRACE_EVENT_FORK && event != PTRACE_EVENT_VFORK &&
	    event != PTRACE_EVENT_CLONE)
		return;
	child = tracee_get(parent->tracees, stop_event_tid(parent));
	if (child && !child->leaving)
		child->leaving = vec_push(leaving, child);
}

/* Returns whether the thread is no longer ours. Exits are left for the recorder to collect. */
static bool try_detach(tracee_list *leaving, struct tracee *tracee)
{
	siginfo_t info = { 0 };

	if (!tracee->held) {
		if (tracee->exiting ||
		    waitid(P_PID, tracee->tid, &info, WSTOPPED | WNOHANG | __WALL))
			return true;
		if (!info.si_pid)
			return false;
		tracee->status = W_STOPCODE(info.si_status);
		tracee->drops_signal = copies_take_trap(tracee, false) != COPY_NONE;
		add_new_task(leaving, tracee);
	}
	/* Nobody would take that signal away later. */
	if (has_own_signal_pending(tracee)) {
		go_on(tracee, PTRACE_CONT);
		return false;
	}
	go_on(tracee, PTRACE_DETACH);
	return true;
}

/* A thread that cannot stop, as during vfork, is let go at its next stop or when we exit. */
static void detach_all(tracee_list *leaving)
{
	uint64_t deadline = monotonic_now() + RELEASE_TIMEOUT;

	for (size_t done = 0; done < leaving->count && monotonic_now() < deadline;) {
		for (size_t i = done; i < leaving->count; i++) {
			struct tracee *tracee = leaving->items[i];

			if (!try_detach(leaving, tracee))
				continue;
			leaving->items[i] = leaving->items[done];
			leaving->items[done++] = tracee;
		}
		if (done < leaving->count)
			usleep(RELEASE_POLL_US);
	}
}

int stop_release(struct tracees *tracees, const struct probed_process *process,
		 struct pttrace_error *error)
{
	tracee_list leaving = { 0 };
	size_t position = 0;
	int result = 0;

	for (struct tracee *tracee; (tracee = map_next(&tracees->by_tid, &position));) {
		if (process && tracee->process != process)
			continue;
		tracee_silence(tracee);
		if (tracee->process &&
		    tracee == tracee->process->threads.items[tracee->process->threads.count - 1])
			copies_clean(tracee);
		tracee->leaving = vec_push(&leaving, tracee);
		if (!tracee->leaving)
			result = error_nomem(error);
	}
	for (size_t i = 0; i < leaving.count; i++)
		if (!leaving.items[i]->held)
			ptrace(PTRACE_INTERRUPT, leaving.items[i]->tid, NULL, NULL);
	detach_all(&leaving);
	for (size_t i = 0; i < leaving.count; i++)
		result |= tracee_end(leaving.items[i], error);
	vec_free(&leaving);
	return result;
}

int stop_detach(struct tracee *tracee, struct pttrace_error *error)
{
	go_on(tracee, has_own_signal_pending(tracee) ? PTRACE_CONT : PTRACE_DETACH);
	return tracee_end(tracee, error);
}
