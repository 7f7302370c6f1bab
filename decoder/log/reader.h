/* Reads a chunk of an event log as it was written, with addresses for places. source.c, which
 * feeds the stack builder, has its own loop for speed. */
#pragma once

#include "decoder/log/writer.h"
#include "support/cursor.h"

enum log_record_kind {
	LOG_RECORD_BRANCH,
	LOG_RECORD_NAME,
};

struct log_reader {
	struct cursor cursor; /* has failed if the chunk is damaged */
	int32_t pid, tid;
	uint64_t time, from, to, stack_pointer; /* the last of each */

	/* The record that was read. Texts point into the chunk. */
	enum log_record_kind kind;
	struct log_branch branch;
	const char *name, *module, *file;
	uint32_t line;
};

struct log_reader log_reader_over(const void *chunk, size_t size);

/* False at the end of the chunk, or at damage. */
bool log_read(struct log_reader *reader);
