#include "src/record/buffers/sieve.h"

#include "decoder/log/file.h"
#include "decoder/log/reader.h"
#include "support/vec.h"
#include "symbolize/values/capture.h"

#include <string.h>
#include <sys/param.h>

enum {
	/* Past these, branches are written and frames forgotten, which only takes more room. */
	HELD_MAX = 1 << 16,
	FRAMES_MAX = 1 << 20,
	CHAIN_MAX = 512,
	VALUES_MAX = 2 * VALUES_SIZE_MAX, /* for one branch */
	/* A stack pointer this close below a frame's own is on the same stack. */
	FRAME_SIZE_MAX = 2048,
	ARGUMENTS_SIZE_MAX = 256,
	/* A chain of tail calls that is no loop can pass a thunk, or the loader, several times. */
	ROUNDS_KEPT = 16,
	RETURN_ADDRESS_SIZE = 8,
};

struct held_branch {
	struct log_branch branch;
	uint64_t cost;
	size_t values_end; /* in the held values, of those that came before it */
};

/* The values of BRANCH_VALUES, one after another. */
typedef VEC(uint8_t) value_bytes;

/* A call, a signal, a named frame or a tail call. Branches are numbered from 1, as they are held.
 */
struct open_frame {
	uint64_t start, first; /* the time and the number of the branch that opened it */
	uint64_t to, return_address, sp;
	size_t base; /* the frame that was called, of its chain of tail calls */

	/* Where tail calls come back to it again and again: since when, and the latest to do so. */
	uint64_t loop_start, last_round;
	uint64_t rounds;
};

struct sieve {
	struct log_writer log;
	uint64_t least;
	VEC(struct held_branch) held;
	uint64_t first_held; /* its number */
	value_bytes held_values, next_values;
	VEC(struct open_frame) frames;
	uint64_t time, cost; /* of the last branch that came */
	uint64_t cost_written;
};

/* The base of tail calls from a frame that is not known. */
#define NO_FRAME SIZE_MAX

struct sieve *sieve_new(struct perf_writer *file, uint32_t id, uint32_t flags, uint64_t least)
{
	struct sieve *sieve = malloc(sizeof(*sieve));
	struct log_page *page = malloc(sizeof(*page));

	if (!sieve || !page) {
		free(sieve);
		free(page);
		return NULL;
	}
	*sieve = (struct sieve){ { id, flags, page, log_save_in_file, file },
				 least,
				 .first_held = 1 };
	return sieve;
}

static void write_cost(struct sieve *sieve, uint64_t time, uint64_t cost)
{
	cost = MAX(cost, sieve->cost_written);
	log_branch(&sieve->log,
		   &(struct log_branch){ time, .value = (int64_t)(cost - sieve->cost_written),
					 .kind = BRANCH_COST });
	sieve->cost_written = cost;
}

static size_t size_of_values(const uint8_t *values)
{
	return 2 + (values[0] | values[1] << 8);
}

/* Its values are those from @start on. */
static void write_branch(struct sieve *sieve, const struct held_branch *held,
			 const value_bytes *values, size_t start)
{
	if (held->cost > sieve->cost_written)
		write_cost(sieve, held->branch.time, held->cost);
	for (size_t at = start; at < held->values_end; at += size_of_values(values->items + at))
		log_branch(&sieve->log,
			   &(struct log_branch){ held->branch.time, .values = values->items + at,
						 .kind = BRANCH_VALUES });
	log_branch(&sieve->log, &held->branch);
}

/* Where the values of held[@index] begin. */
static size_t values_start(const struct sieve *sieve, size_t index)
{
	return index ? sieve->held.items[index - 1].values_end : 0;
}

/* Puts @size bytes after the first @start. False if memory ran out. */
static bool put_values(value_bytes *values, size_t start, const uint8_t *bytes, size_t size)
{
	if (size && !vec_reserve(values, start + size))
		return false;
	if (size)
		memcpy(values->items + start, bytes, size);
	values->count = start + size;
	return true;
}

void sieve_keep_open_calls(struct sieve *sieve)
{
	if (!sieve)
		return;
	for (size_t i = 0; i < sieve->held.count; i++)
		write_branch(sieve, &sieve->held.items[i], &sieve->held_values,
			     values_start(sieve, i));
	sieve->first_held += sieve->held.count;
	sieve->held.count = 0;
}

static void keep(struct sieve *sieve, const struct log_branch *branch)
{
	sieve_keep_open_calls(sieve);
	write_branch(sieve, &(struct held_branch){ *branch, sieve->cost, sieve->next_values.count },
		     &sieve->next_values, 0);
	sieve->first_held++;
}

/* The frames may be those of a suspended stack from now on. */
static void keep_and_forget(struct sieve *sieve, const struct log_branch *branch)
{
	keep(sieve, branch);
	sieve->frames.count = 0;
}

