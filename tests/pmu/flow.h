/* The instructions that each thread of a static program ran: what the simulated CPUs execute.
 * The file is a struct flow, and then each thread's steps. */
#pragma once

#include <stdint.h>

#define FLOW_THREADS_MAX 16

/* Thread N, if it stands for no real one, gets this id plus N. */
#define FLOW_NEW_TIDS 5000000

enum step_kind {
	STEP_PLAIN,
	STEP_CONDITIONAL,
	STEP_JUMP,
	STEP_INDIRECT_JUMP,
	STEP_CALL,
	STEP_INDIRECT_CALL,
	STEP_RETURN,
	STEP_SYSCALL,
};

struct step {
	uint32_t address;
	uint8_t size, kind;
};

struct flow {
	char program[256];
	uint64_t start, size, offset; /* of its code */
	uint64_t join_address;        /* the main thread waits here for the others */
	uint32_t thread_count;        /* the main thread is the first */
	uint32_t step_counts[FLOW_THREADS_MAX];
};

/* Runs "@program @arguments" in the emulator, and has libipt list its instructions. */
void flow_make(const char *path, const char *program, const char *arguments);
