/* What the tests of the ftrace engine share. */
#pragma once

#include "tests/lib/harness.h"

#include <sys/types.h>

#define OWN FIXTURES "/uprobe"
#define RECORD PTTRACE " record --engine ftrace "

/* Ends the test as skipped where the engine cannot run. */
void need_probes(void);

/* Builds ./@name from the fixture of that name, once. */
void build_fixture(const char *name);

/* Records ./acts with these arguments, and fails the test unless it succeeds. */
struct outcome record_act(const char *options, const char *arguments);

/* The recording's tree below @function, without fields. */
const char *tree_of(const char *function);

/* How often the recording shows @function called. */
uint64_t calls_of(const char *function);

uint64_t gap_count(void);

struct job {
	pid_t pid;
	int input;
};

/* Starts a command that replaces its shell, with a pipe for its input. */
struct job start_job(const char *command);

/* Ends its input, and returns its status as a shell would. */
int finish_job(struct job job);

/* Waits until a shell command succeeds. */
void await(const char *condition);

/* How many bytes of the code of @program differ in the memory of @pid. */
size_t count_probes(pid_t pid, const char *program);

/* Whether the run of pttrace with this pid has probes defined. */
bool has_definitions(pid_t pid);
