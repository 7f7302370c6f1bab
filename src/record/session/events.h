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

/* The message for a ring of @size that ring_map_event() could not map. Returns -1. */
int event_explain_mapping(int cause, uint64_t size, struct pttrace_error *error);

/* One event, opened on each CPU for each thread of recorder->pid, and inherited by their threads
 * and children. The events of one CPU share a ring. */
struct event_set;

/* Sets attr.inherit. Fails as event_open() does. */
struct event_set *event_set_open(struct recorder *recorder, const struct perf_event_attr *attr,
				 const char *what, struct pttrace_error *error);

/* Accepts NULL. */
void event_set_free(struct event_set *set);

struct ring_plan {
	uint64_t data_size, aux_size; /* what is wanted, and then what was obtained */
	uint64_t least; /* the AUX ring, or else the data ring, is halved down to this */
	bool overwrites;
	void (*prepare)(struct ring *ring, void *context); /* may be NULL */
	void *context;
	bool refused; /* set where the failure was for want of memory, or of the right to lock it */
};

/* Maps the rings, and hands them to the recorder. */
int event_set_map(struct event_set *set, struct ring_plan *plan, struct pttrace_error *error);

/* On the events of @cpu, or of all for -1. Returns 0, or -1 with errno set. */
int event_set_ioctl(const struct event_set *set, int cpu, unsigned long request,
		    const void *argument);

void event_set_enable(const struct event_set *set, bool enabled);
