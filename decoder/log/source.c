#include "decoder/log/source.h"

#include "decoder/log/addresses.h"
#include "decoder/log/format.h"
#include "decoder/model/recording.h"
#include "decoder/model/values.h"
#include "support/cursor.h"
#include "support/error.h"
#include "support/inline.h"
#include "symbolize/x86/x86.h"

#include <inttypes.h>
#include <sys/param.h>

#define BATCH_MAX 512

/* What the logs of one recording share. */
struct log_set {
	size_t users;
	const struct recording *recording;
	struct source_totals *totals;
	uint64_t cost_unit;  /* nanoseconds, of a BRANCH_COST */
	uint64_t probe_cost; /* to take off durations */
	struct address_cache addresses;
};

/* Where the reading of a chunk stands. */
struct position {
	struct cursor cursor;
	uint64_t time, from, to, stack_pointer; /* the last of each */
	uint64_t debt;  /* the cost that the last interval was too short for */
	uint16_t notes; /* these three are for the next branch */
	uint8_t detail, branch_size;
};

/* Memory that a log needs only while it is being read. */
struct buffers {
	struct branch branches[BATCH_MAX];
	uint64_t stack_pointers[BATCH_MAX];
	uint8_t chunk[];
};

struct log {
	struct source source;
	struct log_set *set;
	VEC(const struct log_chunk *) chunks;
	size_t chunks_read;
	uint32_t largest_chunk;

	struct buffers *buffers;
	struct position position;
	VEC(const place_t *) names;
	size_t name_count; /* so far; after a seek, @names has more */
	struct space_view view;
	int32_t pid, tid;
	bool has_thread;
	bool in_unknown_code; /* the gap has been reported */
};

#define NAME_CODE(kind, code) CODE_##kind = (code),
enum {
	LOG_BRANCH_CODES(NAME_CODE)
};

static bool needs_target(enum branch_kind kind)
{
	const uint32_t without = 1 << BRANCH_VALUES | 1 << BRANCH_RETURN | 1 << BRANCH_STOP |
				 1 << BRANCH_CLOSE | 1 << BRANCH_OFF_CPU | 1 << BRANCH_FORK |
				 1 << BRANCH_EXEC | 1 << BRANCH_EXIT | 1 << BRANCH_PAUSE |
				 1 << BRANCH_COST;

	return !(without >> kind & 1);
}

static int damaged(const struct log *log, struct pttrace_error *error)
{
	const struct log_chunk *chunk = log->chunks.items[log->chunks_read - 1];

	return error_set(error, PTTRACE_EFORMAT,
			 "%s: the event log at offset %" PRIu64 " is damaged",
			 log->set->recording->path, chunk->file_offset);
}

/* Reads the first @size bytes of the next chunk, and leaves the cursor after its header. */
static int read_chunk(struct log *log, uint8_t *bytes, size_t size, struct pttrace_error *error)
{
	const struct recording *recording = log->set->recording;
	const struct log_chunk *chunk = log->chunks.items[log->chunks_read++];

	if (chunk->size < LOG_HEADER_SIZE)
		return damaged(log, error);
	if (recording_read(recording, chunk->file_offset, bytes, size, error) < 0)
		return -1;

	struct cursor cursor = cursor_over(bytes, size);
	uint8_t version = cursor_u8(&cursor), flags = cursor_u8(&cursor);
	uint64_t time = cursor_u64(&cursor);

	if (version > LOG_VERSION)
		return error_set(error, PTTRACE_EFORMAT,
				 "%s: its event log has version %u; use a newer pttrace",
				 recording->path, version);
	if (!version || time < log->position.time)
		return damaged(log, error);
	if (log->chunks_read == 1) {
		log->source.interleaves = flags & LOG_INTERLEAVES;
		log->source.first_time = time;
		log->set->addresses.takes_any_code |= flags & LOG_ANY_CODE;
	}
	log->position = (struct position){ .cursor = cursor, .time = time };
	log->has_thread = false;
	return 0;
}

static void read_thread(struct log *log, struct cursor *cursor)
{
	int32_t pid = (int32_t)log_read_number(cursor), tid = (int32_t)log_read_number(cursor);

	if (pid != log->pid)
		log->view.until = 0;
	if (tid != log->tid)
		log->in_unknown_code = false;
	log->pid = pid;
	log->tid = tid;
	log->has_thread = true;
}

