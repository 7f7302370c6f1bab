/* One run's hold on tracefs, which the whole machine shares. Paths are relative to its root.
 *
 * An instance or a group of uprobes whose name begins with the run's own is removed when the run
 * closes or, if it was killed, when the next one opens. Nothing else is ever removed. */
#pragma once

#include "support/error.h"

#include <stdint.h>

struct tracefs {
	int root;      /* for openat() and the like */
	char name[32]; /* pttrace_PID_TOKEN */
};

/* Uses the machine's mount, or else makes one that is attached nowhere, so no process sees it.
 * Returns NULL on failure: PTTRACE_EUNAVAILABLE if tracefs is absent or not permitted. */
struct tracefs *tracefs_open(struct pttrace_error *error);

/* Close the run's perf events and its instances' files first: what is in use cannot be removed. */
void tracefs_close(struct tracefs *tracefs);

/* Appends @text to a file. Never truncates, which would delete everyone's entries in some files.
 * Returns 0, or -1 with errno set too. */
int tracefs_append(const struct tracefs *tracefs, const char *path, const char *text,
		   struct pttrace_error *error);

/* The number with which perf_event_open() knows an event, or -1. */
int64_t tracefs_event_id(const struct tracefs *tracefs, const char *group, const char *event,
			 struct pttrace_error *error);
