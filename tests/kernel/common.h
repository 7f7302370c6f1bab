/* What the tests of markers and of the kernel's events share. */
#pragma once

#include "tests/lib/harness.h"

#define PROGRAMS BUILD_DIR "/fixtures/kernel"
#define RECORD PTTRACE " record --engine none"

/* The tree of a recording, without headers, times or ids. */
const char *bare_tree(const char *arguments);

/* A number from the row of @function in `report`: "calls" or "total_ns". 0 without such a row. */
uint64_t reported(const char *arguments, const char *function, const char *column);

struct section {
	const char *name, *stack;
	uint64_t duration;
	int32_t tid;
};

/* The longest section whose name holds @part; all zeros if there is none. */
struct section longest_section(const char *path, const char *part);

/* The lines of a tree without interrupts, which strike at random, and what they call. */
const char *without_interrupts(const char *tree);

/* Runs a shell command where tracefs is at its usual path, without mounting it for others. */
const char *with_tracefs(const char *command);

/* Skips the test unless this user can record with the kernel's tracer. */
void need_tracefs(void);
