#include "decoder/log/call_source.h"

#include "decoder/log/call_chunk.h"
#include "decoder/perfdata/note.h"
#include "support/error.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define BATCH_MAX 512

/* What the logs of one recording share. */
struct log_set {
	size_t users;
	struct call_index *index;
	struct chunk_options options;
	struct source_totals *totals;
	const place_t *overwritten;
	VEC(uint8_t) bytes;
};

struct call_log {
	struct source source;
	struct log_set *set;
	VEC(const struct call_note *) chunks;
	size_t chunks_read;
	struct call_chunk header; /* of the last one */
	uint64_t time;

	struct process_edges *edges;
	struct chunk_branches decoded;
	size_t branches_read;
	struct branch gap;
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

/* A snapshot can hold the first part of a chunk, and a later one all of it. */
static int find_next_chunk(struct call_log *log, struct call_chunk *header,
			   struct pttrace_error *error)
{
	if (read_header(log, log->chunks_read, header, error))
		return -1;
	while (log->chunks_read + 1 < log->chunks.count) {
		struct call_chunk next = { 0 };

		if (read_header(log, log->chunks_read + 1, &next, error))
			return -1;
		if (next.sequence != header->sequence)
			break;
		*header = next;
		log->chunks_read++;
	}
	return 0;
}

static int decode(struct call_log *log, const struct call_note *note, struct pttrace_error *error)
{
	struct log_set *set = log->set;
	int problem;

	if (!vec_extend(&set->bytes, (size_t)note->size + CHUNK_PADDING))
		return error_nomem(error);
	if (recording_read(set->index->recording, note->file_offset, set->bytes.items, note->size,
			   error) ||
	    (!log->edges && !(log->edges = edges_acquire(set->index, log->header.image, error))))
		return -1;
	problem = chunk_decode(set->index, log->edges, &set->options, set->bytes.items, note->size,
			       &log->decoded);
	log->branches_read = 0;
	set->totals->bytes_read += note->size;
	set->totals->call_instructions += log->decoded.calls;
	set->totals->return_instructions += log->decoded.returns;
	if (problem)
		return problem == PTTRACE_ENOMEM ? error_nomem(error) : damaged(log, note, error);
	return 0;
}

static void release_buffers(struct call_log *log)
{
	chunk_branches_free(&log->decoded);
	edges_release(log->set->index, log->edges);
	log->edges = NULL;
	log->branches_read = 0;
}

/* Returns 1 if history before the chunk was overwritten, 0 if not, or -1. */
static int read_chunk(struct call_log *log, struct pttrace_error *error)
{
	uint32_t expected = log->header.sequence + 1;

	log->source.restart =
		(struct restart_point){ { log->chunks_read, log->header.sequence, log->time } };
	if (find_next_chunk(log, &log->header, error) ||
	    decode(log, log->chunks.items[log->chunks_read++], error))
		return -1;
	return log->header.sequence != expected && expected > 1;
}

static int log_next(struct source *source, struct branch_batch *batch, struct pttrace_error *error)
{
	struct call_log *log = (struct call_log *)source;
	struct branch *branches;
	const uint64_t *stack_pointers;
	uint64_t any_known = 0;
	size_t count;

	while (log->branches_read == log->decoded.branches.count) {
		int result;

		if (log->chunks_read == log->chunks.count) {
			release_buffers(log);
			return 0;
		}
		if ((result = read_chunk(log, error)) < 0)
			return -1;
		if (!result)
			continue;
		log->gap = (struct branch){ log->time, .to = log->set->overwritten,
					    .kind = BRANCH_GAP, .detail = GAP_LOST };
		*batch = (struct branch_batch){ log->header.pid, log->header.tid, &log->gap, 1 };
		return 1;
	}
	branches = log->decoded.branches.items + log->branches_read;
	stack_pointers = log->decoded.stack_pointers.items + log->branches_read;
	count = MIN(log->decoded.branches.count - log->branches_read, BATCH_MAX);
	for (size_t i = 0; i < count && branches[i].time < log->time; i++)
		branches[i].time = log->time;
	for (size_t i = 0; i < count; i++) {
		any_known |= stack_pointers[i];
		log->set->totals->cost += branches[i].cost;
	}
	log->time = branches[count - 1].time;
	log->branches_read += count;
	*batch = (struct branch_batch){ log->header.pid, log->header.tid, branches, count,
					any_known ? stack_pointers : NULL };
	return 1;
}

static void log_seek(struct source *source)
{
	struct call_log *log = (struct call_log *)source;

	log->chunks_read = source->restart.state[0];
	log->header.sequence = (uint32_t)source->restart.state[1];
	log->time = source->restart.state[2];
	log->branches_read = log->decoded.branches.count = 0;
}

static void release_set(struct log_set *set)
{
	if (--set->users)
		return;
	call_index_free(set->index);
	vec_free(&set->bytes);
	free(set);
}

static void log_free(struct source *source)
{
	struct call_log *log = (struct call_log *)source;

	release_buffers(log);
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
	log->source = (struct source){ .next = log_next, .free = log_free, .seek = log_seek };
	log->set = set;
	set->users++;
	if (!map_put(logs, note->id, log) || !vec_push(&log->chunks, note))
		return error_nomem(error);
	if (read_header(log, 0, &header, error))
		return -1;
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