/* Returns the branch's number. */
static uint64_t hold(struct sieve *sieve, const struct log_branch *branch)
{
	if (sieve->held.count == HELD_MAX ||
	    !put_values(&sieve->held_values, values_start(sieve, sieve->held.count),
			sieve->next_values.items, sieve->next_values.count) ||
	    !vec_push(&sieve->held,
		      (struct held_branch){ *branch, sieve->cost, sieve->held_values.count }))
		keep(sieve, branch);
	return sieve->first_held + sieve->held.count - 1;
}

/* Drops the branches from @number on. False if they have been written. */
static bool drop_from(struct sieve *sieve, uint64_t number)
{
	if (number < sieve->first_held)
		return false;
	sieve->held.count = number - sieve->first_held;
	return true;
}

static bool is_short(const struct sieve *sieve, uint64_t start)
{
	return sieve->time < start + sieve->least;
}

static struct open_frame *top_of(const struct sieve *sieve)
{
	return sieve->frames.count ? &sieve->frames.items[sieve->frames.count - 1] : NULL;
}

static void open_frame(struct sieve *sieve, const struct log_branch *branch,
		       struct open_frame frame)
{
	frame.start = frame.loop_start = branch->time;
	frame.to = branch->to;
	frame.first = hold(sieve, branch);
	if (sieve->frames.count < FRAMES_MAX && vec_push(&sieve->frames, frame))
		return;
	sieve_keep_open_calls(sieve);
	sieve->frames.count = 0;
}

static void on_call(struct sieve *sieve, const struct log_branch *branch)
{
	const struct open_frame *top = top_of(sieve);
	uint64_t sp = branch->stack_pointer;
	/* Between two probes. This call is then what tells the builder. */
	bool has_left_frames = top && top->sp && sp >= top->sp && branch->kind != BRANCH_SIGNAL;

	if (has_left_frames)
		sieve->frames.count = 0;
	open_frame(sieve, branch,
		   (struct open_frame){
			   .return_address = branch->from, .sp = sp, .base = sieve->frames.count });
	if (has_left_frames)
		sieve_keep_open_calls(sieve);
}

/* @branch ends frames[@index], and those above it. */
static void close_frames(struct sieve *sieve, size_t index, const struct log_branch *branch)
{
	const struct open_frame *frame = &sieve->frames.items[index];

	if (!is_short(sieve, frame->start) || !drop_from(sieve, frame->first))
		keep(sieve, branch);
	sieve->frames.count = index;
}

/* After longjmp or an exception, the stack pointer is where it was at a call that is still open,
 * whose return address lies at @sp. Anywhere else, it may be on another stack. */
static void unwind(struct sieve *sieve, uint64_t sp, const struct log_branch *branch)
{
	for (size_t i = sieve->frames.count; sp && i--;) {
		const struct open_frame *frame = &sieve->frames.items[i];

		if (frame->sp != sp || frame->base != i)
			continue;
		/* That call returns as usual, so it had switched to the stack of the later ones. */
		if (branch->kind == BRANCH_RETURN && branch->to == frame->return_address)
			break;
		close_frames(sieve, i, branch);
		return;
	}
	keep_and_forget(sieve, branch);
}

/* Whether the stack pointer fits a return of the innermost call. Generated code, as in node, can
 * first take its arguments off the stack, or build its caller's frame. */
static bool returns_from(const struct open_frame *top, const struct log_branch *branch)
{
	uint64_t sp = branch->stack_pointer;

	if (!sp || !top->sp || sp == top->sp)
		return true;
	return branch->to && branch->to == top->return_address &&
	       (sp - top->sp <= ARGUMENTS_SIZE_MAX || top->sp - sp <= FRAME_SIZE_MAX);
}

static void on_return(struct sieve *sieve, const struct log_branch *branch)
{
	const struct open_frame *top = top_of(sieve);
	uint64_t sp = branch->stack_pointer;

	if (!top || top->base == NO_FRAME || !returns_from(top, branch)) {
		unwind(sieve, sp, branch);
	} else if (!branch->to || !top->return_address || branch->to == top->return_address) {
		close_frames(sieve, top->base, branch);
	} else if (sp && top->sp) {
		/* A retpoline: it jumps by changing its return address. */
		sieve->frames.count = top->base;
		hold(sieve, branch);
	} else {
		keep_and_forget(sieve, branch);
	}
}

/* Tail calls can go round for ever. A round that is dropped seems to be part of the one before, so
 * only those are dropped that leave that one short. */
static void on_next_round(struct sieve *sieve, struct open_frame *frame,
			  const struct log_branch *branch)
{
	if (++frame->rounds > ROUNDS_KEPT && is_short(sieve, frame->loop_start)) {
		drop_from(sieve, frame->last_round);
		frame->last_round = hold(sieve, branch);
	} else {
		frame->loop_start = branch->time;
		frame->last_round = 0;
		hold(sieve, branch);
	}
}

