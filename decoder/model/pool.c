#include "decoder/model/pool.h"

#include "support/now.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

struct queue {
	struct work *first, *last;
};

struct worker {
	struct pool *pool;
	pthread_t thread;
	pthread_cond_t wake;
	bool is_asleep;
};

struct pool {
	unsigned count, started; /* workers, with the owner */
	bool cannot_start;
	uint64_t own_work_time; /* of the owner */

	pthread_mutex_t lock;
	struct worker workers[WORKERS_MAX];
	struct queue queues[WORKERS_MAX + 1]; /* by worker, and for any */
	const struct work *awaited;           /* by the owner */
	bool is_closing;
};

static unsigned core_count(void)
{
	cpu_set_t cores;

	return sched_getaffinity(0, sizeof(cores), &cores) ? 1 : CPU_COUNT(&cores);
}

struct pool *pool_new(unsigned workers)
{
	struct pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return NULL;
	workers = workers ? workers : core_count();
	pool->count = workers < WORKERS_MAX ? workers : WORKERS_MAX;
	pool->started = 1;
	/* It is held for less time than sleeping on it would take. */
	pool->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	for (unsigned i = 0; i < pool->count; i++)
		pool->workers[i] = (struct worker){ pool, .wake = PTHREAD_COND_INITIALIZER };
	return pool;
}

static void wake(struct worker *worker)
{
	if (worker->is_asleep)
		pthread_cond_signal(&worker->wake);
	worker->is_asleep = false;
}

static void sleep_until_woken(struct worker *worker)
{
	worker->is_asleep = true;
	pthread_cond_wait(&worker->wake, &worker->pool->lock);
	worker->is_asleep = false;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->is_closing = true;
	for (unsigned i = 1; i < pool->started; i++)
		wake(&pool->workers[i]);
	pthread_mutex_unlock(&pool->lock);
	for (unsigned i = 1; i < pool->started; i++)
		pthread_join(pool->workers[i].thread, NULL);
	for (unsigned i = 0; i < pool->count; i++)
		pthread_cond_destroy(&pool->workers[i].wake);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

unsigned pool_workers(const struct pool *pool)
{
	return pool->count;
}

uint64_t pool_work_time(const struct pool *pool)
{
	uint64_t time = pool->own_work_time;
	clockid_t clock;

	for (unsigned i = 1; i < pool->started; i++)
		if (!pthread_getcpuclockid(pool->workers[i].thread, &clock))
			time += nanoseconds_on(clock);
	return time;
}

static void dequeue(struct pool *pool, struct work *work)
{
	struct queue *queue = &pool->queues[work->worker];
	struct work **link = &queue->first, *before = NULL;

	for (; *link != work; link = &before->next)
		before = *link;
	*link = work->next;
	if (queue->last == work)
		queue->last = before;
}

static void run_timed(struct pool *pool, struct work *work)
{
	uint64_t start = pool->count > 1 ? nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) : 0;

	work->run(work);
	if (pool->count > 1)
		pool->own_work_time += nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
}

/* Runs the next work for this worker; false if there is none. The lock is held before and after. */
static bool run_next(struct pool *pool, unsigned index)
{
	struct work *work = pool->queues[index].first;

	/* The owner stands in for the workers whose threads could not be started. */
	for (unsigned i = index ? pool->count : pool->started; !work && i < pool->count; i++)
		work = pool->queues[i].first;
	if (!work && !(work = pool->queues[ANY_WORKER].first))
		return false;
	dequeue(pool, work);
	if (work->worker == ANY_WORKER)
		work->worker = index;
	atomic_store_explicit(&work->state, WORK_RUNNING, memory_order_relaxed);
	pthread_mutex_unlock(&pool->lock);
	if (index)
		work->run(work);
	else
		run_timed(pool, work);
	pthread_mutex_lock(&pool->lock);
	if (pool->awaited == work)
		wake(pool->workers);
	atomic_store_explicit(&work->state, WORK_DONE, memory_order_release);
	return true;
}

static void *serve(void *argument)
{
	struct worker *worker = argument;
	struct pool *pool = worker->pool;

	pthread_mutex_lock(&pool->lock);
	while (!pool->is_closing)
		if (!run_next(pool, worker - pool->workers))
			sleep_until_woken(worker);
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

/* Signals stay with the caller's threads. */
static void start_worker(struct pool *pool)
{
	struct worker *worker = &pool->workers[pool->started];
	sigset_t all, old;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pool->cannot_start = pthread_create(&worker->thread, NULL, serve, worker);
	pool->started += !pool->cannot_start;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

void pool_submit(struct pool *pool, struct work *work)
{
	struct queue *queue = &pool->queues[work->worker];
	unsigned worker = work->worker, needed = worker == ANY_WORKER ? pool->started : worker;

	while (pool->started <= needed && pool->started < pool->count && !pool->cannot_start)
		start_worker(pool);
	work->next = NULL;
	atomic_store_explicit(&work->state, WORK_QUEUED, memory_order_relaxed);
	pthread_mutex_lock(&pool->lock);
	*(queue->last ? &queue->last->next : &queue->first) = work;
	queue->last = work;
	for (unsigned i = 1; worker == ANY_WORKER && i < pool->started; i++)
		if (pool->workers[i].is_asleep)
			worker = i;
	if (worker != ANY_WORKER)
		wake(&pool->workers[worker]);
	pthread_mutex_unlock(&pool->lock);
}

void pool_finish(struct pool *pool, struct work *work)
{
	if (work->state == WORK_IDLE) {
		work->worker = 0;
		run_timed(pool, work);
		atomic_store_explicit(&work->state, WORK_DONE, memory_order_relaxed);
	}
	if (work_is_done(work))
		return;
	pthread_mutex_lock(&pool->lock);
	pool->awaited = work;
	while (!work_is_done(work))
		if (!run_next(pool, 0))
			sleep_until_woken(pool->workers);
	pool->awaited = NULL;
	pthread_mutex_unlock(&pool->lock);
}

void pool_withdraw(struct pool *pool, struct work *work)
{
	if (work->state == WORK_IDLE || work_is_done(work))
		return;
	pthread_mutex_lock(&pool->lock);
	if (work->state == WORK_QUEUED) {
		dequeue(pool, work);
		work->state = WORK_IDLE;
	}
	pool->awaited = work;
	while (work->state == WORK_RUNNING)
		sleep_until_woken(pool->workers);
	pool->awaited = NULL;
	pthread_mutex_unlock(&pool->lock);
}
