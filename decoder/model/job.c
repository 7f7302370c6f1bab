#include "decoder/model/job.h"

#include "support/error.h"

#include <pthread.h>
#include <sys/param.h>

/* Each job ahead of the reader costs memory. */
enum {
	AHEAD_PER_WORKER = 2,
	AHEAD_MAX = 4 * WORKERS_MAX,
	AHEAD_BRANCHES = 256 << 10,
	AHEAD_BRANCHES_PER_WORKER = 64 << 10
};

struct jobs {
	struct pool *pool;
	bool (*prebuild)(void *context, struct job *job);
	void *context;

	unsigned ahead, busy_queues;
	size_t usual_size; /* in branches: the largest job of late */
	const struct job_queue *last_queue;
	unsigned streak; /* how many jobs in a row came from that queue */

	pthread_mutex_t lock;
	VEC(struct job_output) spare[WORKERS_MAX];
};

struct jobs *jobs_new(struct pool *pool)
{
	struct jobs *jobs = calloc(1, sizeof(*jobs));

	if (jobs)
		*jobs = (struct jobs){ pool, .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP };
	return jobs;
}

static void free_output(struct job_output *out)
{
	vec_free(&out->branches);
	vec_free(&out->stack_pointers);
	vec_free(&out->runs);
	vec_free(&out->events);
	vec_free(&out->prebuilt);
}

void jobs_free(struct jobs *jobs)
{
	if (!jobs)
		return;
	for (size_t i = 0; i < WORKERS_MAX; i++) {
		while (jobs->spare[i].count)
			free_output(&jobs->spare[i].items[--jobs->spare[i].count]);
		vec_free(&jobs->spare[i]);
	}
	pthread_mutex_destroy(&jobs->lock);
	free(jobs);
}

void jobs_prebuild_with(struct jobs *jobs, bool (*prebuild)(void *context, struct job *job),
			void *context)
{
	jobs->prebuild = prebuild;
	jobs->context = context;
}

static void run_job(struct work *work)
{
	struct job *job = (struct job *)work;
	struct jobs *jobs = job->jobs;
	struct job_output *out = &job->out;

	pthread_mutex_lock(&jobs->lock);
	/* Another worker's buffers are better than more memory. */
	for (unsigned i = 0; i < WORKERS_MAX; i++) {
		unsigned worker = (work->worker + i) % WORKERS_MAX;

		if (jobs->spare[worker].count > !!i) {
			*out = jobs->spare[worker].items[--jobs->spare[worker].count];
			break;
		}
	}
	pthread_mutex_unlock(&jobs->lock);
	out->branches.count = out->stack_pointers.count = out->runs.count = 0;
	out->events.count = out->prebuilt.count = 0;
	job->result = job->decode(job);
	if (!job->result && jobs->prebuild && !jobs->prebuild(jobs->context, job))
		job->result = error_nomem(&job->error);
}

void job_release(struct job *job)
{
	struct jobs *jobs = job ? job->jobs : NULL;

	if (!job || --job->users)
		return;
	pool_withdraw(jobs->pool, &job->work);
	if (work_is_done(&job->work)) {
		pthread_mutex_lock(&jobs->lock);
		if (!vec_push(&jobs->spare[job->work.worker], job->out))
			free_output(&job->out);
		pthread_mutex_unlock(&jobs->lock);
	}
	free(job);
}

static void set_busy(struct job_queue *queue, bool is_busy)
{
	queue->jobs->busy_queues += is_busy - queue->is_busy;
	queue->is_busy = is_busy;
}

static struct job *plan(struct job_queue *queue)
{
	struct job *job = queue->plan(queue);

	if (job) {
		job->work = (struct work){ run_job, ANY_WORKER };
		job->jobs = queue->jobs;
		job->users = 1;
	}
	set_busy(queue, queue->has_more);
	return job;
}

/* For all sources together. */
static unsigned ahead_limit(const struct jobs *jobs)
{
	size_t branches =
		AHEAD_BRANCHES + (size_t)pool_workers(jobs->pool) * AHEAD_BRANCHES_PER_WORKER;

	return MIN(AHEAD_MAX, 2 + branches / (jobs->usual_size + 1));
}

/* Sources that take turns share the workers, and one that is read alone gets them all. */
static unsigned ahead_wanted(const struct jobs *jobs)
{
	unsigned workers = pool_workers(jobs->pool);
	unsigned all = workers > 1 ? workers * AHEAD_PER_WORKER : 0;

	return MIN(all, howmany(all, jobs->busy_queues) + jobs->streak);
}

static void plan_ahead(struct job_queue *queue)
{
	struct jobs *jobs = queue->jobs;
	struct job *job;

	jobs->streak = jobs->last_queue == queue ? MIN(jobs->streak + 1, AHEAD_MAX) : 0;
	jobs->last_queue = queue;
	while (queue->is_busy && queue->ahead < ahead_wanted(jobs) &&
	       jobs->ahead < ahead_limit(jobs) && (job = plan(queue))) {
		*(queue->first ? &queue->last->next : &queue->first) = job;
		queue->last = job;
		queue->ahead++;
		jobs->ahead++;
		pool_submit(jobs->pool, &job->work);
	}
}

static struct job *take_first(struct job_queue *queue)
{
	struct job *job = queue->first;

	queue->first = job->next;
	queue->ahead--;
	queue->jobs->ahead--;
	return job;
}

struct job *job_queue_next(struct job_queue *queue, struct pttrace_error *error)
{
	struct job *job = queue->first ? take_first(queue) : plan(queue);

	if (!job) {
		error_nomem(error);
		return NULL;
	}
	plan_ahead(queue);
	pool_finish(queue->jobs->pool, &job->work);
	queue->jobs->usual_size = MAX(job->out.branches.count, queue->jobs->usual_size * 63 / 64);
	if (!job->result)
		return job;
	*error = job->error;
	job_release(job);
	return NULL;
}

void job_queue_clear(struct job_queue *queue)
{
	set_busy(queue, false);
	while (queue->first)
		job_release(take_first(queue));
}

bool job_queue_is_crowded(const struct job_queue *queue)
{
	return queue->jobs->ahead > ahead_limit(queue->jobs) / 2;
}

void job_batch(struct job *job, size_t index, struct branch_batch *batch)
{
	const struct job_output *out = &job->out;
	const struct run *run = &out->runs.items[index];
	size_t end = index + 1 < out->runs.count ? run[1].first : out->branches.count;

	*batch = (struct branch_batch){
		.pid = run->pid,
		.tid = run->tid,
		.branches = out->branches.items + run->first,
		.count = end - run->first,
		.stack_pointers =
			out->stack_pointers.count ? out->stack_pointers.items + run->first : NULL,
		.job = job,
		.prebuilt = out->prebuilt.count ? out->prebuilt.items + run->first_prebuilt : NULL,
	};
	batch_drop(batch, 0);
}

void job_start_at(struct job *job, uint64_t time)
{
	/* No cost may be more than the time since the branch before. */
	for (size_t i = 0; i < job->out.branches.count; i++) {
		struct branch *branch = &job->out.branches.items[i];
		uint64_t room = branch->time - MIN(branch->time, time);

		if (branch->cost > room) {
			job->totals.cost -= branch->cost - room;
			branch->cost = (uint32_t)room;
		}
		if (branch->time >= time)
			break;
		branch->time = time;
	}
}