static void read_name(struct log *log, struct cursor *cursor)
{
	uint32_t line = (uint32_t)log_read_number(cursor);
	const char *name = cursor_string(cursor), *module = cursor_string(cursor);
	const char *file = cursor_string(cursor);
	struct log_set *set = log->set;

	if (cursor->failed || log->name_count++ < log->names.count)
		return;

	const struct function *function = symbolizer_named(set->recording->symbolizer, name, module,
							   *file ? file : NULL, line);
	const place_t *place = function ? place_of(set->addresses.places, function) : NULL;

	if (!place || !vec_push(&log->names, place)) {
		set->addresses.out_of_memory = true;
		log->name_count--;
		cursor->failed = true;
	}
}

static inline void read_extra(struct position *at)
{
	at->notes = log_read_number(&at->cursor) & LOG_NOTES_KNOWN;
	at->detail = cursor_u8(&at->cursor);
	at->branch_size = cursor_u8(&at->cursor);
	at->cursor.failed |= at->branch_size > X86_LONGEST;
}

static inline const place_t *resolve(struct log *log, struct position *at, uint64_t place,
				     uint8_t branch_size)
{
	uint64_t name = place - LOG_FIRST_NAME;

	if (name < log->name_count)
		return log->names.items[name];
	at->cursor.failed |= name <= LOG_NAMES_MAX;
	if (at->time >= log->view.until)
		log->view = spaces_view(log->set->recording->spaces, log->pid, at->time);
	return address_place(&log->set->addresses, &log->view, place, branch_size);
}

/* Replaces a branch in code that cannot be read with a gap. False if it is in one already. */
static bool become_gap(struct log *log, struct branch *branch, uint64_t address)
{
	if (log->in_unknown_code)
		return false;
	log->in_unknown_code = true;
	*branch = (struct branch){
		.time = branch->time,
		.from = log_kind_has_value(branch->kind) ? NULL : branch->from,
		.to = address_problem(&log->set->addresses, &log->view, address),
		.kind = BRANCH_GAP,
		.detail = GAP_NO_CODE,
	};
	log->set->addresses.out_of_memory |= !branch->to;
	return true;
}

static inline bool is_sound(enum branch_kind kind, uint8_t detail, uint8_t tag)
{
	static const uint8_t details_max[LOG_CODE_MASK + 1] = {
		[BRANCH_CALL] = STOP_FILTERED,
		[BRANCH_JUMP] = STOP_SKIPPED,
		[BRANCH_JUMP_INDIRECT] = STOP_SKIPPED,
		[BRANCH_CALL_IMPORT] = STOP_FILTERED,
		[BRANCH_JUMP_IMPORT] = STOP_SKIPPED,
		[BRANCH_STOP] = STOP_FILTERED,
		[BRANCH_GAP] = GAP_EVENTS_LOST,
		[BRANCH_OPEN] = OPEN_KERNEL,
		[BRANCH_MARKER] = PTTRACE_MARKER_ASYNC_END,
	};

	return detail <= details_max[kind] && (tag & LOG_HAS_TO || !needs_target(kind));
}

/* Probes that are single-stepped cost more than the mean, and others less. */
HOT uint32_t take_cost(const struct log_set *set, struct position *at, uint64_t interval)
{
	uint64_t due = at->debt + set->probe_cost, cost = MIN(due, interval);

	at->debt = MIN(due - cost, set->probe_cost);
	set->totals->cost += cost;
	return (uint32_t)cost;
}

static inline int64_t read_values(const struct log *log, struct cursor *cursor)
{
	uint64_t offset = log->chunks.items[log->chunks_read - 1]->file_offset +
			  (uint64_t)(cursor->at - log->buffers->chunk);
	struct cursor values = cursor_part(cursor, cursor_u16(cursor));

	return values_reference(offset, cursor_u32(&values));
}

