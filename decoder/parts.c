/* pttrace_read_parts(). The calling thread runs the builder and the filter on what the workers have
 * not prebuilt, which is little, and lists the results in parts. A part goes to the worker that
 * prebuilt its events and still has them in its cache. That worker filters them and reads the part.
 *
 * A traced thread can move to another worker only where its last event and its callers are known
 * here. Until then its events go to the worker that has it. */
#include "decoder/model/job.h"
#include "decoder/trace.h"
#include "support/error.h"

#include <string.h>
#include <sys/param.h>

enum {
	/* In events. A smaller part is not worth ending for the sake of the cache. */
	PART_SIZE_MIN = 2 << 10,
	PART_SIZE_MAX = 16 << 10,
	/* A part that filters leave nearly empty still ends, so that the reader sees progress. */
	PART_STEPS_MAX = 4 << 10,
	PARTS_AHEAD_PER_WORKER = 2,
	EVENTS_AHEAD_MAX = 1 << 20,
	FIRST_CALL_EVENTS_MAX = 128,
	/* To hand over a deeper stack would cost more than it gains. */
	HANDOVER_DEPTH_MAX = 1024
};

struct item {
	const struct pttrace_thread *thread;
	enum {
		ITEM_EVENTS,
		ITEM_HANDOVER, /* the callers, and then the thread's last event */
		ITEM_PREBUILT,
	} kind;
	union {
		struct {
			size_t first, count; /* in the part's events */
		};
		struct {
			struct prebuilt_batch prebuilt;
			struct filter_position position;
			bool is_begun;
		};
	};
};

struct part {
	struct work work;
	struct pttrace_part outside;
	struct parts *parts;
	struct part *next;
	bool is_used;

	VEC(struct item) items;
	caller_list events;
	size_t size, steps, next_item;
	int result;
	struct pttrace_error error;
};

struct part_thread {
	bool has_worker, can_move;
	unsigned worker;
	struct pttrace_event last;
};

struct part_worker {
	struct part *slots[PTTRACE_SLOTS];
	struct filter *filter;
};

struct parts {
	struct pttrace *trace;
	struct pttrace_reader reader;
	struct part_worker workers[WORKERS_MAX];
	VEC(struct part_thread) threads;

	struct part *open;         /* being listed */
	struct part *first, *last; /* submitted, and not yet collected */
	unsigned ahead, last_worker;
	size_t size_ahead;
	uint64_t count;
	const struct pttrace_event *was_split; /* where take_first_call() last left off */
};

static struct part *part_of(struct pttrace_part *outside)
{
	return (struct part *)((char *)outside - offsetof(struct part, outside));
}

/* Gives the next few events of a prebuilt item, which the filter may all drop. */
static int read_prebuilt(struct part *part, struct item *item, struct pttrace_batch *batch,
			 struct pttrace_error *error)
{
	const struct pttrace *trace = part->parts->trace;
	struct filter **filter = &part->parts->workers[part->outside.worker].filter;

	if (!*filter)
		*filter = filter_new(trace->recording, &trace->options, trace->info.start_time,
				     error);
	if (!*filter)
		return -1;
	if (!item->is_begun && !filter_start_at(*filter, item->thread, &item->position))
		return error_nomem(error);
	item->is_begun = true;
	prebuilt_take(&item->prebuilt, batch);
	part->next_item += !item->prebuilt.count;
	return filter_apply(*filter, batch, error);
}

int pttrace_part_next(struct pttrace_part *outside, struct pttrace_batch *batch,
		      struct pttrace_error *error)
{
	struct part *part = part_of(outside);

	outside->previous = NULL;
	while (part->next_item < part->items.count) {
		struct item *item = &part->items.items[part->next_item];

		batch->thread = item->thread;
		if (item->kind != ITEM_PREBUILT) {
			batch->events = part->events.items + item->first;
			batch->count = item->count;
			if (item->kind == ITEM_HANDOVER)
				outside->previous = &batch->events[--batch->count];
			part->next_item++;
			return 1;
		}
		if (read_prebuilt(part, item, batch, error))
			return -1;
		if (batch->count)
			return 1;
	}
	return 0;
}

static void run_part(struct work *work)
{
	struct part *part = (struct part *)work;
	const struct pttrace_reader *reader = &part->parts->reader;

	part->result = reader->read(reader->context, &part->outside, &part->error);
}

static void release_part(struct part *part)
{
	for (size_t i = 0; i < part->items.count; i++)
		if (part->items.items[i].kind == ITEM_PREBUILT)
			job_release(part->items.items[i].prebuilt.job);
	part->items.count = part->events.count = 0;
	part->is_used = false;
}

static int collect_first(struct parts *parts, struct pttrace_error *error)
{
	struct part *part = parts->first;

	pool_finish(parts->trace->pool, &part->work);
	parts->first = part->next;
	parts->ahead--;
	parts->size_ahead -= part->size;
	release_part(part);
	if (part->result < 0) {
		*error = part->error;
		return -1;
	}
	if (!parts->reader.collect)
		return 0;
	return parts->reader.collect(parts->reader.context, &part->outside, error) < 0 ? -1 : 0;
}

