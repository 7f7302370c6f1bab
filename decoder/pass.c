#include "decoder/log/call_source.h"
#include "decoder/log/source.h"
#include "decoder/model/task_source.h"
#include "decoder/pt/source.h"
#include "decoder/text/source.h"
#include "decoder/trace.h"
#include "support/error.h"

#include <sys/param.h>

/* With options.empty_batches: how many of the builder's batches may give nothing in one call. */
enum {
	EMPTY_BATCHES_MAX = 256
};

/* A thread that no filter wants still gives its children their first frames. */
static bool mark_parents(const struct recording *recording, struct map *parents)
{
	for (size_t i = 0; i < recording->task_events.count; i++) {
		struct task_event *event = &recording->task_events.items[i];

		spill_visit(&recording->task_events, i);
		if (event->change == TASK_FORK && !map_put(parents, (uint32_t)event->tid, event))
			return false;
	}
	return true;
}

/* The time of an option that counts from the start; @otherwise if it is not set or cannot be known.
 */
static uint64_t absolute(const struct pttrace *trace, uint64_t time, uint64_t otherwise)
{
	uint64_t start = trace->recording->start_time;

	return time && start && start + time > start ? start + time : otherwise;
}

static int add_pt_sources(struct pttrace *trace, const struct source_context *context,
			  struct pttrace_error *error)
{
	const struct recording *recording = trace->recording;
	const struct pttrace_options *options = &trace->options;
	struct map parents = { 0 };
	/* These filters depend on every caller, which only decoding from the start shows. */
	bool needs_callers = options->keep || options->drop || options->max_depth;
	uint64_t from = needs_callers ? 0 : absolute(trace, options->from, 0);
	int result = mark_parents(recording, &parents) ? 0 : error_nomem(error);

	for (size_t i = 0; i < recording->streams.count && !result; i++) {
		const struct aux_stream *stream = &recording->streams.items[i];

		if (stream->cpu >= 0 || map_get(&parents, (uint32_t)stream->tid) ||
		    filter_wants_thread(trace->pass.filter, stream->pid, stream->tid))
			result = pt_add_source(trace->pt, context, stream, from, error);
		else
			context->totals->bytes_read += stream->size;
	}
	map_free(&parents);
	return result;
}

static int add_sources(struct pttrace *trace, source_list *sources, struct pttrace_error *error)
{
	const struct source_context context = { trace->recording,    &trace->options, trace->places,
						&trace->pass.totals, sources,         trace->jobs };

	if (trace->recording->is_text)
		return text_trace_add_sources(&context, error);
	if (add_pt_sources(trace, &context, error) || log_add_sources(&context, error) ||
	    call_add_sources(&context, error))
		return -1;
	return task_add_source(&context, error);
}

static int start_filter(struct pttrace *trace, struct pttrace_error *error)
{
	filter_free(trace->pass.filter);
	trace->pass.filter =
		filter_new(trace->recording, &trace->options, trace->info.start_time, error);
	return trace->pass.filter ? 0 : -1;
}

/* Raw dumps and text say when they begin only by their first branch. */
static int find_start_time(struct pttrace *trace, struct pttrace_error *error)
{
	int result = merge_advance(trace->pass.merge, error);

	if (result <= 0)
		return result;
	trace->info.start_time = merge_current(trace->pass.merge)->branches->time;
	return start_filter(trace, error);
}

void pass_end(struct pttrace *trace)
{
	struct pass *pass = &trace->pass;

	checkpoints_free(&pass->checkpoints);
	callers_free(&pass->callers);
	vec_free(&pass->scratch);
	order_free(&pass->order);
	filter_free(pass->filter);
	merge_free(pass->merge);
	*pass = (struct pass){ 0 };
}

int pass_start(struct pttrace *trace, struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;
	source_list sources = { 0 };

	pass_end(trace);
	if (start_filter(trace, error) || add_sources(trace, &sources, error)) {
		sources_free(&sources);
		return -1;
	}
	pass->merge = merge_new(&sources, absolute(trace, trace->options.to, UINT64_MAX));
	if (!pass->merge)
		return error_nomem(error);
	merge_set_places(pass->merge, trace->places);
	builder_restart(trace->builder, pass->merge);
	pass->checkpoints.are_kept = trace->options.seekable && !trace->options.time_ordered &&
				     merge_allow_seeking(pass->merge, &pass->totals);
	return trace->info.timed && !trace->info.start_time ? find_start_time(trace, error) : 0;
}

int pass_fill(struct pttrace *trace, struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;
	int result;

	if (atomic_load_explicit(&trace->is_canceled, memory_order_relaxed)) {
		trace->is_canceled = false;
		return error_set(error, PTTRACE_ECANCELED, "reading was canceled");
	}
	if (order_has_due(&pass->order) || pass->filtered.count || pass->rest.count ||
	    pass->prebuilt.count)
		return 1;
	if (!pass->merge)
		return error_set(error, PTTRACE_EINVAL,
				 "the trace could not be rewound; open it again");
	if (pass->checkpoints.are_kept)
		checkpoint_if_due(trace);
	result = builder_next(trace->builder, &pass->rest, error);
	pass->is_over = !result;
	if (result > 0 && builder_prebuilt(trace->builder)->job)
		pass->prebuilt = *builder_prebuilt(trace->builder);
	if (result <= 0 || pass->prebuilt.count)
		pass->rest.count = 0;
	if (!trace->options.time_ordered)
		return result;
	if (!horizon_move(trace, result))
		return error_nomem(error);
	return result || !order_has_due(&pass->order) ? result : 1;
}

