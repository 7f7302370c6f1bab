/* One run's hold on tracefs, which the whole machine shares.
 *
 * An instance or a group of uprobes whose name begins with the run's own is removed when the run
 * closes or, if it was killed, when the next one opens. Nothing else is ever removed. */
#pragma once

#include "support/error.h"

#include <stdint.h>

struct tracefs {
	int root; /* for openat() and the like */
	struct tracefs_instance *top;
	char name[32]; /* pttrace_PID_TOKEN */
};

/* Uses the machine's mount, or else makes one that is attached nowhere, so no process sees it.
 * Returns NULL on failure: PTTRACE_EUNAVAILABLE if tracefs is absent or not permitted. */
struct tracefs *tracefs_open(struct pttrace_error *error);

/* Close the run's perf events and its instances' files first: what is in use cannot be removed. */
void tracefs_close(struct tracefs *tracefs);

/* libtracefs's handle on an instance, for the caller to free. NULL if there is none of that name.
 */
struct tracefs_instance *tracefs_instance_named(const struct tracefs *tracefs, const char *name);
