#include "src/view/ranking.h"

enum match {
	NOT_CHECKED,
	RANKED,
	NOT_RANKED,
};

struct event_mark {
	struct moment moment;
	uint64_t position; /* among the thread's events */
};

struct ranker_thread {
	VEC(struct event_mark) stack;
	struct event_mark latest;
};

struct ranker {
	struct view *view;
	struct ranking *ranking;
	size_t wanted;
	uint64_t threshold; /* no shorter call can get in */
	bool only_sections;
	VEC(uint8_t) matches; /* by function id */
	VEC(struct ranker_thread) threads;
};

static int compare_calls(const void *first, const void *second)
{
	const struct long_call *a = first, *b = second;

	if (a->duration != b->duration)
		return COMPARE(b->duration, a->duration);
	if (a->thread != b->thread)
		return COMPARE(a->thread->index, b->thread->index);
	return compare_moments(a->first, b->first);
}

static void trim(struct ranker *ranker)
{
	struct ranking *ranking = ranker->ranking;

	if (ranking->calls.count)
		qsort(ranking->calls.items, ranking->calls.count, sizeof(struct long_call),
		      compare_calls);
	if (ranking->calls.count && ranking->calls.count >= ranker->wanted) {
		ranking->calls.count = ranker->wanted;
		ranker->threshold = ranking->calls.items[ranker->wanted - 1].duration + 1;
	}
}

static enum match check_function(struct ranker *ranker, uint32_t id)
{
	struct view *view = ranker->view;
	const struct symbol *symbol = view_symbol(view, id);
	bool ranked = !ranker->only_sections || view_is_section(symbol);

	if (view->options->functions)
		ranked = view_is_chosen(view, symbol);
	if (view_reach(view, &ranker->matches, id))
		ranker->matches.items[id] = ranked ? RANKED : NOT_RANKED;
	return ranked ? RANKED : NOT_RANKED;
}

static inline void consider(struct ranker *ranker, const struct pttrace_thread *thread,
			    const struct pttrace_event *end, const struct event_mark *first,
			    const struct event_mark *last)
{
	uint64_t duration = is_resumed_to_end(end) ? pttrace_call_duration(end) : end->duration;
	uint32_t id = end->function;
	enum match match;

	if (duration < ranker->threshold || end->notes & PTTRACE_INLINED)
		return;
	match = id < ranker->matches.count ? ranker->matches.items[id] : NOT_CHECKED;
	if ((match ? match : check_function(ranker, id)) != RANKED)
		return;
	view_got(ranker->view,
		 vec_push(&ranker->ranking->calls,
			  (struct long_call){ thread, *end, duration, first->moment, last->moment,
					      last->position - first->position }));
	if (ranker->ranking->calls.count >= 2 * ranker->wanted)
		trim(ranker);
}

static void add_batch(struct ranker *ranker, const struct pttrace_batch *batch)
{
	struct ranker_thread thread;

	if (!view_reach(ranker->view, &ranker->threads, batch->thread->index))
		return;
	thread = ranker->threads.items[batch->thread->index];
	if (!view_got(ranker->view, vec_reserve(&thread.stack, thread.stack.count + batch->count)))
		return;
	for (size_t i = 0; i < batch->count; i++, thread.latest.position++) {
		const struct pttrace_event *event = &batch->events[i];

		moment_advance(&thread.latest.moment, event);
		if (event->kind == PTTRACE_ENTER)
			thread.stack.items[thread.stack.count++] = thread.latest;
		else if (event->kind == PTTRACE_LEAVE && thread.stack.count)
			consider(ranker, batch->thread, event,
				 &thread.stack.items[--thread.stack.count], &thread.latest);
		else if (view_is_span_end(event))
			consider(ranker, batch->thread, event, &thread.latest, &thread.latest);
	}
	ranker->threads.items[batch->thread->index] = thread;
}

void ranking_read(struct ranking *ranking, struct view *view, size_t wanted)
{
	struct ranker ranker = { view, ranking, wanted };
	struct pttrace_batch batch;

	*ranking = (struct ranking){ 0 };
	ranker.only_sections = view_fact(view, "sections");
	while (view_next(view, &batch))
		add_batch(&ranker, &batch);
	trim(&ranker);
	for (size_t i = 0; i < ranker.threads.count; i++)
		vec_free(&ranker.threads.items[i].stack);
	vec_free(&ranker.threads);
	vec_free(&ranker.matches);
}
