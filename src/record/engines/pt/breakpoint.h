/* A hardware breakpoint on an instruction, in one process's threads and in what they start. */
#pragma once

#include "src/record/session/events.h"

#define DEBUG_REGISTERS 4

/* The record of a hit. The members from @abi on are there only for a breakpoint that has
 * @with_stack. */
struct breakpoint_hit {
	struct perf_event_header header;
	uint64_t identifier, ip;
	int32_t pid, tid;
	uint64_t time;
	uint32_t cpu, reserved;
	uint64_t abi, sp;
	uint64_t stack_size, top_of_stack, valid_size;
};

/* Without @with_stack, each hit wakes the recorder. Fails as event_open() does. */
struct event_set *breakpoint_open(struct recorder *recorder, const struct cpu_rings *rings,
				  pid_t pid, uint64_t address, bool with_stack,
				  struct pttrace_error *error);
