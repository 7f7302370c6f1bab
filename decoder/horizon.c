/* For options.time_ordered: finds the time up to which no thread can still have events. That is the
 * start of the merge's batch, unless the builder or the filter is holding earlier ones back. */
#include "decoder/trace.h"

#include <sys/param.h>

/* Progress is counted in branches, and a batch of the merge counts as at least BATCH_MIN. Unlike
 * the builder's batches, those are the same for any number of workers. */
enum {
	BATCH_MIN = 256,
	CHECK_BATCHES = 64,
	STALL_CHECKS = 16
};

static bool catch_up(struct pttrace *trace, uint64_t now)
{
	struct pass *pass = &trace->pass;

	builder_catch_up(trace->builder, now);
	for (size_t i = 0; i < builder_totals(trace->builder)->threads; i++) {
		struct pttrace_batch batch = { builder_thread(trace->builder, i) };

		do {
			if (!filter_catch_up(pass->filter, now, &batch) ||
			    (batch.count && !order_add(&pass->order, &batch)))
				return false;
		} while (batch.count);
	}
	return true;
}

/* Finding the first held event takes a look at every thread, so it is done now and then. A thread
 * that stays quiet for long is told the time, or all other threads' events would pile up. */
static bool follow_held(struct pttrace *trace, const struct merge_span *span, uint64_t earliest)
{
	struct held_events *held = &trace->pass.held;
	uint64_t interval = BATCH_MIN * (CHECK_BATCHES + builder_totals(trace->builder)->threads);
	uint64_t first;

	if (span->number == held->batch_number)
		return true;
	held->batch_number = span->number;
	held->progress += MAX(span->count, BATCH_MIN);
	if (held->progress - held->checked_at < interval)
		return true;
	held->checked_at = held->progress;
	first = MIN(builder_first_held(trace->builder), filter_first_held(trace->pass.filter));
	trace->pass.order.horizon = first = MIN(first, earliest);
	if (first == held->first && held->progress - held->stalled_at < STALL_CHECKS * interval)
		return true;
	if (first == held->first && !catch_up(trace, MIN(earliest, held->stall_time)))
		return false;
	held->first = first;
	held->stalled_at = held->progress;
	held->stall_time = earliest;
	return true;
}

bool horizon_move(struct pttrace *trace, int result)
{
	struct pass *pass = &trace->pass;
	const struct merge_span *span = merge_span(pass->merge);
	const struct pttrace_event *events =
		pass->prebuilt.count ? pass->prebuilt.events : pass->rest.events;
	size_t count = pass->prebuilt.count + pass->rest.count;
	uint64_t earliest;
	bool is_alone;

	if (result <= 0 || (merge_has_ended(pass->merge) && !filter_holds_events(pass->filter))) {
		pass->order.horizon = UINT64_MAX;
		pass->must_wait = false;
		return true;
	}
	earliest = MIN(span->start, events->time);
	if (!follow_held(trace, span, earliest))
		return false;
	pass->must_wait = builder_totals(trace->builder)->threads_in_stubs ||
			  filter_holds_events(pass->filter);
	if (pass->must_wait)
		return true;
	/* Events can be later than their branches, where two clocks disagree. */
	is_alone = span->is_alone && events[count - 1].time <= span->end;
	pass->order.horizon = is_alone ? events->time : earliest;
	pass->must_wait = !is_alone || (pass->order.latest > events->time &&
					order_first_time(&pass->order) <= span->end);
	return true;
}