static void on_jump(struct sieve *sieve, const struct log_branch *branch)
{
	const struct open_frame *top = top_of(sieve);
	struct open_frame frame = top ? *top : (struct open_frame){ .base = NO_FRAME };
	size_t first = frame.base == NO_FRAME ? 0 : frame.base;
	uint64_t sp = branch->stack_pointer;

	/* A call has no stack pointer only where its source saw it return as expected. */
	if (sp && (frame.base == NO_FRAME || (frame.sp && frame.sp - sp > FRAME_SIZE_MAX))) {
		unwind(sieve, sp - RETURN_ADDRESS_SIZE, branch);
		return;
	}
	for (size_t i = sieve->frames.count; i-- > first;) {
		if (sieve->frames.items[i].to == branch->to) {
			sieve->frames.count = i + 1;
			on_next_round(sieve, &sieve->frames.items[i], branch);
			return;
		}
	}
	frame.last_round = frame.rounds = 0;
	if (sieve->frames.count - first < CHAIN_MAX)
		open_frame(sieve, branch, frame);
	else
		hold(sieve, branch);
}

static void on_resume(struct sieve *sieve, const struct log_branch *branch)
{
	struct log_branch last = { 0 };

	if (sieve->held.count)
		last = sieve->held.items[sieve->held.count - 1].branch;
	if (last.kind == BRANCH_STOP && last.from == branch->to && is_short(sieve, last.time))
		sieve->held.count--;
	else
		hold(sieve, branch);
}

void sieve_add(struct sieve *sieve, const struct log_branch *branch, uint64_t cost)
{
	sieve->time = branch->time;
	sieve->cost = cost;
	switch (branch->kind) {
	case BRANCH_CALL:
	case BRANCH_CALL_IMPORT:
	case BRANCH_SIGNAL:
	case BRANCH_OPEN:
		on_call(sieve, branch);
		break;
	case BRANCH_RETURN:
	case BRANCH_CLOSE:
		on_return(sieve, branch);
		break;
	case BRANCH_JUMP:
	case BRANCH_JUMP_INDIRECT:
	case BRANCH_JUMP_IMPORT:
		on_jump(sieve, branch);
		break;
	case BRANCH_VALUES:
		if (sieve->next_values.count + size_of_values(branch->values) <= VALUES_MAX)
			put_values(&sieve->next_values, sieve->next_values.count, branch->values,
				   size_of_values(branch->values));
		return;
	case BRANCH_STOP:
		hold(sieve, branch);
		break;
	case BRANCH_RESUME:
		on_resume(sieve, branch);
		break;
	case BRANCH_OFF_CPU:
		if ((uint64_t)branch->value >= sieve->least)
			keep(sieve, branch);
		break;
	case BRANCH_PAUSE:
		if ((uint64_t)branch->value >= branch->time + sieve->least)
			keep(sieve, branch);
		break;
	default:
		keep_and_forget(sieve, branch);
	}
	sieve->next_values.count = 0;
}

void sieve_add_gap(struct sieve *sieve, uint64_t time, const char *reason)
{
	struct log_branch gap = { MAX(time, sieve->time),
				  .to = log_name(&sieve->log, reason, NULL, NULL, 0),
				  .kind = BRANCH_GAP, .detail = GAP_LOST };

	sieve_add(sieve, &gap, sieve->cost);
}

void sieve_thread(struct sieve *sieve, int32_t pid, int32_t tid)
{
	if (pid == sieve->log.pid && tid == sieve->log.tid)
		return;
	sieve_keep_open_calls(sieve);
	sieve->frames.count = 0;
	log_thread(&sieve->log, pid, tid);
}

/* Every name is passed on, so that each keeps its number. */
void sieve_add_chunk(struct sieve *sieve, const void *chunk, size_t size, size_t taken)
{
	struct log_reader reader = log_reader_over(chunk, size);

	while (log_read(&reader)) {
		if (size - cursor_left(&reader.cursor) <= taken)
			continue;
		if (reader.kind == LOG_RECORD_NAME) {
			log_name(&sieve->log, reader.name, reader.module, reader.file, reader.line);
		} else if (reader.branch.kind != BRANCH_COST) {
			sieve_thread(sieve, reader.pid, reader.tid);
			sieve_add(sieve, &reader.branch,
				  sieve->cost + !!reader.branch.stack_pointer);
		}
	}
	if (reader.cursor.failed)
		sieve_add_gap(sieve, 0, "damaged trace");
}

void sieve_catch_up(struct sieve *sieve, uint64_t now)
{
	const struct open_frame *top = top_of(sieve);

	now = MAX(now, sieve->time);
	if (sieve->held.count && sieve->held.items->branch.time + sieve->least <= now)
		sieve_keep_open_calls(sieve);
	/* If nothing follows, this shows the reader that the innermost call was long. */
	if (top && !sieve->held.count && sieve->log.time < top->start + sieve->least &&
	    top->start + sieve->least <= now)
		write_cost(sieve, now, sieve->cost);
	log_flush(&sieve->log);
}

void sieve_end(struct sieve *sieve)
{
	if (!sieve)
		return;
	sieve_keep_open_calls(sieve);
	if (sieve->log.time < sieve->time)
		write_cost(sieve, sieve->time, sieve->cost);
	log_flush(&sieve->log);
	vec_free(&sieve->held);
	vec_free(&sieve->held_values);
	vec_free(&sieve->next_values);
	vec_free(&sieve->frames);
	free(sieve->log.page);
	free(sieve);
}
