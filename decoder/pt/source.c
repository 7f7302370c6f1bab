/* Cuts a stream into jobs, and hands out their runs in order, with a gap wherever trace was lost.
 */
#include "decoder/pt/source.h"

#include "decoder/pt/job.h"
#include "support/error.h"
#include "support/sorted.h"

#include <stddef.h>

/* A job's branches should fit the cache, and every stream holds one job at a time. */
enum {
	JOB_SIZE_MAX = 32 << 10,
	JOB_SIZE_MIN = 4 << 10,
	ALL_JOBS_SIZE = 1 << 20
};

/* Skipped trace can hide callers, so a little is decoded rather than skipped. */
enum {
	SKIP_MIN = 8 << 20
};

struct pt_reader {
	struct decoding *decoding;
	struct pt_workers workers;
	uint64_t job_size;
};

struct pt_source {
	struct source source;
	struct pt_reader *reader;
	struct source_totals *totals;
	const struct aux_stream *stream;

	uint64_t planned; /* where the next job to start begins */
	struct job_queue queue;

	struct pt_job *job;
	size_t next_run, next_break;
	uint64_t position; /* where @job ends */
	bool is_on;        /* the jobs so far ended at a known place */
	uint64_t last_time;

	/* Each thread that had the buffer since @lost_since is still owed this gap. */
	const place_t *loss;
	uint64_t lost_since;
	struct branch gap;
};

struct pt_reader *pt_reader_new(const struct recording *recording, struct places *places)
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
	reader->decoding = reader->workers.decoding = decoding_new(recording, places);
	if (reader->decoding)
		return reader;
	pt_reader_free(reader);
	return NULL;
}

void pt_reader_free(struct pt_reader *reader)
{
	if (!reader)
		return;
	pt_workers_free(&reader->workers);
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

static struct pt_job job_at(const struct pt_source *source, uint64_t position)
{
	const struct aux_stream *stream = source->stream;
	const struct aux_break *next = break_at(stream, vec_count_up_to(&stream->breaks, position));
	uint64_t end = next ? next->position : stream->size;
	uint64_t to = position + source->reader->job_size;

	return (struct pt_job){ .base.decode = pt_job_decode,
				.workers = &source->reader->workers,
				.stream = stream,
				.from = position,
				.to = to < end ? to : end,
				.span_end = end };
}

static struct job *plan_job(struct job_queue *queue)
{
	struct pt_source *source = (void *)((char *)queue - offsetof(struct pt_source, queue));
	struct pt_job *job = malloc(sizeof(*job));

	if (!job)
		return NULL;
	*job = job_at(source, source->planned);
	source->planned = job->to;
	queue->has_more = source->planned < source->stream->size;
	return &job->base;
}

static void drop_job(struct pt_source *source)
{
	job_release((struct job *)source->job);
	source->job = NULL;
}

/* Between two jobs. */
static void set_restart_point(struct pt_source *source)
{
	source->source.restart =
		(struct restart_point){ { source->position, source->next_break, source->is_on,
					  source->last_time, (uintptr_t)source->loss,
					  source->lost_since } };
}

static void seek(struct source *base)
{
	struct pt_source *source = (struct pt_source *)base;
	const uint64_t *state = base->restart.state;

	drop_job(source);
	job_queue_clear(&source->queue);
	source->position = source->planned = state[0];
	source->next_break = state[1];
	source->is_on = state[2];
	source->last_time = state[3];
	source->loss = (const place_t *)(uintptr_t)state[4];
	source->lost_since = state[5];
	source->queue.has_more = source->planned < source->stream->size;
}

/* Makes a job's start continue the one before. */
static void join(struct pt_source *source, struct pt_job *job)
{
	if (source->is_on && job->begins_on && job->base.out.runs.count)
		job->base.out.runs.items[0].first++; /* no need to resume */
	job_start_at(&job->base, source->last_time);
	if (job->has_trace)
		source->is_on = job->ends_on;
}

static int load_job(struct pt_source *source, struct pttrace_error *error)
{
	drop_job(source);
	set_restart_point(source);
	source->job = (struct pt_job *)job_queue_next(&source->queue, error);
	if (!source->job)
		return -1;
	join(source, source->job);
	source->next_run = 0;
	source->position = source->job->to;
	totals_add(source->totals, &source->job->base.totals);
	return 0;
}

/* Points @batch at the job's next run, if it has one. */
static bool peek_run(struct pt_source *source, struct branch_batch *batch)
{
	struct job *job = (struct job *)source->job;

	for (; job && source->next_run < job->out.runs.count; source->next_run++) {
		job_batch(job, source->next_run, batch);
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
			drop_job(source);
			return next_gap(source, UINT64_MAX, batch);
		} else if (load_job(source, error)) {
			return -1;
		}
	}
	if (!next_gap(source, batch->branches[0].time, batch))
		end_run(source, batch);
	return 1;
}

static void park(struct source *base)
{
	struct pt_source *source = (struct pt_source *)base;

	if (!peek_run(source, &(struct branch_batch){ 0 }))
		drop_job(source);
	if (!job_queue_is_crowded(&source->queue))
		return;
	job_queue_clear(&source->queue);
	source->planned = source->position;
	source->queue.has_more = source->planned < source->stream->size;
}

static void free_source(struct source *base)
{
	struct pt_source *source = (struct pt_source *)base;

	drop_job(source);
	job_queue_clear(&source->queue);
	free(source);
}

/* Starts at the last job that begins before @time. */
static int skip_to(struct pt_source *source, uint64_t time, struct pttrace_error *error)
{
	struct pt_reader *reader = source->reader;
	uint64_t low = 0, high = source->stream->size / reader->job_size + 1;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2, found = 0;
		struct pt_job job = job_at(source, middle * reader->job_size);

		if (pt_job_peek_time(&job, &found)) {
			*error = job.base.error;
			return -1;
		}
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
			    .first_time = stream->first_time,
			    .seek = seek,
			    .park = park },
		.reader = reader,
		.totals = context->totals,
		.stream = stream,
		.queue = job_queue_of(context->jobs, plan_job, stream->size),
	};
	if (from && skip_to(source, from, error))
		return -1;
	set_restart_point(source);
	seek(&source->source);
	return 0;
}
