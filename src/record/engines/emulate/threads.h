/* Does for each emulated thread what the kernel does for a traced one: gives it a ring, publishes
 * how far its trace has come, and ends that trace when the thread ends. */
#pragma once

#include "src/record/engines/emulate/shared.h"
#include "src/record/session/channels.h"

struct emulated_threads {
	struct recorder *recorder;
	struct channels *channels;
	uint64_t aux_size;
	uint64_t untraced_programs, untraced_threads;
};

/* These return 0 or -1. Each process gets @files along with its channel. */
int threads_open(struct emulated_threads *threads, struct recorder *recorder,
		 const struct shared_settings *settings, const int *files,
		 struct pttrace_error *error);
int threads_update(struct emulated_threads *threads, struct pttrace_error *error);

/* Ends the traces of the threads that still run, too. */
int threads_finish(struct emulated_threads *threads, struct pttrace_error *error);
