/* Restarts tracing after a ring was full, marks each loss in the file, and adds up the time lost.
 *
 * The kernel reports that a ring is full, and stops the hardware. What follows is less orderly. On
 * some CPUs and versions the event stays enabled, with the hardware stopped; then only a DISABLE
 * and an ENABLE restart it. And each thread that met the full ring can have its event turned off at
 * any later wake-up or switch, with no record. So the PT event asks for switch records as well as
 * the sideband event: where only the sideband's comes, the thread's PT event is off. */
#pragma once

#include "src/record/session/events.h"

struct losses;

/* @events is the PT event, opened after the sideband's. NULL if memory ran out. */
struct losses *losses_new(struct recorder *recorder, const struct traced_cpus *cpus,
			  const struct cpu_rings *rings, const struct event_set *events);
void losses_free(struct losses *losses);

/* Between these two, tracing is meant to be on. */
void losses_start(struct losses *losses);
void losses_stop(struct losses *losses);

/* Sees each record of the rings. True for one that readers do not need. */
bool losses_on_record(struct losses *losses, const struct ring *ring,
		      const struct perf_event_header *record);

/* After each drain. Makes no system call for a CPU that has lost nothing since the last. */
int losses_recover(struct losses *losses, struct pttrace_error *error);

/* After the last drain. */
void losses_report(struct losses *losses);
