#include "decoder/log/call_source.h"

#include "decoder/log/call_chunk.h"
#include "decoder/perfdata/note.h"
#include "support/error.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

/* What the logs of one recording share. */
struct log_set {
	size_t users;
	struct call_index *index;
	struct jobs *jobs;
	struct chunk_options options;
	struct source_totals *totals;
	const place_t *overwritten;
	VEC(uint8_t) bytes[WORKERS_MAX];
};

struct call_log {
	struct source source;
	struct log_set *set;
	VEC(const struct call_note *) chunks;
	uint32_t image;
	struct process_edges *edges; /* while it has jobs */

	struct job_queue queue;
	size_t planned, chunks_read;
	uint32_t sequence; /* of the last chunk */
	uint64_t time;

	struct call_job *job;
	bool is_job_due; /* its branches have yet to be handed out */
	struct branch gap;
};

/* One chunk. */
struct call_job {
	struct job base;
	const struct call_log *log;
	size_t position;
	struct call_chunk header;
};

static int damaged(const struct call_log *log, const struct call_note *note,
		   struct pttrace_error *error)
{
	return error_set(error, PTTRACE_EFORMAT,
			 "%s: the call log at offset %" PRIu64 " is damaged",
			 log->set->index->recording->path, note->file_offset);
}

static int read_header(const struct call_log *log, size_t position, struct call_chunk *header,
		       struct pttrace_error *error)
{
	const struct call_note *note = log->chunks.items[position];

	if (note->size < sizeof(*header))
		return damaged(log, note, error);
	return recording_read(log->set->index->recording, note->file_offset, header,
			      sizeof(*header), error);
}

static uint64_t start_time(const struct call_index *index, const struct call_chunk *header)
{
	struct tsc_segment segment =
		tsc_segment(index->readings.items, index->readings.count, header->ticks);

	return MIN(tsc_time(segment.base, segment.rate, header->ticks), UINT64_C(1) << 62);
}

/* A snapshot can hold the first part of a chunk, and a later one all of it. Returns 1 if this one
 * is replaced in that way, 0 if not, or -1. */
static int is_replaced(const struct call_job *job, struct pttrace_error *error)
{
	struct call_chunk next = { 0 };

	if (job->position + 1 == job->log->chunks.count)
		return 0;
	if (read_header(job->log, job->position + 1, &next, error))
		return -1;
	return next.sequence == job->header.sequence;
}

static int decode(struct job *base)
{
	struct call_job *job = (struct call_job *)base;
	const struct call_log *log = job->log;
	const struct call_note *note = log->chunks.items[job->position];
	struct pttrace_error *error = &base->error;
	struct log_set *set = log->set;
	unsigned worker = base->work.worker;
	int result;

	if (note->size < sizeof(job->header))
		return damaged(log, note, error);
	if (!vec_extend(&set->bytes[worker], (size_t)note->size + CHUNK_PADDING))
		return error_nomem(error);
	if (recording_read(set->index->recording, note->file_offset, set->bytes[worker].items,
			   note->size, error))
		return -1;
	memcpy(&job->header, set->bytes[worker].items, sizeof(job->header));
	if ((result = is_replaced(job, error)))
		return MIN(result, 0);
	result = chunk_decode(set->index, log->edges, &set->options, set->bytes[worker].items,
			      note->size, note->file_offset, &base->out, &base->totals);
	if (result == PTTRACE_EFORMAT)
		return damaged(log, note, error);
	if (result ||
	    !vec_push(&base->out.runs, (struct run){ 0, job->header.pid, job->header.tid }))
		return error_nomem(error);
	return 0;
}

static struct job *plan_job(struct job_queue *queue)
{
	struct call_log *log = (void *)((char *)queue - offsetof(struct call_log, queue));
	struct call_job *job = malloc(sizeof(*job));

	if (!job)
		return NULL;
	*job = (struct call_job){ { .decode = decode }, log, log->planned++ };
	queue->has_more = log->planned < log->chunks.count;
	return &job->base;
}

static void drop_job(struct call_log *log)
{
	job_release((struct job *)log->job);
	log->job = NULL;
	log->is_job_due = false;
}

static void release_jobs(struct call_log *log)
{
	drop_job(log);
	job_queue_clear(&log->queue);
	edges_release(log->set->index, log->edges);
	log->edges = NULL;
}

