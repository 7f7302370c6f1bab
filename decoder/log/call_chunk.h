/* Decodes one chunk of a call log, with nothing from the chunks before it. */
#pragma once

#include "decoder/log/call_index.h"
#include "decoder/model/job.h"

struct chunk_options {
	bool counts_cost; /* fill in the branches' cost */
	bool syscalls_are_off_cpu;
};

/* The most bytes past a chunk's end that decoding may read. Their values do not matter. */
#define CHUNK_PADDING 32

/* @bytes are the payload of a NOTE_CALLS, with at least its header. Fills in @out's branches and
 * stack pointers, and @totals. Returns 0, or the error's code: PTTRACE_EFORMAT or PTTRACE_ENOMEM.
 */
int chunk_decode(struct call_index *index, struct process_edges *edges,
		 const struct chunk_options *options, const uint8_t *bytes, size_t size,
		 uint64_t file_offset, struct job_output *out, struct source_totals *totals);
