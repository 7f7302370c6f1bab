/* Writes an event log. It allocates nothing and needs only libc, so it can run inside a traced
 * program. A failure is remembered, and log_flush() reports it. */
#pragma once

#include "decoder/log/format.h"
#include "decoder/perfdata/note.h"

/* Each text of a name is cut to this many bytes. */
#define LOG_TEXT_MAX 16000

/* The chunk being filled. Its first @size bytes are a whole chunk at every moment, so a page in
 * shared memory can be saved after its writer was killed. */
struct log_page {
	_Atomic uint32_t size;
	uint8_t bytes[NOTE_PAYLOAD_MAX];
};

/* A struct branch whose places are 0, run-time addresses, or results of log_name(). */
struct log_branch {
	uint64_t time; /* one that steps back is stored as the time before it */
	uint64_t from, to;
	uint64_t stack_pointer; /* 0 where not known */
	int64_t value;          /* replaces @from for the kinds that have a value */
	const uint8_t *values;  /* for BRANCH_VALUES, as values/capture.h has them */
	uint16_t notes;
	uint8_t kind, detail;
	uint8_t branch_size; /* of the instruction that ends at @from; 0 where not known */
};

/* Set the first five members, and zero the rest. */
struct log_writer {
	uint32_t id;    /* unique in the recording; for note_header.id */
	uint32_t flags; /* enum log_flag */
	struct log_page *page;
	/* Saves a finished chunk as the payload of a NOTE_LOG, and returns false on failure. It may
	 * instead keep the page that holds the chunk, and point @page at another. */
	bool (*save)(struct log_writer *writer, const void *bytes, size_t size);
	void *context;

	uint64_t time, from, to, stack_pointer; /* the last of each */
	uint32_t size, names;
	int32_t pid, tid;
	bool thread_written, time_written, failed;
};

/* The branches that follow are this thread's. Costs nothing if the thread is the same. */
void log_thread(struct log_writer *writer, int32_t pid, int32_t tid);

/* Says that the thread's next branches may be in another log, as after a switch of CPUs. */
void log_thread_left(struct log_writer *writer);

/* Defines a place with no code, for the rest of this log; see symbolizer_named(). @module and
 * @file may be NULL. Each call takes space, so keep the result for a name that recurs. */
uint64_t log_name(struct log_writer *writer, const char *name, const char *module, const char *file,
		  uint32_t line);

/* Calls, jumps, resumptions, signals, gaps, opens and markers must have @to. */
void log_branch(struct log_writer *writer, const struct log_branch *branch);

/* Saves the unfinished chunk, if any; writing may go on. False if any save has failed. */
bool log_flush(struct log_writer *writer);