/* Returns 1 if history before the chunk was overwritten, 0 if not, or -1. */
static int read_chunk(struct call_log *log, struct pttrace_error *error)
{
	uint32_t expected = log->sequence + 1;
	struct job *job;

	drop_job(log);
	log->source.restart =
		(struct restart_point){ { log->chunks_read, log->sequence, log->time } };
	if (!log->edges && !(log->edges = edges_acquire(log->set->index, log->image, error)))
		return -1;
	job = job_queue_next(&log->queue, error);
	if (!job)
		return -1;
	log->job = (struct call_job *)job;
	log->chunks_read++;
	if (!job->out.runs.count)
		return 0;
	job_start_at(job, log->time);
	totals_add(log->set->totals, &job->totals);
	log->is_job_due = job->out.branches.count;
	log->sequence = log->job->header.sequence;
	return log->sequence != expected && expected > 1;
}

static int log_next(struct source *source, struct branch_batch *batch, struct pttrace_error *error)
{
	struct call_log *log = (struct call_log *)source;

	while (!log->is_job_due) {
		int result;

		if (log->chunks_read == log->chunks.count) {
			release_jobs(log);
			return 0;
		}
		if ((result = read_chunk(log, error)) < 0)
			return -1;
		if (!result)
			continue;
		log->gap = (struct branch){ log->time, .to = log->set->overwritten,
					    .kind = BRANCH_GAP, .detail = GAP_LOST };
		*batch = (struct branch_batch){ log->job->header.pid, log->job->header.tid,
						&log->gap, 1 };
		return 1;
	}
	job_batch(&log->job->base, 0, batch);
	log->is_job_due = false;
	log->time = batch->branches[batch->count - 1].time;
	return 1;
}

static void log_park(struct source *source)
{
	struct call_log *log = (struct call_log *)source;

	drop_job(log);
	if (!job_queue_is_crowded(&log->queue))
		return;
	job_queue_clear(&log->queue);
	log->planned = log->chunks_read;
	log->queue.has_more = log->planned < log->chunks.count;
}

static void log_seek(struct source *source)
{
	struct call_log *log = (struct call_log *)source;

	drop_job(log);
	job_queue_clear(&log->queue);
	log->planned = log->chunks_read = source->restart.state[0];
	log->sequence = (uint32_t)source->restart.state[1];
	log->time = source->restart.state[2];
	log->queue.has_more = log->planned < log->chunks.count;
}

static void release_set(struct log_set *set)
{
	if (--set->users)
		return;
	call_index_free(set->index);
	for (size_t i = 0; i < WORKERS_MAX; i++)
		vec_free(&set->bytes[i]);
	free(set);
}

static void log_free(struct source *source)
{
	struct call_log *log = (struct call_log *)source;

	release_jobs(log);
	vec_free(&log->chunks);
	release_set(log->set);
	free(log);
}

static int add_chunk(struct log_set *set, struct map *logs, source_list *sources,
		     const struct call_note *note, struct pttrace_error *error)
{
	struct call_log *log = map_get(logs, note->id);
	struct call_chunk header = { 0 };

	if (log)
		return vec_push(&log->chunks, note) ? 0 : error_nomem(error);
	log = calloc(1, sizeof(*log));
	if (!log || !vec_push(sources, &log->source)) {
		free(log);
		return error_nomem(error);
	}
	log->source = (struct source){
		.next = log_next, .free = log_free, .seek = log_seek, .park = log_park
	};
	log->set = set;
	log->queue = job_queue_of(set->jobs, plan_job, true);
	set->users++;
	if (!map_put(logs, note->id, log) || !vec_push(&log->chunks, note))
		return error_nomem(error);
	if (read_header(log, 0, &header, error))
		return -1;
	log->image = header.image;
	log->source.first_time = start_time(set->index, &header);
	return 0;
}

int call_add_sources(const struct source_context *context, struct pttrace_error *error)
{
	const struct recording *recording = context->recording;
	struct map logs = { 0 };
	struct log_set *set;
	int result = 0;

	if (!recording->call_notes.count)
		return 0;
	set = calloc(1, sizeof(*set));
	if (!set)
		return error_nomem(error);
	*set = (struct log_set){
		.users = 1,
		.jobs = context->jobs,
		.index = call_index_new(recording, context->places, error),
		.options = { context->options->subtract_cost, recording->syscalls_are_off_cpu },
		.totals = context->totals,
		.overwritten = place_printf(context->places, "history between two snapshots"),
	};
	if (!set->index)
		result = -1;
	else if (!set->overwritten)
		result = error_nomem(error);
	for (size_t i = 0; i < recording->call_notes.count && !result; i++)
		if (recording->call_notes.items[i].kind == NOTE_CALLS)
			result = add_chunk(set, &logs, context->sources,
					   &recording->call_notes.items[i], error);
	map_free(&logs);
	release_set(set);
	return result;
}
