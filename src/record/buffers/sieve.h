/* record -t. A sieve takes the branches of one thread at a time, and writes an event log without
 * the calls that turn out to be short.
 *
 * It drops only what leaves the stack as it was, so the stack builder gives the same long calls as
 * from all branches. Where that is in doubt, as at a switch of stacks, the branches are written,
 * and the reader's own -t hides the short calls among them. */
#pragma once

#include "decoder/log/writer.h"
#include "decoder/perfdata/writer.h"

/* Engines call sieve_catch_up() this often, in nanoseconds. */
#define SIEVE_PERIOD UINT64_C(50000000)

struct sieve;

/* @least is in nanoseconds. @id and @flags are those of the log. NULL if memory ran out. */
struct sieve *sieve_new(struct perf_writer *file, uint32_t id, uint32_t flags, uint64_t least);

/* Writes all that is held, and frees the sieve. Accepts NULL. */
void sieve_end(struct sieve *sieve);

/* The branches that follow are this thread's. */
void sieve_thread(struct sieve *sieve, int32_t pid, int32_t tid);

/* @cost is the tracer's own time, from the thread's start up to the branch. */
void sieve_add(struct sieve *sieve, const struct log_branch *branch, uint64_t cost);
void sieve_add_gap(struct sieve *sieve, uint64_t time, const char *reason);

/* Takes a chunk of an event log, whose first @taken bytes it has had before. The cost
 * is then counted in probe hits, which are the branches with a stack pointer. */
void sieve_add_chunk(struct sieve *sieve, const void *chunk, size_t size, size_t taken);

/* Writes the open calls whatever their length: a forked child is going to return from them.
 * Accepts NULL. */
void sieve_keep_open_calls(struct sieve *sieve);

/* Puts the calls that are long already into the file, so that a kill does not lose them. The sieve
 * has had every branch before @now, which is 0 where that is not known. */
void sieve_catch_up(struct sieve *sieve, uint64_t now);