/* Returns whether @branch is to be kept. */
HOT bool read_branch(struct log *log, struct position *at, uint8_t tag, struct branch *branch,
		     uint64_t *stack_pointer)
{
	struct cursor *cursor = &at->cursor;
	enum branch_kind kind = log_kind_of(tag);
	uint64_t interval = log_read_number(cursor);

	/* The last possible time has a meaning of its own. */
	cursor->failed |=
		__builtin_add_overflow(at->time, interval, &at->time) || at->time == TIME_UNKNOWN;
	*branch = (struct branch){
		.time = at->time, .kind = kind, .detail = at->detail, .notes = at->notes
	};
	if (tag & LOG_HAS_STACK && interval)
		branch->cost = take_cost(log->set, at, interval);
	if (tag & LOG_HAS_TO)
		branch->to = resolve(log, at, at->to += log_read_signed(cursor), 0);
	if (tag & LOG_HAS_FROM && log_kind_has_value(kind))
		branch->value = (int64_t)log_read_signed(cursor);
	else if (tag & LOG_HAS_FROM)
		branch->from =
			resolve(log, at, at->from += log_read_signed(cursor), at->branch_size);
	if (kind == BRANCH_COST) {
		branch->value = (int64_t)((uint64_t)branch->value * log->set->cost_unit);
		log->set->totals->cost += branch->value;
	}
	*stack_pointer = tag & LOG_HAS_STACK ? at->stack_pointer += log_read_signed(cursor) : 0;
	if (kind == BRANCH_VALUES)
		branch->value = read_values(log, cursor);
	cursor->failed |= !is_sound(kind, at->detail, tag);
	at->notes = at->detail = at->branch_size = 0;

	if (!branch->to && needs_target(kind))
		return become_gap(log, branch, at->to);
	if (kind == BRANCH_RETURN && !branch->from &&
	    (tag & LOG_HAS_FROM || (log->in_unknown_code && !branch->to)))
		return become_gap(log, branch, at->from - 1);
	log->in_unknown_code = false;
	return true;
}

/* The same. Each common tag gets a copy in which the tests on it are gone. */
HOT bool read_any_branch(struct log *log, struct position *at, uint8_t tag, struct branch *branch,
			 uint64_t *stack_pointer)
{
#define COMMON(tag)                                                                                \
	case tag:                                                                                  \
		return read_branch(log, at, tag, branch, stack_pointer)

	switch (tag) {
		COMMON(CODE_BRANCH_CALL | LOG_HAS_TO | LOG_HAS_FROM | LOG_HAS_STACK);
		COMMON(CODE_BRANCH_RETURN | LOG_HAS_STACK);
		COMMON(CODE_BRANCH_OPEN | LOG_HAS_TO);
		COMMON(CODE_BRANCH_CLOSE);
	default:
		return read_branch(log, at, tag, branch, stack_pointer);
	}
}

/* Reads until the batch, the thread's turn or the chunk ends, or the cursor fails. */
static void read_batch(struct log *log, struct branch_batch *batch)
{
	struct position at = log->position; /* a copy can stay in registers */
	struct buffers *buffers = log->buffers;
	size_t count = 0;
	uint8_t tags = 0;

	while (count < BATCH_MAX && at.cursor.at != at.cursor.end && !at.cursor.failed) {
		uint8_t tag = *at.cursor.at;

		if (tag == LOG_THREAD && count)
			break;
		at.cursor.at++;
		if (log_kind_of(tag) >= 0 && log->has_thread) {
			tags |= tag;
			count += read_any_branch(log, &at, tag, &buffers->branches[count],
						 &buffers->stack_pointers[count]);
		} else if (tag == LOG_EXTRA) {
			read_extra(&at);
		} else if (tag == LOG_THREAD || tag == LOG_NAME) {
			struct cursor cursor = at.cursor;

			(tag == LOG_THREAD ? read_thread : read_name)(log, &cursor);
			at.cursor = cursor;
		} else {
			at.cursor.failed = true;
		}
	}
	log->position = at;
	*batch = (struct branch_batch){ log->pid, log->tid, buffers->branches, count,
					tags & LOG_HAS_STACK ? buffers->stack_pointers : NULL };
}

static void release_buffers(struct log *log)
{
	free(log->buffers);
	log->buffers = NULL;
}

