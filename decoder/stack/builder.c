/* Takes the merged batches thread by thread, and hands each branch to the part that thread.h names.
 */
#include "decoder/model/python.h"
#include "decoder/stack/contexts.h"
#include "support/error.h"
#include "support/sorted.h"

#include <string.h>
#include <sys/param.h>

struct builder *builder_new(const struct recording *recording, struct places *places,
			    struct merge *merge)
{
	struct builder *builder = calloc(1, sizeof(*builder));

	if (builder)
		builder->skipped_trace = place_printf(places, SKIPPED_TRACE);
	if (!builder || !builder->skipped_trace ||
	    !vec_reserve(&builder->events, (size_t)EVENTS_WANTED * 2)) {
		free(builder);
		return NULL;
	}
	builder->recording = recording;
	builder->places = places;
	builder->merge = merge;
	builder->has_fast_path = true;
	return builder;
}

void builder_disable_fast_path(struct builder *builder)
{
	builder->has_fast_path = false;
}

void thread_free(struct thread *thread)
{
	vec_free(&thread->frames);
	vec_free(&thread->transaction);
	contexts_free(thread->outer_parts);
	free(thread);
}

void free_threads(struct map *threads, struct map *contexts)
{
	void *item;

	for (size_t at = 0; (item = map_next(threads, &at));)
		thread_free(item);
	for (size_t at = 0; (item = map_next(contexts, &at));)
		contexts_free(item);
	map_free(threads);
	map_free(contexts);
}

void builder_restart(struct builder *builder, struct merge *merge)
{
	free_threads(&builder->threads, &builder->contexts);
	builder->merge = merge;
	builder->totals = (struct builder_totals){ 0 };
	builder->is_ending = builder->failed = false;
	builder->unfinished.count = 0;
}

void builder_free(struct builder *builder)
{
	if (!builder)
		return;
	free_threads(&builder->threads, &builder->contexts);
	map_free(&builder->aliases);
	vec_free(&builder->shown);
	vec_free(&builder->events);
	vec_free(&builder->unfinished);
	vec_free(&builder->inner);
	vec_free(&builder->candidates);
	vec_free(&builder->chain);
	arena_free(&builder->arena);
	free(builder);
}

const struct prebuilt_batch *builder_prebuilt(const struct builder *builder)
{
	return &builder->prebuilt;
}

void prebuilt_take(struct prebuilt_batch *prebuilt, struct pttrace_batch *batch)
{
	batch->events = prebuilt->events;
	batch->count = MIN(prebuilt->count, EVENTS_WANTED);
	for (size_t i = 0; i < batch->count; i++)
		prebuilt->events[i].depth += prebuilt->depth_shift;
	prebuilt->events += batch->count;
	prebuilt->count -= batch->count;
	prebuilt->is_whole = false;
}

const struct pttrace_thread *builder_thread(const struct builder *builder, size_t index)
{
	return builder->shown.items[index];
}

const struct builder_totals *builder_totals(const struct builder *builder)
{
	return &builder->totals;
}

static uint64_t held_since(const struct thread *thread)
{
	const struct frame *stub = first_stub(thread);

	return stub ? MAX(stub->start, thread->last_event.time) : UINT64_MAX;
}

uint64_t builder_first_held(const struct builder *builder)
{
	const struct thread *thread;
	uint64_t first = UINT64_MAX;

	for (size_t at = 0; (thread = map_next(&builder->threads, &at));)
		first = MIN(first, held_since(thread));
	return first;
}

void builder_catch_up(struct builder *builder, uint64_t now)
{
	struct thread *thread;

	for (size_t at = 0; (thread = map_next(&builder->threads, &at));) {
		if (held_since(thread) < now) {
			thread->now = MAX(thread->now, now);
			thread->last_event = (struct moment){ thread->now, thread->cost };
		}
	}
}

static struct thread *thread_for(struct builder *builder, int32_t pid, int32_t tid)
{
	struct thread *thread = map_get(&builder->threads, (uint32_t)tid);

