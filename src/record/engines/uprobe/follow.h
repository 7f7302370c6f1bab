/* Follows the traced processes through clone, fork, exec and dlopen, and holds each until the
 * probes for what comes next are in place. */
#pragma once

#include "src/record/engines/uprobe/tracees.h"

struct follower {
	struct tracees *tracees;
	pid_t starting; /* the launched program, until its own code can run */
	bool stopped, has_remapped;
};

static inline struct follower follower_make(struct tracees *tracees)
{
	return (struct follower){ tracees };
}

/* These return 0 or -1. */
int follow_launched(struct follower *follower, pid_t pid, struct pttrace_error *error);
int follow_running(struct follower *follower, const id_list *pids, struct pttrace_error *error);
int follow_no_more(struct follower *follower, struct pttrace_error *error);

/* As an engine's on_wait. */
int follow_status(struct follower *follower, pid_t tid, int status, struct pttrace_error *error);
