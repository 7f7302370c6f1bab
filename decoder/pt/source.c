/* Cuts a stream into jobs, and hands out their runs in order, with a gap wherever trace was lost.
 */
#include "decoder/pt/source.h"

#include "decoder/pt/pool.h"
#include "support/error.h"
#include "support/sorted.h"

#include <sched.h>

/* A job's branches should fit the cache, and every stream holds one job at a time. */
enum {
	JOB_SIZE_MAX = 32 << 10,
	JOB_SIZE_MIN = 4 << 10,
	ALL_JOBS_SIZE = 1 << 20
};

enum {
	AHEAD_MAX = 32
};

/* Skipped trace can hide callers, so a little is decoded rather than skipped. */
enum {
	SKIP_MIN = 8 << 20
};

struct pt_reader {
	struct decoding *decoding;
	struct pool *pool;
	uint64_t job_size;
	unsigned busy_sources; /* begun, and with jobs left to start */
};

struct pt_source {
	struct source source;
	struct pt_reader *reader;
	struct source_totals *totals;
	const struct aux_stream *stream;

	uint64_t planned; /* where the next job to start begins */
	bool is_busy;
	struct job *ahead[AHEAD_MAX]; /* a ring */
	size_t first_ahead, ahead_count;

	struct job *job;
	size_t next_run, next_break;
	uint64_t position; /* where @job ends */
	bool is_on;        /* the jobs so far ended at a known place */
	uint64_t last_time;

	/* Each thread that had the buffer since @lost_since is still owed this gap. */
	const place_t *loss;
	uint64_t lost_since;
	struct branch gap;
};

static unsigned core_count(void)
{
	cpu_set_t cores;

	return sched_getaffinity(0, sizeof(cores), &cores) ? 1 : CPU_COUNT(&cores);
}

struct pt_reader *pt_reader_new(const struct recording *recording, struct places *places,
				unsigned threads)
{
	struct pt_reader *reader = calloc(1, sizeof(*reader));
	size_t large = 0;

	if (!reader)
		return NULL;
	for (size_t i = 0; i < recording->streams.count; i++)
		large += recording->streams.items[i].size > JOB_SIZE_MIN;
	reader->job_size = JOB_SIZE_MAX;
	while (reader->job_size > JOB_SIZE_MIN && reader->job_size * large > ALL_JOBS_SIZE)
		reader->job_size /= 2;
	reader->decoding = decoding_new(recording, places);
	if (reader->decoding)
		reader->pool = pool_new(reader->decoding, threads ? threads : core_count());
	if (reader->pool)
		return reader;
	pt_reader_free(reader);
	return NULL;
}

void pt_reader_free(struct pt_reader *reader)
{
	if (!reader)
		return;
	pool_free(reader->pool);
	decoding_free(reader->decoding);
	free(reader);
}

struct module *pt_missing_module(struct pt_reader *reader, size_t index)
{
	struct decoding *decoding = reader->decoding;
	struct module *module;

	pthread_mutex_lock(&decoding->lock);
	module = index < decoding->missing.count ? decoding->missing.items[index] : NULL;
	pthread_mutex_unlock(&decoding->lock);
	return module;
}

static const struct aux_break *break_at(const struct aux_stream *stream, size_t index)
{
	return index < stream->breaks.count ? &stream->breaks.items[index] : NULL;
}

static struct job *job_at(const struct pt_source *source, uint64_t position)
{
	const struct aux_stream *stream = source->stream;
	struct job *job = pool_job(source->reader->pool);
	const struct aux_break *next = break_at(stream, vec_count_up_to(&stream->breaks, position));

	if (!job)
		return NULL;
	job->stream = stream;
	job->from = position;
	job->span_end = next ? next->position : stream->size;
	job->to = position + source->reader->job_size;
	if (job->to > job->span_end)
		job->to = job->span_end;
	return job;
}

static void set_busy(struct pt_source *source, bool is_busy)
{
	source->reader->busy_sources += is_busy - source->is_busy;
	source->is_busy = is_busy;
}

static struct job *plan_job(struct pt_source *source)
{
	struct job *job = job_at(source, source->planned);

	if (job)
		source->planned = job->to;
	set_busy(source, source->planned < source->stream->size);
	return job;
}

static void plan_ahead(struct pt_source *source)
{
	struct pt_reader *reader = source->reader;

	while (source->is_busy && pool_has_room(reader->pool) &&
	       source->ahead_count < pool_window(reader->pool)) {
		struct job *job = plan_job(source);

		if (!job)
			return;
		source->ahead[(source->first_ahead + source->ahead_count++) % AHEAD_MAX] = job;
		pool_submit(reader->pool, job);
		/* Leave the other streams their share. */
		if (source->ahead_count * reader->busy_sources >= AHEAD_MAX / 2)
			return;
	}
}

static struct job *take_ahead(struct pt_source *source)
{
	if (!source->ahead_count)
		return NULL;
	source->ahead_count--;
	return source->ahead[source->first_ahead++ % AHEAD_MAX];
}

/* Makes a job's start continue the one before. */
static void join(struct pt_source *source, struct job *job)
{
	if (source->is_on && job->begins_on && job->runs.count)
		job->runs.items[0].first++; /* no need to resume */
	for (size_t i = 0;
	     i < job->branches.count && job->branches.items[i].time < source->last_time; i++)
		job->branches.items[i].time = source->last_time;
	if (job->has_trace)
		source->is_on = job->ends_on;
}

