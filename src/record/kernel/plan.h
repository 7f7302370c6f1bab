/* What to take from the kernel: the options, checked and fitted to what this kernel has. */
#pragma once

#include "src/record/record.h"
#include "support/arena.h"
#include "support/vec.h"

/* One item of --kernel=A,B. */
struct kernel_target {
	const char *text;
	int syscall;          /* its number, or -1 */
	const char *globs[4]; /* the functions that it may stand for, ending with NULL */
};

struct kernel_plan {
	bool all_tasks;
	bool markers;
	bool spans_are_frames; /* as there are no calls for them to cut across */
	bool graph;
	bool syscalls;     /* as leaves, in place of the graph */
	uint32_t sections; /* enum record_section */
	uint32_t depth;    /* 0 for no limit */
	const char *filter;
	bool count_is_raised; /* the graph tracer turns preemption off while it records an entry */

	/* With modules, only their functions are traced. Otherwise targets are roots. */
	bool targets_are_modules;
	VEC(struct kernel_target) targets;
};

/* Plans for a graph if --kernel was given. @has_calls says that the engine records calls.
 * Texts go into @arena. Returns 0 or -1. */
int kernel_plan_make(struct kernel_plan *plan, const struct record_options *options, bool has_calls,
		     struct arena *arena, struct pttrace_error *error);
void kernel_plan_free(struct kernel_plan *plan);

/* For a kernel without the graph tracer. Targets stay only if all of them are system calls. */
void kernel_plan_use_syscalls(struct kernel_plan *plan);

/* Whether the graph is shown from @function down. */
bool kernel_plan_has_root(const struct kernel_plan *plan, const char *function);

/* Whether the system call is to be shown as a leaf. @name may be NULL. */
bool kernel_plan_has_syscall(const struct kernel_plan *plan, const char *name);
