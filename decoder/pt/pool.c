#include "decoder/pt/pool.h"

#include <signal.h>

/* One reader cannot keep more threads busy, and each job ahead of it costs memory. */
enum {
	THREADS_MAX = 16,
	WINDOW_MAX = 24,
	JOBS_PER_THREAD = 3
};

struct pool {
	struct decoding *decoding;
	struct worker *own;
	unsigned wanted, started; /* threads beside the reader */
	pthread_t threads[THREADS_MAX];
	unsigned ahead;    /* submitted and not yet finished */
	struct job *spare; /* idle jobs */

	pthread_mutex_t lock;
	pthread_cond_t queued, done;
	struct job *queue;
	bool closing;
};

struct pool *pool_new(struct decoding *decoding, unsigned threads)
{
	struct pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return NULL;
	pool->decoding = decoding;
	pool->wanted = (threads < THREADS_MAX ? threads : THREADS_MAX) - 1;
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->queued, NULL);
	pthread_cond_init(&pool->done, NULL);
	pool->own = worker_new(decoding);
	if (pool->own)
		return pool;
	pool_free(pool);
	return NULL;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pthread_cond_broadcast(&pool->queued);
	pthread_mutex_unlock(&pool->lock);
	for (unsigned i = 0; i < pool->started; i++)
		pthread_join(pool->threads[i], NULL);
	for (struct job *job = pool->spare, *next; job; job = next) {
		next = job->next;
		vec_free(&job->branches);
		vec_free(&job->runs);
		free(job);
	}
	worker_free(pool->own);
	pthread_cond_destroy(&pool->queued);
	pthread_cond_destroy(&pool->done);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

static void dequeue(struct pool *pool, struct job *job)
{
	struct job **link = &pool->queue;

	while (*link != job)
		link = &(*link)->next;
	*link = job->next;
}

/* Called and returns with the lock held. */
static void run_queued(struct pool *pool, struct job *job, struct worker *worker)
{
	dequeue(pool, job);
	job->state = JOB_RUNNING;
	pthread_mutex_unlock(&pool->lock);
	job_run(job, worker);
	pthread_mutex_lock(&pool->lock);
	job->state = JOB_DONE;
	pthread_cond_signal(&pool->done);
}

static void *serve(void *argument)
{
	struct pool *pool = argument;
	struct worker *worker = worker_new(pool->decoding);

	/* Without a worker this thread just ends: the reader can run every job itself. */
	pthread_mutex_lock(&pool->lock);
	while (worker && !pool->closing) {
		if (pool->queue)
			run_queued(pool, pool->queue, worker);
		else
			pthread_cond_wait(&pool->queued, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
	worker_free(worker);
	return NULL;
}

/* Signals stay with the caller's threads. */
static void start_thread(struct pool *pool)
{
	sigset_t all, old;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	if (pthread_create(&pool->threads[pool->started], NULL, serve, pool))
		pool->wanted = pool->started;
	else
		pool->started++;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

struct job *pool_job(struct pool *pool)
{
	struct job *job = pool->spare;

	if (!job)
		return calloc(1, sizeof(*job));
	pool->spare = job->next;
	return job;
}

unsigned pool_window(const struct pool *pool)
{
	unsigned window = pool->wanted ? (pool->wanted + 1) * JOBS_PER_THREAD : 0;

	return window < WINDOW_MAX ? window : WINDOW_MAX;
}

bool pool_has_room(const struct pool *pool)
{
	return pool->wanted && pool->ahead < WINDOW_MAX;
}

void pool_submit(struct pool *pool, struct job *job)
{
	struct job **link = &pool->queue;

	if (pool->started < pool->wanted)
		start_thread(pool);
	pool->ahead++;
	job->is_ahead = true;
	pthread_mutex_lock(&pool->lock);
	while (*link)
		link = &(*link)->next;
	*link = job;
	job->next = NULL;
	job->state = JOB_QUEUED;
	pthread_cond_signal(&pool->queued);
	pthread_mutex_unlock(&pool->lock);
}

/* Ends a job's time in the queue. Unless it is @wanted, it need not run. */
static void collect(struct pool *pool, struct job *job, bool wanted)
{
	pool->ahead--;
	job->is_ahead = false;
	pthread_mutex_lock(&pool->lock);
	if (job->state == JOB_QUEUED && wanted)
		run_queued(pool, job, pool->own);
	else if (job->state == JOB_QUEUED)
		dequeue(pool, job);
	while (job->state == JOB_RUNNING) {
		if (pool->queue && wanted)
			run_queued(pool, pool->queue, pool->own);
		else
			pthread_cond_wait(&pool->done, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
}

void pool_finish(struct pool *pool, struct job *job)
{
	if (job->is_ahead)
		collect(pool, job, true);
	else
		job_run(job, pool->own);
}

void pool_release(struct pool *pool, struct job *job)
{
	if (!job)
		return;
	if (job->is_ahead)
		collect(pool, job, false);
	job->next = pool->spare;
	pool->spare = job;
}

struct worker *pool_worker(struct pool *pool)
{
	return pool->own;
}
