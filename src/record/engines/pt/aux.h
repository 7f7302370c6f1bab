/* Looks at the trace that an AUX record announces, while it is still in the ring. */
#pragma once

#include "decoder/perfdata/writer.h"
#include "src/record/buffers/ring.h"

#include <intel-pt.h>

/* The hardware has stopped, after it wrote @size bytes from @offset on. */
struct perf_aux_record {
	struct perf_event_header header;
	uint64_t offset, size, flags;
	struct perf_trailer who;
};

/* Finds the first packet of @type among the first @limit bytes. Not for a ring that overwrites. */
bool aux_find_packet(const struct ring *ring, const struct perf_aux_record *record, uint64_t limit,
		     enum pt_packet_type type, struct pt_packet *packet);
