/* Builds self-reporting programs, records them, and judges their trees. */
#pragma once

#include "tests/lib/harness.h"
#include "tests/trees/compare.h"

#define CASES FIXTURES "/cases"

/* Compilers with their flags. */
#define BUILD_COUNT 7
extern const char *const builds[BUILD_COUNT];

/* Ends the test as skipped where the engine or the program cannot run. */
void need_engine(const char *engine);
void need_program(const char *name);

#define WITH_EACH_ENGINE(test)                                                                     \
	WITH_ENGINE("translate", test), WITH_ENGINE("emulate", test), WITH_ENGINE("ftrace", test)

/* The engine of such a test, which is skipped if that cannot run. */
const char *engine_of(void **state);

/* From the report of pttrace.data; 0 if there is no such row. */
uint64_t report_cell(const char *function, const char *column);

/* Compiles C or C++, unless @output is there already. */
void compile(const char *build, const char *source, const char *output);

struct trial {
	const char *engine, *command;
	unsigned leniency;
	const char *filter; /* a command that the tree goes through; may be NULL */
};

/* Runs the program alone and traced. Returns how the two runs, or the report and the tree, differ;
 * NULL if they do not. Leaves the recording in pttrace.data and the tree in tree.txt. */
const char *trial_fault(const struct trial *trial);

/* Fails the test on a fault. */
void trial_check(const struct trial *trial);
