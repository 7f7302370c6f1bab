/* Finds the code that --only and --trigger name, before the program runs. */
#pragma once

#include "src/record/engine.h"
#include "support/vec.h"
#include "symbolize/selection.h"

/* A function, or all the code of a module. Strings are in the recorder's arena. */
struct target {
	const char *path;      /* absolute, without links */
	uint64_t offset, size; /* in that file */
};

typedef VEC(struct target) target_list;

/* For engines that meet modules as they are loaded: fills an empty @selection with the patterns of
 * --only, --skip, --trigger, -A and -R. It has seen the program's own libraries, so modules may
 * then be marked in any order. The caller frees it, also after a failure. */
int targets_selection(struct recorder *recorder, struct selection *selection,
		      struct pttrace_error *error);

/* For engines that must know the code beforehand. These search the files that the program
 * (recorder->command, or the process of -p) starts with, and libraries that a pattern names.
 * A pattern that matches nothing is an error. Both add to @targets, which the caller frees, also
 * after a failure. */

/* For --only: in order of path and offset, without overlaps. */
int targets_of_only(struct recorder *recorder, target_list *targets, struct pttrace_error *error);

/* For --trigger: each function's entry is at its @offset. */
int targets_of_trigger(struct recorder *recorder, target_list *targets,
		       struct pttrace_error *error);

/* Joins the ranges of a sorted list that are at most @distance bytes apart. */
void targets_join(target_list *targets, uint64_t distance);

/* The kernel cannot take these in a path. */
#define FILTER_SEPARATORS " ,\n"

/* The ranges in the syntax of PERF_EVENT_IOC_SET_FILTER, with "?" for each of those characters.
 * NULL if memory ran out. */
const char *targets_filter(const target_list *targets, struct arena *arena);
