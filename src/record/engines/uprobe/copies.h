/* A program that copies its code, as for huge pages, copies the probes' breakpoints too. The kernel
 * does not know those, and would kill the program with SIGTRAP. */
#pragma once

#include "src/record/engines/uprobe/tracees.h"

enum copy_outcome {
	COPY_NONE,     /* the signal is the program's own */
	COPY_REPAIRED, /* the thread can go on without the signal */
	COPY_REMAPPED, /* likewise; the file has taken the copy's place again, so its probes work */
	COPY_UNPROBED, /* likewise, but the copy has taken the file's place for good */
};

/* For a thread that is held at a signal. Without @may_remap, only removes breakpoints. */
enum copy_outcome copies_take_trap(const struct tracee *tracee, bool may_remap);

/* Removes the breakpoints from all copies that have taken a file's place. */
void copies_clean(const struct tracee *tracee);
