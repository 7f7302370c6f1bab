/* Threads that run jobs ahead of the one reader, which runs jobs too while it waits. */
#pragma once

#include "decoder/pt/job.h"

struct pool;

/* @threads counts the reader. Returns NULL if memory ran out. */
struct pool *pool_new(struct decoding *decoding, unsigned threads);

/* All jobs must have been handed back. */
void pool_free(struct pool *pool);

/* An idle job, with the buffers of an earlier one. NULL if memory ran out. */
struct job *pool_job(struct pool *pool);

/* Whether a job that is not needed yet is worth starting. */
bool pool_has_room(const struct pool *pool);

/* How many such jobs there may be in all. */
unsigned pool_window(const struct pool *pool);

void pool_submit(struct pool *pool, struct job *job);

/* Returns when the job, submitted or not, has run. */
void pool_finish(struct pool *pool, struct job *job);

/* Takes a job back, in any state. Accepts NULL. */
void pool_release(struct pool *pool, struct job *job);

/* The reader's own worker. */
struct worker *pool_worker(struct pool *pool);
