/* A process that cleans up if this one is killed, so that no tracer goes on slowing the machine. */
#pragma once

#include "support/error.h"

/* Starts a copy of this process that is not its child, and has no descriptor but @kept. If this
 * one ends without dismissing it, it calls @clean_up. Returns a descriptor, or -1. */
int guardian_start(int kept, void (*clean_up)(void *context), void *context,
		   struct pttrace_error *error);

/* Accepts -1. */
void guardian_dismiss(int guardian);
