/* Keeps the hardware's rings going, and accounts for the trace that did not fit. */
#pragma once

#include "src/record/buffers/ring.h"
#include "src/record/session/events.h"
#include "support/vec.h"

/* One CPU's ring. */
struct cpu_ring {
	struct ring *ring;
	uint64_t tail;       /* at the last drain */
	uint64_t marked;     /* the position of the last loss that the file knows of */
	uint64_t lost_since; /* 0 while the ring takes trace */
	unsigned rounds_until_restart;
};

struct pt_rings {
	struct recorder *recorder;
	struct event_set *events;
	VEC(struct cpu_ring) cpus; /* by CPU */
	bool stopped, out_of_memory;

	uint64_t start_time;
	uint64_t fills;                 /* how often a ring was full */
	uint64_t lost_time, lost_until; /* while any CPU's was */
	bool silenced;                  /* by a virtual machine */
};

/* For struct ring_plan, with a struct pt_rings as the context. */
void pt_rings_prepare(struct ring *ring, void *context);

/* On every CPU. Does nothing once they are stopped. */
void pt_rings_enable(const struct pt_rings *rings, bool enabled);

/* After each drain: restarts what the kernel turned off. */
void pt_rings_restart(struct pt_rings *rings);

/* For good. */
void pt_rings_stop(struct pt_rings *rings);

/* Says how much was lost. */
void pt_rings_report(struct pt_rings *rings);

void pt_rings_free(struct pt_rings *rings);
