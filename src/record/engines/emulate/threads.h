/* Does for each emulated thread what the kernel does for a traced one: gives it a ring, publishes
 * how far its trace has come, and ends that trace when the thread ends. */
#pragma once

#include "src/record/engine.h"
#include "src/record/engines/emulate/memory.h"
#include "support/vec.h"

struct threads {
	struct recorder *recorder;
	struct memory *memory;
	VEC(struct ring *) rings; /* by slot; NULL where there is none */
	uint64_t untraced_programs;
};

/* Both return 0 or -1. Finishing ends the traces of the threads that still run, too. */
int threads_update(struct threads *threads, struct pttrace_error *error);
int threads_finish(struct threads *threads, struct pttrace_error *error);
