/* --only. Readers cut the trace down to the chosen code, so the hardware's address filters only
 * have to let at least that code through, and as little else as they can.
 *
 * They are set in one of two forms, and neither is enough alone:
 * - A range in a file. The kernel finds its address when a thread maps the file, for that thread
 *   only, and gives a new task the address that the first thread has. In a running process it can
 *   take the wrong mapping, and on overlayfs before Linux 6.12 none.
 * - A range of addresses, for all threads. It can be set only after the file is mapped.
 * Where neither is sure to hold, everything is traced. */
#pragma once

#include "src/record/session/events.h"

struct pt_filter;

/* Finds the code. The processor has @range_count filters. NULL on failure. */
struct pt_filter *pt_filter_new(struct recorder *recorder, uint32_t range_count,
				struct pttrace_error *error);
void pt_filter_free(struct pt_filter *filter);

/* After attaching: the filters for perf, in the kernel's syntax; NULL if they are likely to change.
 */
const char *pt_filter_text(const struct pt_filter *filter);

int pt_filter_attach(struct pt_filter *filter, const struct event_set *events,
		     struct pttrace_error *error);

/* Sees each record of the rings. */
int pt_filter_on_record(struct pt_filter *filter, const struct ring *ring,
			const struct perf_event_header *record, struct pttrace_error *error);

/* After each drain: follows the code to where it is now mapped. */
int pt_filter_update(struct pt_filter *filter, struct pttrace_error *error);

/* After the last drain. */
void pt_filter_report(struct pt_filter *filter);