static void submit(struct parts *parts)
{
	struct part *part = parts->open;

	if (!part)
		return;
	*(parts->first ? &parts->last->next : &parts->first) = part;
	parts->last = part;
	parts->ahead++;
	parts->size_ahead += part->size;
	parts->open = NULL;
	pool_submit(parts->trace->pool, &part->work);
}

/* The first slot that is free, since it was used most recently; PTTRACE_SLOTS if none is. */
static unsigned free_slot(const struct part_worker *worker)
{
	unsigned slot = 0;

	while (slot < PTTRACE_SLOTS && worker->slots[slot] && worker->slots[slot]->is_used)
		slot++;
	return slot;
}

/* Ends the open part, and opens one for @index. */
static int begin_part(struct parts *parts, unsigned index, struct pttrace_error *error)
{
	unsigned ahead_max = pool_workers(parts->trace->pool) * PARTS_AHEAD_PER_WORKER, slot;
	struct part_worker *worker = &parts->workers[index];
	struct part *part;

	submit(parts);
	while (parts->first &&
	       (work_is_done(&parts->first->work) || parts->ahead >= ahead_max ||
		parts->size_ahead > EVENTS_AHEAD_MAX || free_slot(worker) == PTTRACE_SLOTS))
		if (collect_first(parts, error))
			return -1;
	slot = free_slot(worker);
	if (!worker->slots[slot])
		worker->slots[slot] = calloc(1, sizeof(*part));
	part = parts->open = worker->slots[slot];
	if (!part)
		return error_nomem(error);
	part->work = (struct work){ run_part, index };
	part->outside = (struct pttrace_part){ parts->count++, index, slot };
	part->parts = parts;
	part->next = NULL;
	part->is_used = true;
	part->size = part->steps = part->next_item = 0;
	parts->last_worker = index;
	return 0;
}

static bool add_events(struct part *part, const struct pttrace_event *events, size_t count)
{
	if (!count)
		return true;
	if (!vec_reserve(&part->events, part->events.count + count))
		return false;
	memcpy(part->events.items + part->events.count, events, count * sizeof(*events));
	part->events.count += count;
	part->size += count;
	return true;
}

static bool hand_over(struct parts *parts, const struct pttrace_thread *thread)
{
	const caller_list *callers = &parts->trace->pass.callers.items[thread->index].frames;
	struct part *part = parts->open;
	struct item item = { thread, ITEM_HANDOVER, .first = part->events.count,
			     .count = callers->count + 1 };

	return add_events(part, callers->items, callers->count) &&
	       add_events(part, &parts->threads.items[thread->index].last, 1) &&
	       vec_push(&part->items, item);
}

/* Sees to it that the open part can take events of @thread, or if that is NULL, events that the
 * filter will drop. @wanted is the worker that prebuilt them, or ANY_WORKER. */
static int make_room(struct parts *parts, const struct pttrace_thread *thread, unsigned wanted,
		     struct pttrace_error *error)
{
	struct part_thread *state = thread ? &parts->threads.items[thread->index] : NULL;
	const struct part *part = parts->open;
	bool is_full = !part || part->size >= PART_SIZE_MAX || part->steps >= PART_STEPS_MAX;
	unsigned worker = wanted;
	/* Where most of a part was prebuilt, the rest of its job is likely to follow. */
	bool suits = part && (wanted == ANY_WORKER ? !is_full || part->size > 2 * part->events.count
						   : !is_full && part->size < PART_SIZE_MIN);

	if (state && state->has_worker && !state->can_move)
		worker = state->worker;
	else if (suits)
		worker = part->outside.worker;
	else if (wanted == ANY_WORKER)
		worker = (parts->last_worker + 1) % pool_workers(parts->trace->pool);
	if ((is_full || worker != part->outside.worker) && begin_part(parts, worker, error))
		return -1;
	if (!state)
		return 0;
	if (state->has_worker && state->worker != worker && !hand_over(parts, thread))
		return error_nomem(error);
	state->has_worker = true;
	state->worker = worker;
	return 0;
}

static void set_last(struct parts *parts, const struct pttrace_thread *thread,
		     struct pttrace_event last)
{
	struct part_thread *state = &parts->threads.items[thread->index];

	state->last = last;
	state->can_move = last.kind <= PTTRACE_LEAVE && last.depth < parts->reader.handover_depth;
}

static int list_prebuilt(struct parts *parts, const struct filter_position *position,
			 struct pttrace_error *error)
{
	struct pass *pass = &parts->trace->pass;
	const struct pttrace_thread *thread = pass->rest.thread;
	struct item item = { thread, ITEM_PREBUILT, .prebuilt = pass->prebuilt,
			     .position = *position };
	struct job *job = item.prebuilt.job;

	if (make_room(parts, position->drops_all ? NULL : thread, job->work.worker, error))
		return -1;
	if (!vec_push(&parts->open->items, item))
		return error_nomem(error);
	job_hold(job);
	parts->open->size += item.prebuilt.count;
	/* What the filter will make of the last event is not known here. */
	if (!position->drops_all)
		parts->threads.items[thread->index].can_move = false;
	pass_drop_prebuilt(pass);
	return 0;
}

