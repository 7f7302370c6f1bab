/* Holds threads with ptrace, and lets them go on as if they had not been held. */
#pragma once

#include "src/record/engines/uprobe/tracees.h"

#include <sys/user.h>

/* Does not stop the thread. False with errno set on failure. */
bool stop_seize(pid_t tid);

/* Whether a thread that has stopped is in a ptrace stop of ours. */
bool stop_is_ours(pid_t tid);

/* Of a held thread: the PTRACE_EVENT_* that it stopped for, or 0 for a signal. */
static inline int stop_event(const struct tracee *tracee)
{
	return tracee->status >> 16;
}

pid_t stop_event_tid(const struct tracee *tracee);
bool stop_registers(const struct tracee *tracee, struct user_regs_struct *registers);
bool stop_is_group_stop(const struct tracee *tracee);

/* The descriptor of the hook that sent the signal, or -1. */
int stop_hook(const struct tracee *tracee);

/* Passes on any signal but a hook's. */
void stop_resume(struct tracee *tracee);

/* Lets go of @process, or of all if that is NULL, and ends their tracees. Returns 0 or -1. */
int stop_release(struct tracees *tracees, const struct probed_process *process,
		 struct pttrace_error *error);

/* The same for one held thread that belongs to no traced process. */
int stop_detach(struct tracee *tracee, struct pttrace_error *error);