/* Returns 1, 0 at the end of the log, or -1. */
static int next_chunk(struct log *log, struct pttrace_error *error)
{
	log->source.restart =
		(struct restart_point){ { log->chunks_read, log->position.time, log->name_count,
					  (uint32_t)log->tid, log->in_unknown_code } };
	if (log->chunks_read == log->chunks.count) {
		log->position.cursor = cursor_over(NULL, 0);
		release_buffers(log);
		return 0;
	}

	uint32_t size = log->chunks.items[log->chunks_read]->size;

	if (!log->buffers)
		log->buffers = malloc(sizeof(*log->buffers) + log->largest_chunk);
	if (!log->buffers)
		return error_nomem(error);
	log->set->totals->bytes_read += size;
	return read_chunk(log, log->buffers->chunk, size, error) < 0 ? -1 : 1;
}

static int log_next(struct source *source, struct branch_batch *batch, struct pttrace_error *error)
{
	struct log *log = (struct log *)source;

	do {
		int status = cursor_left(&log->position.cursor) ? 1 : next_chunk(log, error);

		if (status <= 0)
			return status;
		read_batch(log, batch);
		if (log->set->addresses.out_of_memory)
			return error_nomem(error);
		if (log->position.cursor.failed)
			return damaged(log, error);
	} while (!batch->count);
	return 1;
}

static void log_seek(struct source *source)
{
	struct log *log = (struct log *)source;
	const uint64_t *state = source->restart.state;

	log->chunks_read = state[0];
	log->position = (struct position){ .time = state[1] };
	log->name_count = state[2] < log->names.count ? state[2] : log->names.count;
	log->tid = (int32_t)state[3];
	log->in_unknown_code = state[4];
	log->view.until = 0;
}

static void release_set(struct log_set *set)
{
	if (!--set->users)
		free(set);
}

static void log_free(struct source *source)
{
	struct log *log = (struct log *)source;

	release_buffers(log);
	vec_free(&log->names);
	vec_free(&log->chunks);
	release_set(log->set);
	free(log);
}

/* The source list owns the result. */
static struct log *add_log(struct log_set *set, source_list *sources)
{
	struct log *log = calloc(1, sizeof(*log));

	if (!log || !vec_push(sources, &log->source)) {
		free(log);
		return NULL;
	}
	log->source = (struct source){ .next = log_next, .free = log_free, .seek = log_seek };
	log->set = set;
	set->users++;
	return log;
}

/* The merge needs the flags and the first time before any branch is read. */
static int peek_header(struct log *log, struct pttrace_error *error)
{
	uint8_t header[LOG_HEADER_SIZE];
	int status = read_chunk(log, header, sizeof(header), error);

	log->chunks_read = 0;
	log->position = (struct position){ 0 };
	return status;
}

static int add_chunk(struct log_set *set, struct map *logs, source_list *sources,
		     const struct log_chunk *chunk, struct pttrace_error *error)
{
	struct log *log = map_get(logs, chunk->log);

	if (!log) {
		log = add_log(set, sources);
		if (!log || !map_put(logs, chunk->log, log))
			return error_nomem(error);
	}
	if (!vec_push(&log->chunks, chunk))
		return error_nomem(error);
	if (chunk->size > log->largest_chunk)
		log->largest_chunk = chunk->size;
	return log->chunks.count == 1 ? peek_header(log, error) : 0;
}

int log_add_sources(const struct source_context *context, struct pttrace_error *error)
{
	const struct recording *recording = context->recording;
	struct map logs = { 0 };
	int status = 0;

	if (!recording->log_chunks.count)
		return 0;

	struct log_set *set = calloc(1, sizeof(*set));

	if (!set)
		return error_nomem(error);
	set->users = 1;
	set->recording = recording;
	set->totals = context->totals;
	/* With record -t, the log itself counts the probes, as most of them are not in it. */
	if (context->options->subtract_cost && recording->min_duration)
		set->cost_unit = MAX(recording->probe_cost, 1);
	else if (context->options->subtract_cost)
		set->probe_cost = recording->probe_cost;
	set->addresses.places = context->places;
	for (size_t i = 0; i < recording->log_chunks.count && !status; i++)
		status = add_chunk(set, &logs, context->sources, &recording->log_chunks.items[i],
				   error);
	map_free(&logs);
	release_set(set);
	return status;
}