static int follow_callers(struct pass *pass, struct pttrace_batch *batch,
			  struct pttrace_error *error)
{
	struct callers *callers = callers_of(&pass->callers, batch->thread);

	if (callers && (pass->sought_time ? callers_follow_from(callers, pass->sought_time, batch,
								&pass->scratch)
					  : callers_follow(callers, batch->events, batch->count)))
		return 0;
	return error_nomem(error);
}

/* A batch ends at the position that is sought. */
static size_t batch_limit(const struct pass *pass)
{
	return pass->position < pass->sought_position ? pass->sought_position - pass->position
						      : SIZE_MAX;
}

static void take_front(struct pttrace_batch *rest, struct pttrace_batch *batch, size_t count)
{
	*batch = *rest;
	batch->count = MIN(batch->count, count);
	rest->events += batch->count;
	rest->count -= batch->count;
}

/* Takes up to @count of the builder's events. */
static void take_built(struct pass *pass, struct pttrace_batch *batch, size_t count)
{
	if (!pass->rest.count)
		prebuilt_take(&pass->prebuilt, &pass->rest);
	take_front(&pass->rest, batch, count);
}

static int take_in_order(struct pass *pass, struct pttrace_batch *batch,
			 struct pttrace_error *error)
{
	if (order_has_due(&pass->order)) {
		order_take(&pass->order, batch, batch_limit(pass));
		pass->position += batch->count;
		return 0;
	}
	if (!pass->filtered.count) {
		take_built(pass, batch, SIZE_MAX);
		if (filter_apply(pass->filter, batch, error))
			return -1;
		if (pass->must_wait && !order_add(&pass->order, batch))
			return error_nomem(error);
		pass->filtered = *batch;
		pass->filtered.count = pass->must_wait ? 0 : batch->count;
	}
	take_front(&pass->filtered, batch, batch_limit(pass));
	pass->position += batch->count;
	return 0;
}

int pass_filter(struct pttrace *trace, struct pttrace_batch *batch, struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;

	if (pass->has_skipped)
		return error_set(error, PTTRACE_EINVAL,
				 "pttrace_skip() left events out; seek or rewind first");
	pass->is_filtered = true;
	if (trace->options.time_ordered)
		return take_in_order(pass, batch, error);
	take_built(pass, batch, batch_limit(pass));
	pass->position += batch->count;
	return filter_apply(pass->filter, batch, error);
}

/* The same, but without what a seek leaves out. */
static int pass_take(struct pttrace *trace, struct pttrace_batch *batch,
		     struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;
	bool is_early = pass->position < pass->sought_position;

	if (pass_filter(trace, batch, error) ||
	    ((pass->checkpoints.are_kept || pass->sought_time) &&
	     follow_callers(pass, batch, error)))
		return -1;
	if (is_early)
		batch->count = 0;
	return 0;
}

bool pass_is_at_prebuilt(const struct pass *pass)
{
	return !pass->rest.count && pass->prebuilt.count && pass->prebuilt.is_whole &&
	       !pass->must_wait && !order_has_due(&pass->order);
}

void pass_drop_prebuilt(struct pass *pass)
{
	pass->position += pass->prebuilt.count;
	pass->prebuilt.count = 0;
}

int pttrace_next(struct pttrace *trace, struct pttrace_batch *batch, struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;
	int result;

	/* Threads that run side by side give a few events at a time, so this is the common case. */
	if (order_has_due(&pass->order) && !(pass->sought_position | pass->sought_time) &&
	    !atomic_load_explicit(&trace->is_canceled, memory_order_relaxed)) {
		order_take(&pass->order, batch, SIZE_MAX);
		pass->position += batch->count;
		return 1;
	}
	for (unsigned empty = 0; (result = pass_fill(trace, error)) > 0; empty++) {
		if (pass_take(trace, batch, error))
			return -1;
		if (batch->count || (trace->options.empty_batches && empty == EMPTY_BATCHES_MAX))
			break;
	}
	return result;
}

int pttrace_skip(struct pttrace *trace, struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;
	struct pttrace_batch batch;
	int result;

	while ((result = pass_fill(trace, error)) > 0) {
		/* Checkpoints need the filter's state. */
		if (trace->options.seekable || order_has_due(&pass->order) ||
		    pass->filtered.count) {
			if (pass_take(trace, &batch, error))
				return -1;
			continue;
		}
		pass->is_filtered = false;
		pass->has_skipped = true;
		pass->position += pass->rest.count;
		pass->rest.count = 0;
		pass_drop_prebuilt(pass);
	}
	return result;
}

void pttrace_cancel(struct pttrace *trace)
{
	trace->is_canceled = true;
}