	if (thread)
		return thread;
	thread = calloc(1, sizeof(*thread));
	if (!thread)
		return NULL;
	*thread = (struct thread){ .builder = builder, .pid = pid, .tid = tid };
	if (vec_push(&thread->frames, (struct frame){ .flags = FRAME_BOTTOM | FRAME_SILENT }) &&
	    map_put(&builder->threads, (uint32_t)tid, thread))
		return thread;
	thread_free(thread);
	return NULL;
}

static void forget_contexts(struct builder *builder, int32_t pid)
{
	contexts_free(map_remove(&builder->contexts, (uint32_t)pid));
}

static void on_fork(const struct thread *parent, int32_t pid)
{
	struct builder *builder = parent->builder;
	struct contexts *contexts = NULL;
	struct thread *child;
	size_t count = parent->frames.count;

	if (map_get(&builder->threads, (uint32_t)pid))
		return;
	while (parent->frames.items[count - 1].flags & FRAME_KERNEL)
		count--;
	forget_contexts(builder, pid);
	child = thread_for(builder, pid, pid);
	if (!child || !vec_reserve(&child->frames, count) ||
	    !contexts_copy(&contexts, map_get(&builder->contexts, (uint32_t)parent->pid),
			   parent->tid, pid) ||
	    (contexts && !map_put(&builder->contexts, (uint32_t)pid, contexts))) {
		contexts_free(contexts);
		builder->failed = true;
		return;
	}
	memcpy(child->frames.items, parent->frames.items, count * sizeof(struct frame));
	child->frames.count = count;
	child->now = child->stop_time = parent->now;
	child->cost = parent->cost;
	child->stopped_at = parent->stopped_at;
	child->stop_kind = parent->stop_kind;
	child->is_stopped = parent->is_stopped;
	child->in_gap = parent->in_gap;
	child->gap_kind = parent->gap_kind;
	child->is_placed = parent->is_placed;
	child->has_inherited = true;
}

/* Where the trace's clock lags, the parent can be past the fork by the time of its record. The
 * frames are then not those of the child, which begins elsewhere. */
static void show_inherited(struct thread *thread, const struct branch *first)
{
	size_t count = thread->frames.count;

	thread->has_inherited = false;
	thread->frames.count = 1;
	thread->now = MAX(thread->now, first->time);
	if (first->kind != BRANCH_RESUME || can_resume_at(thread, first->to))
		reopen_frames(thread, thread->frames.items + 1, count - 1, PTTRACE_INHERITED);
	else
		thread->is_placed = false;
}

static void close_all(struct thread *thread)
{
	bool was_lost = thread->in_gap && thread->gap_kind == GAP_LOST;

	show_gap(thread);
	close_frames(thread, 1,
		     was_lost ? PTTRACE_LOST_IN_GAP | PTTRACE_UNCERTAIN : PTTRACE_NEVER_RETURNED);
	if (thread->builder->recording->has_python_stubs && thread->is_placed)
		emit_event(thread, (struct pttrace_event){ thread->now, .kind = PTTRACE_MARKER,
							   .marker = MARKER_STACK_ENDS });
	thread->is_placed = thread->in_gap = false;
	thread->stopped_at = NULL;
	thread->stop_kind = STOP_INTERRUPT;
	thread->closed_early = 0;
}

static void on_open(struct thread *thread, const struct branch *branch)
{
	struct frame frame = frame_at(thread, branch->to);

	frame.site = branch->from;
	frame.sp = 0;
	frame.notes = branch->notes;
	frame.flags = FRAME_NAMED | (branch->detail == OPEN_KERNEL ? FRAME_KERNEL : 0);
	if (branch->detail == OPEN_KERNEL && thread->builder->recording->has_tracer_work &&
	    (!thread->is_stopped || top_of(thread)->flags & FRAME_HIDES))
		frame.flags |= FRAME_SILENT | FRAME_HIDES;
	thread->closed_early = 0;
	open_frame(thread, frame);
}

