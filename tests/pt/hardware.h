/* Takes a random walk through a program, and writes the packets that a CPU would. */
#pragma once

#include "tests/pt/packets.h"
#include "tests/pt/program.h"

enum feature {
	WITH_RET_COMPRESSION = 1 << 0,
	WITH_LONG_TNT = 1 << 1,
	WITH_DEFERRED_TIPS = 1 << 2,
	WITH_INTERRUPTS = 1 << 3,
	WITH_TSX = 1 << 4,
	WITH_OVERFLOWS = 1 << 5,
	WITH_FILTERS = 1 << 6,       /* the last function is not traced */
	WITH_OTHER_PACKETS = 1 << 7, /* those that say nothing of branches or time */
	WITH_TSC = 1 << 8,
	WITH_MTC = 1 << 9,
	WITH_CYC = 1 << 10,
	WITH_EVERYTHING = (1 << 11) - 1,
};

/* The TSC runs at 1 GHz, so that its ticks are nanoseconds. */
enum {
	NOMINAL_RATIO = 10,
	MTC_PERIOD = 3,
	TICKS_PER_CRYSTAL = 40,
};

/* Appends about @size bytes, with a PSB every @psb_period of them. */
void hardware_trace(struct trace *trace, const struct program *program, uint64_t *seed,
		    unsigned features, size_t size, size_t psb_period);
