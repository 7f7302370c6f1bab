/* ptrace on one thread. The recorder holds threads only for moments, so that programs can debug
 * each other, and signals go to them straight. */
#pragma once

#include "src/record/engines/translate/protocol.h"
#include "support/vec.h"

#include <sys/types.h>
#include <sys/user.h>

/* A thread that is seized. */
struct held_thread {
	pid_t tid;
	bool is_stopped, is_gone;
	bool is_running;              /* and has yet to be interrupted again */
	bool has_stop_signal;         /* SIGSTOP came while it worked for the recorder */
	struct user_regs_struct regs; /* as they were when it stopped */
	uint64_t mask;
};

typedef VEC(struct held_thread) tracee_list;

/* Those that return bool give false if the thread is gone. */

bool tracee_read_state(struct held_thread *tracee);

/* Takes a stop of a thread that was interrupted, if there is one. A signal on its way is passed on,
 * and the thread is interrupted again. */
void tracee_poll(struct held_thread *tracee);

/* Runs with @regs and all signals blocked until a system call returns to @until, and gives its
 * result. Without @regs, it finishes the call that it is in. */
bool tracee_run(struct held_thread *tracee, const struct user_regs_struct *regs, uint64_t until,
		long *result);

/* Sets its registers and blocked signals, and lets it go. */
void tracee_detach(struct held_thread *tracee, const struct user_regs_struct *regs, uint64_t mask);

/* Where the thread was stopped in a system call, makes @regs run it again. Returns the
 * .interruption of a struct injected_thread. */
int tracee_restart_syscall(struct user_regs_struct *regs);

struct regs regs_from_ptrace(const struct user_regs_struct *from);
void regs_to_ptrace(const struct regs *from, struct user_regs_struct *to);
