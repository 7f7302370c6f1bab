#include "src/record/engines/translate/tracee.h"

#include "support/now.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define SPIN_NS 200000
#define PATIENCE_NS UINT64_C(10000000000)

/* The kernel's own, which only a tracer sees. */
enum {
	ERESTARTSYS = 512,
	ERESTARTNOINTR,
	ERESTARTNOHAND,
	ERESTART_RESTARTBLOCK = 516,
};

#define OFFSET(name) offsetof(struct user_regs_struct, name)
static const uint8_t offsets[REG_COUNT] = {
	OFFSET(rax), OFFSET(rcx), OFFSET(rdx), OFFSET(rbx), OFFSET(rsp), OFFSET(rbp),
	OFFSET(rsi), OFFSET(rdi), OFFSET(r8),  OFFSET(r9),  OFFSET(r10), OFFSET(r11),
	OFFSET(r12), OFFSET(r13), OFFSET(r14), OFFSET(r15),
};

struct regs regs_from_ptrace(const struct user_regs_struct *from)
{
	struct regs regs = { .rip = from->rip, .rflags = from->eflags };

	for (size_t i = 0; i < REG_COUNT; i++)
		regs.r[i] = *(const unsigned long long *)((const char *)from + offsets[i]);
	return regs;
}

void regs_to_ptrace(const struct regs *from, struct user_regs_struct *to)
{
	for (size_t i = 0; i < REG_COUNT; i++)
		*(unsigned long long *)((char *)to + offsets[i]) = from->r[i];
	to->rip = from->rip;
	to->eflags = from->rflags;
}

bool tracee_read_state(struct held_thread *tracee)
{
	return !ptrace(PTRACE_GETREGS, tracee->tid, 0, &tracee->regs) &&
	       !ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(tracee->mask), &tracee->mask);
}

/* Returns what stopped it, or 0. The session reaps processes, since it needs their status. */
static int take_stop(struct held_thread *tracee)
{
	siginfo_t info = { 0 };

	if (waitid(P_PID, tracee->tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL)) {
		tracee->is_gone = true;
		return 0;
	}
	if (!info.si_pid)
		return 0;
	tracee->is_gone = info.si_code != CLD_TRAPPED;
	if (!tracee->is_gone)
		waitid(P_PID, tracee->tid, &info, WSTOPPED | WNOHANG | __WALL);
	return tracee->is_gone ? 0 : info.si_status;
}

void tracee_poll(struct held_thread *tracee)
{
	int stop = tracee->is_stopped || tracee->is_gone ? 0 : take_stop(tracee);

	if (stop >> 8 == PTRACE_EVENT_STOP) {
		tracee->is_stopped = tracee_read_state(tracee);
	} else if (stop) {
		ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
		ptrace(PTRACE_CONT, tracee->tid, 0, stop >> 8 ? 0 : stop);
	}
}

/* Never blocks in the kernel: a thread that is killed may not be reported until others are reaped.
 */
static int wait_for_stop(struct held_thread *tracee)
{
	uint64_t start = monotonic_now(), waited = 0;
	int stop;

	while (!(stop = take_stop(tracee)) && !tracee->is_gone && waited < PATIENCE_NS) {
		waited = monotonic_now() - start;
		if (waited < SPIN_NS)
			sched_yield();
		else
			usleep(50);
	}
	return stop;
}

bool tracee_run(struct held_thread *tracee, const struct user_regs_struct *regs, uint64_t until,
		long *result)
{
	const uint64_t all = UINT64_MAX;
	bool is_in_call = !regs;
	struct user_regs_struct now;

	if (regs && (ptrace(PTRACE_SETREGS, tracee->tid, 0, regs) ||
		     ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(all), &all)))
		return false;
	for (;;) {
		int stop = ptrace(PTRACE_SYSCALL, tracee->tid, 0, 0) ? 0 : wait_for_stop(tracee);

		if (!stop || (stop != SYSCALL_STOP && stop != SIGSTOP && !(stop >> 8)))
			return false;
		tracee->has_stop_signal |= stop == SIGSTOP;
		if (stop != SYSCALL_STOP || (is_in_call = !is_in_call))
			continue;
		if (ptrace(PTRACE_GETREGS, tracee->tid, 0, &now))
			return false;
		*result = (long)now.rax;
		if (!regs || now.rip == until)
			return true;
	}
}

void tracee_detach(struct held_thread *tracee, const struct user_regs_struct *regs, uint64_t mask)
{
	if (regs) {
		ptrace(PTRACE_SETREGS, tracee->tid, 0, regs);
		if (mask != tracee->mask || regs->orig_rax == UINT64_MAX)
			ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(mask), &mask);
	}
	ptrace(PTRACE_DETACH, tracee->tid, 0, 0);
	if (tracee->has_stop_signal)
		kill(tracee->tid, SIGSTOP);
}

int tracee_restart_syscall(struct user_regs_struct *regs)
{
	long number = (long)regs->orig_rax, error = -(long)regs->rax;

	regs->orig_rax = UINT64_MAX;
	/* Some calls, such as epoll_wait(), fail with EINTR after any stop. close() has closed. */
	if (number < 0 || ((error != EINTR || number == SYS_close) &&
			   (error < ERESTARTSYS || error > ERESTART_RESTARTBLOCK)))
		return INTERRUPTED_BY_NONE;
	regs->rip -= SYSCALL_SIZE;
	regs->rax = error == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : number;
	if (error == ERESTARTNOINTR)
		return INTERRUPTED_BY_NONE;
	return error == ERESTARTSYS ? INTERRUPTED_WITHOUT_RESTART : INTERRUPTED_BY_ANY;
}
