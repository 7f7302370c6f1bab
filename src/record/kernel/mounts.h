/* Gives a program its own trace_marker. */
#pragma once

#include "src/record/engine.h"

/* Moves the calling process, which is still root, to a mount namespace where the usual paths lead
 * to the trace_marker of @instance, also for @user. Returns 0 or -1. */
int mounts_redirect_markers(const char *instance, const struct record_user *user,
			    struct pttrace_error *error);
