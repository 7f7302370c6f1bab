/* Borrows the machine's one top-level tracer: before Linux 6.10, no instance has the graph. */
#pragma once

#include "src/record/kernel/settings.h"

/* Fails if anyone is using it. Otherwise saves its settings where they outlast this process, and
 * returns 0. Only those that toplevel.c lists may then be changed. */
int toplevel_claim(const struct tracefs *tracefs, struct pttrace_error *error);

/* Puts back the settings that this run, or a killed one, has saved. Does nothing if there are none,
 * or if they are those of a run that is alive. Returns 0 or -1. */
int toplevel_restore(const struct tracefs *tracefs, struct pttrace_error *error);
