/* What the recorder changes in its own process, and must undo for the program and the caller. */
#pragma once

#include "src/record/host/proc.h"

#include <signal.h>
#include <sys/resource.h>

struct process_state {
	int signals; /* a signalfd for all that are blocked */
	sigset_t mask;
	struct sigaction on_child;
	struct rlimit files, locked_memory;
	id_list inherited;        /* descriptors */
	id_list earlier_children; /* as the shell leaves for >(command) */
	bool has_job;
};

/* Blocks the signals and raises the limits. With @has_job, the signals of job control are blocked
 * too, and orphaned descendants become the process's own children. */
int process_take_over(struct process_state *state, bool has_job, struct pttrace_error *error);
void process_give_back(struct process_state *state);

/* In the forked child: no descriptor passes exec unless pttrace inherited it. */
int process_hide_descriptors(const struct process_state *state, struct pttrace_error *error);

/* In the forked child, just before exec: the signals and limits that pttrace started with. */
void process_restore(const struct process_state *state);

/* True if there were children from before, and there are now no others. */
bool process_has_only_earlier_children(const struct process_state *state);
