/* record -t: decodes each chunk as it comes, and passes it through the thread's sieve. Neither
 * chunks, edges nor clock readings go into the file. */
#pragma once

#include "decoder/log/call_chunk.h"
#include "src/record/buffers/sieve.h"

struct thread_slot;
struct thread_chunks;
struct traced_process;
struct translator;

/* What all threads share. */
struct sifter;

/* One thread's part. All zeros without -t. */
struct sifted_log {
	struct sieve *sieve;
	const struct process_edges *edges;

	/* A chunk that is still being written comes again, with more in it. */
	uint32_t sequence;
	size_t taken;              /* branches */
	uint64_t cost, chunk_cost; /* before that chunk, and in it */
	uint64_t cursor;           /* the slot's, at the last copy */
};

/* NULL if memory ran out. */
struct sifter *sifter_new(void);
/* Accepts NULL. */
void sifter_free(struct sifter *sifter);

/* These three return false if memory ran out. */
bool sifting_begin(struct thread_chunks *chunks, const struct traced_process *process);
bool sifting_add_edges(struct process_edges *edges, const struct call_edge *more, uint32_t count);
bool sifting_inherit_edges(struct process_edges *child, const struct process_edges *parent,
			   uint32_t count);

/* @parts are the payload of a NOTE_CALLS. */
void sift_chunk(struct translator *translator, struct sifted_log *log, const struct iovec *parts,
		size_t count);

/* Every SIEVE_PERIOD, writes the calls that have become long. Returns 0 or -1. */
int sifting_catch_up(struct translator *translator, struct pttrace_error *error);