static void on_close(struct thread *thread, const struct branch *branch)
{
	const struct frame *frames = thread->frames.items;
	size_t i = thread->frames.count - 1;

	while (frames[i].flags & FRAME_NAMED && branch->to &&
	       frames[i].function != branch->to->function)
		i--;
	if (frames[i].flags & FRAME_NAMED) {
		close_frames(thread, i + 1, thread->in_gap ? PTTRACE_LOST_IN_GAP : PTTRACE_UNWOUND);
		close_frames(thread, i, branch->notes);
	} else if (thread->closed_early) {
		thread->closed_early--;
	} else if (branch->to) {
		on_open(thread,
			&(struct branch){ .to = branch->to, .notes = PTTRACE_ENTERED_EARLIER });
		close_frames(thread, thread->frames.count - 1, branch->notes);
	}
}

/* The kernel's clock and the trace's can disagree a little on when a system call ended. */
static void close_named(struct thread *thread)
{
	while (top_of(thread)->flags & FRAME_NAMED) {
		close_frames(thread, thread->frames.count - 1, 0);
		thread->closed_early++;
	}
}

static void apply_flow(struct thread *thread, const struct branch *branch)
{
	close_named(thread);
	if (thread->in_gap || !thread->is_placed) {
		if (branch->kind == BRANCH_RESUME) {
			recover(thread, branch->to);
			return;
		}
		recover_for_probe(thread, branch);
	}
	switch (branch->kind) {
	case BRANCH_CALL:
	case BRANCH_CALL_IMPORT:
		on_call(thread, branch);
		break;
	case BRANCH_RETURN:
		on_return(thread, branch);
		break;
	case BRANCH_RESUME:
		on_resume(thread, branch->to);
		break;
	case BRANCH_SIGNAL:
		on_signal(thread, branch->to, NULL);
		break;
	case BRANCH_TRANSACTION:
		on_transaction(thread);
		break;
	case BRANCH_ABORT:
		on_abort(thread, branch->to);
		break;
	default:
		on_jump(thread, branch);
		break;
	}
}

/* Yields an event that changes no frame. */
static void show_point(struct thread *thread, struct pttrace_event event)
{
	show_gap(thread);
	event.time = thread->now;
	emit_event(thread, event);
}

/* Where a branch into unmapped memory was the crash, nothing ran there, so it is no gap. If it was
 * a call, it has left a frame with no function, whose site is the one to blame. */
static void on_crash(struct thread *thread, const struct branch *branch)
{
	const place_t *site = branch->from;

	if (branch->notes & CRASH_LEFT_CODE && thread->gap_reason &&
	    thread->gap_reason == place_printf(thread->builder->places, UNMAPPED_GAP)) {
		thread->gap_reason = NULL;
		site = top_of(thread)->function ? NULL : top_of(thread)->site;
	}
	show_point(thread, (struct pttrace_event){ .value = branch->notes & CRASH_SIGNAL,
						   .site = site,
						   .function = branch->to->function_id,
						   .kind = PTTRACE_MARKER,
						   .marker = PTTRACE_MARKER_CRASH });
}

