/* record -t: of the kernel's context switches, keeps the pairs around a long wait. */
#pragma once

#include "decoder/perfdata/writer.h"
#include "support/map.h"
#include "support/vec.h"

struct switch_record {
	struct perf_event_header header;
	struct perf_trailer who;
};

/* All zeros is an empty one. */
struct waits {
	VEC(struct switch_record) unsorted; /* a pair's halves can be in the rings of two CPUs */
	struct map switched_out;            /* struct switch_record, by tid */
};

/* Returns 1 if it took the record, 0 if that is no switch, or -1. */
int waits_take(struct waits *waits, const struct perf_event_header *record,
	       struct pttrace_error *error);

/* Writes the waits of @least nanoseconds or more. Every ring has been drained since @drained. */
int waits_write(struct waits *waits, struct perf_writer *file, uint64_t least, uint64_t drained,
		struct pttrace_error *error);

void waits_free(struct waits *waits);
