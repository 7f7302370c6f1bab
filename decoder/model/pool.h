/* Worker threads. Worker 0 is the thread that owns the pool, which works whenever it has to wait.
 * Only that thread calls these functions. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	WORKERS_MAX = 32,
	ANY_WORKER = WORKERS_MAX
};

struct work {
	void (*run)(struct work *work);
	/* The worker that must run it, or ANY_WORKER; once it runs, the one that does. A worker
	 * does its own work first, in order. */
	unsigned worker;

	_Atomic enum {
		WORK_IDLE,
		WORK_QUEUED,
		WORK_RUNNING,
		WORK_DONE
	} state;
	struct work *next;
};

struct pool;

/* 0 @workers means one for each core. Threads start when there is work for them. Returns NULL if
 * memory ran out. */
struct pool *pool_new(unsigned workers);

/* No work may be queued or running. Accepts NULL. */
void pool_free(struct pool *pool);

unsigned pool_workers(const struct pool *pool);

void pool_submit(struct pool *pool, struct work *work);

static inline bool work_is_done(struct work *work)
{
	return atomic_load_explicit(&work->state, memory_order_acquire) == WORK_DONE;
}

/* Returns when @work has run. If it was not submitted, it runs here. */
void pool_finish(struct pool *pool, struct work *work);

/* Returns when @work is neither queued nor running. It may not have run. */
void pool_withdraw(struct pool *pool, struct work *work);

/* Nanoseconds of CPU time: all that of the other workers, and the owner's in work. Not measured if
 * there is only one worker. */
uint64_t pool_work_time(const struct pool *pool);
