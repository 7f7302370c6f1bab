/* Opening perf events. */
#pragma once

#include "src/record/engine.h"

/* A disabled, user-only event on the recording's clock, with the writer's sample type. */
struct perf_event_attr event_attr(const struct recorder *recorder, uint32_t type, uint64_t config);

/* Returns the descriptor, or -1 with errno set and a message that names the cause and the remedy:
 * PTTRACE_EUNAVAILABLE where the event is absent or not permitted. @what is for that message.
 * The recorder has raised its own limits on descriptors and locked memory as far as it may. */
int event_open(const struct perf_event_attr *attr, pid_t tid, int cpu, const char *what,
	       struct pttrace_error *error);