static int list_events(struct parts *parts, struct pttrace_error *error)
{
	struct pass *pass = &parts->trace->pass;
	struct pttrace_batch batch;
	struct callers *callers;
	struct part *part;

	if (pass_filter(parts->trace, &batch, error) ||
	    make_room(parts, batch.count ? batch.thread : NULL, ANY_WORKER, error))
		return -1;
	part = parts->open;
	part->steps++;
	if (!batch.count)
		return 0;
	callers = &pass->callers.items[batch.thread->index];
	if (!vec_push(&part->items,
		      (struct item){ batch.thread, ITEM_EVENTS, .first = part->events.count,
				     .count = batch.count }) ||
	    !add_events(part, batch.events, batch.count) ||
	    !callers_follow(callers, batch.events, batch.count))
		return error_nomem(error);
	set_last(parts, batch.thread, batch.events[batch.count - 1]);
	return 0;
}

/* A thread that is stuck with the wrong worker can move after an event that is filtered here. So
 * this takes the first of the prebuilt calls back, if it is short. */
static void take_first_call(struct parts *parts)
{
	struct pass *pass = &parts->trace->pass;
	struct prebuilt_batch *prebuilt = &pass->prebuilt, first = *prebuilt;
	const struct part_thread *state = &parts->threads.items[pass->rest.thread->index];
	size_t limit = MIN(prebuilt->count, FIRST_CALL_EVENTS_MAX);

	if (!state->has_worker || state->can_move || state->worker == prebuilt->job->work.worker ||
	    state->last.depth >= parts->reader.handover_depth ||
	    prebuilt->count < PART_SIZE_MIN / 4 || parts->was_split == prebuilt->events)
		return;
	for (first.count = 1; first.count < limit;) {
		if (first.events[first.count++].depth == first.events->depth) {
			prebuilt->events += first.count;
			prebuilt->count -= first.count;
			parts->was_split = prebuilt->events;
			prebuilt_take(&first, &pass->rest);
			return;
		}
	}
}

static int list_next(struct parts *parts, struct pttrace_error *error)
{
	struct pass *pass = &parts->trace->pass;
	const struct pttrace_thread *thread = pass->rest.thread;
	size_t threads = builder_totals(parts->trace->builder)->threads;
	struct filter_position position;

	if (!vec_extend(&parts->threads, threads) || !parts->threads.items ||
	    !vec_extend(&pass->callers, threads))
		return error_nomem(error);
	if (pass_is_at_prebuilt(pass))
		take_first_call(parts);
	if (pass_is_at_prebuilt(pass) &&
	    filter_position(pass->filter, thread, pass->prebuilt.start_time,
			    pass->prebuilt.end_time, &position))
		return list_prebuilt(parts, &position, error);
	return list_events(parts, error);
}

/* What came before an error in the trace, or a cancel, is still read. */
static int read_all(struct parts *parts, struct pttrace_error *error)
{
	int result;

	while ((result = pass_fill(parts->trace, error)) > 0)
		if (list_next(parts, error))
			return -1;
	submit(parts);
	while (parts->first)
		if (collect_first(parts, error))
			return -1;
	return result;
}

/* The last goes first, so that no worker reads a part without the one before. */
static void withdraw_from(struct pool *pool, const struct part *first)
{
	for (const struct part *end = NULL; end != first;) {
		struct part *part = (struct part *)first;

		while (part->next != end)
			part = part->next;
		pool_withdraw(pool, &part->work);
		end = part;
	}
}

static void end_worker(struct parts *parts, struct part_worker *worker)
{
	for (size_t i = 0; i < PTTRACE_SLOTS && worker->slots[i]; i++) {
		release_part(worker->slots[i]);
		vec_free(&worker->slots[i]->items);
		vec_free(&worker->slots[i]->events);
		free(worker->slots[i]);
	}
	if (worker->filter)
		filter_absorb(parts->trace->pass.filter, worker->filter);
	filter_free(worker->filter);
}

uint32_t pttrace_workers(struct pttrace *trace)
{
	return pool_workers(trace->pool);
}

int pttrace_read_parts(struct pttrace *trace, const struct pttrace_reader *reader,
		       struct pttrace_error *error)
{
	struct parts parts = { trace };
	uint32_t *depth = &parts.reader.handover_depth;
	int result;

	if (reader->size < sizeof(*reader) || !reader->read)
		return error_set(error, PTTRACE_EINVAL,
				 "set the reader's size and its read function");
	parts.reader = *reader;
	*depth = *depth ? MIN(*depth, HANDOVER_DEPTH_MAX) : HANDOVER_DEPTH_MAX;
	if ((pttrace_tell(trace) || trace->pass.sought_time) && pttrace_rewind(trace, error))
		return -1;
	trace->pass.is_filtered = true;
	result = read_all(&parts, error);
	withdraw_from(trace->pool, parts.first);
	for (size_t i = 0; i < WORKERS_MAX; i++)
		end_worker(&parts, &parts.workers[i]);
	vec_free(&parts.threads);
	return result;
}
