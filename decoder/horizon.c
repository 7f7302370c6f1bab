/* For options.time_ordered: finds the time up to which no thread can still have events. That is the
 * start of the merge's batch, unless the builder or the filter is holding earlier ones back. */
#include "decoder/trace.h"

#include <sys/param.h>

enum {
	HORIZON_BATCHES = 64,
	STALLS_MAX = 16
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
static bool follow_held(struct pttrace *trace, uint64_t earliest)
{
	struct pass *pass = &trace->pass;
	uint64_t horizon;

	pass->must_wait = true;
	if (++pass->batches_since_horizon <
	    HORIZON_BATCHES + builder_totals(trace->builder)->threads)
		return true;
	pass->batches_since_horizon = 0;
	horizon = MIN(builder_first_held(trace->builder), filter_first_held(pass->filter));
	horizon = MIN(horizon, earliest);
	pass->stalls = horizon == pass->order.horizon ? (pass->stalls + 1) % STALLS_MAX : 0;
	pass->order.horizon = horizon;
	if (!pass->stalls)
		pass->stall_start = earliest;
	return pass->stalls < STALLS_MAX - 1 || catch_up(trace, MIN(earliest, pass->stall_start));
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
	if (builder_totals(trace->builder)->threads_in_stubs || filter_holds_events(pass->filter))
		return follow_held(trace, earliest);
	/* Events can be later than their branches, where two clocks disagree. */
	is_alone = span->is_alone && events[count - 1].time <= span->end;
	pass->order.horizon = is_alone ? events->time : earliest;
	pass->must_wait = !is_alone || (pass->order.latest > events->time &&
					order_first_time(&pass->order) <= span->end);
	return true;
}
