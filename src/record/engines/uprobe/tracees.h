/* The traced threads and processes, each thread with its own events, ring and log. */
#pragma once

#include "decoder/model/crash.h"
#include "src/record/buffers/sieve.h"
#include "src/record/engines/uprobe/costs.h"
#include "src/record/engines/uprobe/probed_files.h"

#include <signal.h>

struct probed_process {
	pid_t pid;
	VEC(struct tracee *) threads;
	mapping_list mappings;
	placement_list placements;
	struct crash last_signals[NSIG]; /* where each was last delivered */
	bool loaded; /* the libraries that the program starts with are all there */
};

struct armed {
	const struct probed_file *file;
	enum role role;
	int fd;
};

struct tracee {
	pid_t tid;
	struct tracees *tracees;
	struct probed_process *process; /* NULL until the thread that made it has told of it */
	bool held;                      /* in a ptrace stop, with this status */
	int status;
	bool drops_signal; /* the one that it is held at came from a probe */
	bool exiting, leaving;

	struct ring *ring;
	VEC(struct armed) armed;
	struct thread_log thread_log;
	struct sieve *sieve; /* NULL without -t */
	const struct probe *last_probe;
	uint64_t hits_counted, hits_read; /* by the kernel's closed events, and by us */
};

struct tracees {
	struct probed_files *files;
	struct map by_tid;
	struct costs costs;
	uint64_t hits_lost;
	uint32_t log_count;
	uint64_t caught_up;   /* with -t */
	struct log_page page; /* each log is flushed before another one is written to */
};

static inline struct tracees tracees_make(struct probed_files *files)
{
	return (struct tracees){ files };
}

/* All that return int give 0 or -1. A thread that has just been killed is no error. */

/* Finds or adds a thread. NULL if memory ran out. */
struct tracee *tracee_get(struct tracees *tracees, pid_t tid);

/* Makes @tracee a thread of @process, or of a new process if that is NULL, and gives it a ring. */
int tracee_begin(struct tracee *tracee, struct probed_process *process,
		 struct pttrace_error *error);

/* With -t, and every SIEVE_PERIOD: writes the calls that have become long. */
int tracees_catch_up(struct tracees *tracees, struct pttrace_error *error);

/* Makes @child a new process, with the files and the open calls of @parent. */
int tracee_fork(struct tracee *child, struct tracee *parent, struct pttrace_error *error);

/* Opens the events of the process's files that the thread lacks. */
int tracee_arm(struct tracee *tracee, bool inherited, struct pttrace_error *error);

/* Closes the thread's events of @file, or all if that is NULL. */
void tracee_disarm(struct tracee *tracee, const struct probed_file *file);

/* Stops its events from firing, which is quicker than closing them. */
void tracee_silence(struct tracee *tracee);

/* Reads its hits now. */
int tracee_drain(struct tracee *tracee, struct pttrace_error *error);

int tracee_gap(struct tracee *tracee, const char *reason, struct pttrace_error *error);

/* Reads its last hits, and frees it. */
int tracee_end(struct tracee *tracee, struct pttrace_error *error);

/* Arms all threads for the process's files, as they are now. */
int probed_process_arm(struct probed_process *process, struct pttrace_error *error);

/* For when the recorder has freed the rings. */
void tracees_free(struct tracees *tracees);