static void apply(struct thread *thread, const struct branch *branch)
{
	switch (branch->kind) {
	case BRANCH_STOP:
		close_named(thread);
		on_stop(thread, branch);
		break;
	case BRANCH_GAP:
		thread->value_count = 0;
		on_gap(thread, branch);
		break;
	case BRANCH_OPEN:
		show_gap(thread);
		on_open(thread, branch);
		break;
	case BRANCH_CLOSE:
		show_gap(thread);
		on_close(thread, branch);
		break;
	case BRANCH_MARKER:
		if (branch->detail == PTTRACE_MARKER_CRASH) {
			on_crash(thread, branch);
			break;
		}
		show_point(thread, (struct pttrace_event){ .value = branch->value,
							   .function = branch->to->function_id,
							   .kind = PTTRACE_MARKER,
							   .marker = branch->detail });
		break;
	case BRANCH_OFF_CPU:
		if ((thread->shown || thread->builder->events.count) && !thread->in_gap)
			show_point(thread, (struct pttrace_event){ .value = branch->value,
								   .notes = branch->notes &
									    PTTRACE_PREEMPTED,
								   .kind = PTTRACE_OFF_CPU });
		break;
	case BRANCH_VALUES:
		if (thread->value_count < COUNT_OF(thread->values))
			thread->values[thread->value_count++] = (uint64_t)branch->value;
		break;
	case BRANCH_COST:
		thread->cost +=
			MIN((uint64_t)branch->value, thread->now - top_of(thread)->start -
							     (thread->cost - top_of(thread)->cost));
		break;
	case BRANCH_PAUSE:
		thread->pause_end = (uint64_t)branch->value;
		break;
	case BRANCH_FORK:
		on_fork(thread, (int32_t)branch->value);
		break;
	case BRANCH_EXEC:
		close_all(thread);
		forget_contexts(thread->builder, thread->pid);
		thread->is_new = !thread->builder->recording->pt.is_snapshot;
		break;
	case BRANCH_START:
		thread->is_new = !thread->is_placed && !thread->builder->recording->pt.is_snapshot;
		break;
	case BRANCH_EXIT:
		close_all(thread);
		thread->has_exited = true;
		break;
	default:
		apply_flow(thread, branch);
		thread->is_stopped = false;
		thread->value_count = 0;
		break;
	}
}

static bool can_take_prebuilt(const struct thread *thread, const struct branch_batch *batch)
{
	const struct prebuilt *prebuilt = batch->prebuilt;

	return prebuilt && prebuilt->branches == batch->branches &&
	       prebuilt->branch_count <= batch->count &&
	       prebuilt->start_time == batch->branches->time &&
	       thread->frames.count + prebuilt->branch_count <= DEPTH_MAX &&
	       fast_path_applies(thread, batch);
}

static void take_prebuilt(struct thread *thread, struct branch_batch *batch)
{
	const struct prebuilt *prebuilt = batch->prebuilt;

	thread->builder->prebuilt = (struct prebuilt_batch){ batch->job,
							     prebuilt->events,
							     prebuilt->event_count,
							     thread->depth - prebuilt->depth,
							     prebuilt->start_time,
							     prebuilt->end_time,
							     true };
	thread->now = prebuilt->end_time;
	thread->cost += prebuilt->cost;
	batch_drop(batch, prebuilt->branch_count);
}

/* How many branches come before the next prebuilt calls, other than those at the very start. */
static size_t count_to_prebuilt(const struct branch_batch *batch)
{
	const struct prebuilt *next = batch->prebuilt;

	if (!next)
		return batch->count;
	next += next->branches == batch->branches;
	return MIN(batch->count, (size_t)(next->branches - batch->branches));
}

static void take_one(struct thread *thread, struct branch_batch *batch)
{
	/* A copy, since looking ahead can move the batch. */
	struct branch branch = *batch->branches;

	if (branch.kind == BRANCH_OFF_CPU && branch.time <= thread->pause_end) {
		batch_drop(batch, 1);
		return;
	}
	thread->sp = batch->stack_pointers ? *batch->stack_pointers : 0;
	if (branch.time > thread->now) {
		/* Another source's branch may have come in between. */
		if (!thread->in_gap)
			thread->cost += MIN(branch.cost, branch.time - thread->now);
		thread->now = branch.time;
	}
	batch_drop(batch, 1);
	apply(thread, &branch);
}