static int load_job(struct pt_source *source, struct pttrace_error *error)
{
	struct job *job;

	pool_release(source->reader->pool, source->job);
	job = take_ahead(source);
	source->job = job = job ? job : plan_job(source);
	if (!job)
		return error_nomem(error);
	plan_ahead(source);
	pool_finish(source->reader->pool, job);
	if (job->result) {
		*error = job->error;
		return -1;
	}
	join(source, job);
	source->next_run = 0;
	source->position = job->to;
	source->totals->bytes_read += job->to - job->from;
	source->totals->call_instructions += job->calls;
	source->totals->return_instructions += job->returns;
	return 0;
}

/* Points @batch at the job's next run, if it has one. */
static bool peek_run(struct pt_source *source, struct branch_batch *batch)
{
	const struct job *job = source->job;

	for (; job && source->next_run < job->runs.count; source->next_run++) {
		const struct run *run = &job->runs.items[source->next_run];
		size_t end =
			source->next_run + 1 < job->runs.count ? run[1].first : job->branches.count;

		*batch =
			(struct branch_batch){ run->pid, run->tid, job->branches.items + run->first,
					       end - run->first };
		if (batch->count)
			return true;
	}
	return false;
}

/* Points @batch at the gap for the next thread that had the buffer by @until, if there is one. */
static bool next_gap(struct pt_source *source, uint64_t until, struct branch_batch *batch)
{
	const struct aux_stream *stream = source->stream;
	struct cpu_slice slice = { stream->pid, stream->tid, 0, UINT64_MAX };

	while (source->loss && source->lost_since <= until) {
		if (stream->cpu >= 0)
			slice = recording_cpu_slice(source->reader->decoding->recording,
						    stream->cpu, source->lost_since);
		source->gap = (struct branch){
			slice.arrived > source->lost_since ? slice.arrived : source->lost_since,
			.to = source->loss, .kind = BRANCH_GAP, .detail = GAP_LOST
		};
		if (source->gap.time > until)
			source->gap.time = until;
		source->lost_since = slice.until;
		if (slice.until == UINT64_MAX)
			source->loss = NULL;
		if (slice.tid >= 0) {
			*batch = (struct branch_batch){ slice.pid, slice.tid, &source->gap, 1 };
			return true;
		}
	}
	source->loss = NULL;
	return false;
}

static void begin_loss(struct pt_source *source, const place_t *reason)
{
	if (source->loss)
		return;
	source->loss = reason;
	source->lost_since = source->last_time ? source->last_time : source->stream->first_time;
}

static void end_run(struct pt_source *source, const struct branch_batch *batch)
{
	const struct branch *last = &batch->branches[batch->count - 1];

	source->next_run++;
	source->last_time = last->time;
	if (last->kind == BRANCH_GAP && last->detail == GAP_LOST && source->stream->cpu >= 0)
		begin_loss(source, last->to);
}

static int next_batch(struct source *base, struct branch_batch *batch, struct pttrace_error *error)
{
	struct pt_source *source = (struct pt_source *)base;
	const struct aux_stream *stream = source->stream;

	while (!peek_run(source, batch)) {
		const struct aux_break *next = break_at(stream, source->next_break);

		if (next && next->position <= source->position) {
			const place_t *reason =
				place_printf(source->reader->decoding->places, "%s", next->reason);

			if (!reason)
				return error_nomem(error);
			begin_loss(source, reason);
			source->next_break++;
			source->is_on = false;
		} else if (source->position >= stream->size) {
			pool_release(source->reader->pool, source->job);
			source->job = NULL;
			return next_gap(source, UINT64_MAX, batch);
		} else if (load_job(source, error)) {
			return -1;
		}
	}
	if (!next_gap(source, batch->branches[0].time, batch))
		end_run(source, batch);
	return 1;
}

static void free_source(struct source *base)
{
	struct pt_source *source = (struct pt_source *)base;

	set_busy(source, false);
	pool_release(source->reader->pool, source->job);
	while (source->ahead_count)
		pool_release(source->reader->pool, take_ahead(source));
	free(source);
}

/* Starts at the last job that begins before @time. */
static int seek(struct pt_source *source, uint64_t time, struct pttrace_error *error)
{
	struct pt_reader *reader = source->reader;
	uint64_t low = 0, high = source->stream->size / reader->job_size + 1;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2, found = 0;
		struct job *job = job_at(source, middle * reader->job_size);
		int result = job ? job_peek_time(job, pool_worker(reader->pool), &found)
				 : error_nomem(error);

		if (job && result)
			*error = job->error;
		pool_release(reader->pool, job);
		if (result)
			return -1;
		*(found && found < time ? &low : &high) = middle;
	}
	if (low * reader->job_size < SKIP_MIN)
		return 0;
	source->position = source->planned = low * reader->job_size;
	source->next_break = vec_count_up_to(&source->stream->breaks, source->position);
	source->totals->bytes_read += source->position;
	begin_loss(source, place_printf(reader->decoding->places, SKIPPED_TRACE));
	return source->loss ? 0 : error_nomem(error);
}

int pt_add_source(struct pt_reader *reader, const struct source_context *context,
		  const struct aux_stream *stream, uint64_t from, struct pttrace_error *error)
{
	struct pt_source *source = calloc(1, sizeof(*source));

	if (!source || !vec_push(context->sources, &source->source)) {
		free(source);
		return error_nomem(error);
	}
	*source = (struct pt_source){
		.source = { .next = next_batch,
			    .free = free_source,
			    .first_time = stream->first_time },
		.reader = reader,
		.totals = context->totals,
		.stream = stream,
	};
	return from ? seek(source, from, error) : 0;
}
