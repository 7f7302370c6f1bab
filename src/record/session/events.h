/* Opening perf events. */
#pragma once

#include "src/record/session/cpu_rings.h"

/* A disabled, user-only event on the recording's clock, with the writer's sample type. */
struct perf_event_attr event_attr(const struct recorder *recorder, uint32_t type, uint64_t config);

/* Returns the descriptor, or -1 with errno set and a message that names the cause and the remedy:
 * PTTRACE_EUNAVAILABLE where the event is absent or not permitted. @what is for that message.
 * The recorder has raised its own limits on descriptors and locked memory as far as it may. */
int event_open(const struct perf_event_attr *attr, pid_t tid, int cpu, const char *what,
	       struct pttrace_error *error);

/* The message for a ring of @size that ring_map_event() could not map. Returns -1. */
int event_explain_mapping(int cause, uint64_t size, struct pttrace_error *error);

/* One event, opened on each CPU for each traced thread, and inherited by their threads and
 * children. */
struct event_set;

/* The events write to @rings. Sets attr.inherit. Fails as event_open() does. */
struct event_set *event_set_open(struct recorder *recorder, const struct perf_event_attr *attr,
				 const struct cpu_rings *rings, const char *what,
				 struct pttrace_error *error);

/* The same for the threads of one traced process. */
struct event_set *event_set_open_in(struct recorder *recorder, pid_t pid,
				    const struct perf_event_attr *attr,
				    const struct cpu_rings *rings, const char *what,
				    struct pttrace_error *error);

/* Accepts NULL. */
void event_set_free(struct event_set *set);

/* The kernel numbers events as they are opened, so the records of this set have identifiers from
 * this one on, and those of earlier sets have lower ones. */
uint64_t event_set_first_id(const struct event_set *set);

/* On the events of @cpu, or of all for -1. Returns 0, or -1 with errno set. */
int event_set_ioctl(const struct event_set *set, int cpu, unsigned long request,
		    const void *argument);

void event_set_enable(const struct event_set *set, bool enabled);