static void feed(struct thread *thread, struct branch_batch *batch)
{
	struct builder *builder = thread->builder;

	if (thread->has_inherited)
		show_inherited(thread, batch->branches);
	while (batch->count && builder->events.count < EVENTS_WANTED / 2 && !thread->has_exited &&
	       !builder->failed) {
		size_t count = MIN(count_to_prebuilt(batch), EVENTS_WANTED - builder->events.count);

		if (thread->value_count) {
			take_one(thread, batch);
			continue;
		}
		if (can_take_prebuilt(thread, batch)) {
			if (!builder->events.count)
				take_prebuilt(thread, batch);
			return;
		}
		if (!builder->has_fast_path || !run_fast_path(thread, batch, count))
			take_one(thread, batch);
	}
}

/* After a seek, a thread gets the description that it had before. NULL if memory ran out. */
static struct pttrace_thread *describe(const struct thread *thread)
{
	struct builder *builder = thread->builder;
	size_t index = builder->totals.threads++;
	struct pttrace_thread *shown;

	if (index < builder->shown.count)
		return builder->shown.items[index];
	shown = arena_alloc(&builder->arena, sizeof(*shown));
	if (!shown || !vec_push(&builder->shown, shown))
		return NULL;
	*shown = (struct pttrace_thread){ index, thread->pid, thread->tid,
					  recording_thread_name(builder->recording, thread->tid) };
	return shown;
}

/* Hands out the events so far, which are this thread's. */
static void deliver(struct thread *thread, struct pttrace_batch *batch)
{
	struct builder *builder = thread->builder;

	if ((builder->events.count || builder->prebuilt.job) && !thread->shown) {
		thread->shown = describe(thread);
		builder->failed |= !thread->shown;
	}
	if (thread->now > builder->totals.end_time)
		builder->totals.end_time = thread->now;
	builder->totals.threads_in_stubs -= thread->is_in_stub;
	thread->is_in_stub = first_stub(thread);
	builder->totals.threads_in_stubs += thread->is_in_stub;
	*batch = (struct pttrace_batch){ thread->shown, builder->events.items,
					 builder->events.count };
	if (builder->prebuilt.job)
		*batch = (struct pttrace_batch){ thread->shown, builder->prebuilt.events,
						 builder->prebuilt.count };
	if (thread->has_exited)
		thread_free(map_remove(&builder->threads, (uint32_t)thread->tid));
}

static int compare_tids(const void *a, const void *b)
{
	int32_t first = (*(struct thread *const *)a)->tid,
		second = (*(struct thread *const *)b)->tid;

	return COMPARE(second, first);
}

static void begin_ending(struct builder *builder)
{
	struct thread *thread;

	builder->is_ending = true;
	for (size_t at = 0; (thread = map_next(&builder->threads, &at));)
		builder->failed |=
			!thread->has_inherited && !vec_push(&builder->unfinished, thread);
	if (builder->unfinished.count)
		qsort(builder->unfinished.items, builder->unfinished.count, sizeof(thread),
		      compare_tids);
}

static void end_thread(struct thread *thread, struct pttrace_batch *batch)
{
	if (thread->builder->totals.end_time > thread->now)
		thread->now = thread->builder->totals.end_time;
	close_all(thread);
	deliver(thread, batch);
}

int builder_next(struct builder *builder, struct pttrace_batch *batch, struct pttrace_error *error)
{
	struct branch_batch *current = merge_current(builder->merge);

	builder->events.count = 0;
	builder->prebuilt = (struct prebuilt_batch){ 0 };
	while (!builder->events.count && !builder->prebuilt.job && !builder->failed) {
		if (current->count) {
			struct thread *thread = thread_for(builder, current->pid, current->tid);

			if (!thread)
				return error_nomem(error);
			feed(thread, current);
			deliver(thread, batch);
		} else if (!builder->is_ending) {
			int result = merge_advance(builder->merge, error);

			if (result < 0)
				return -1;
			if (!result)
				begin_ending(builder);
		} else if (builder->unfinished.count) {
			end_thread(builder->unfinished.items[--builder->unfinished.count], batch);
		} else {
			return 0;
		}
	}
	return builder->failed ? error_nomem(error) : 1;
}
