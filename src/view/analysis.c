#include "src/view/analysis.h"

void analysis_open(struct analysis *analysis, struct view *view)
{
	*analysis = (struct analysis){ .view = view };
	profile_open(&analysis->profile, view);
	paths_open(&analysis->paths, view);
}

void analysis_close(struct analysis *analysis)
{
	for (size_t i = 0; i < analysis->threads.count; i++) {
		vec_free(&analysis->threads.items[i].starts);
		vec_free(&analysis->threads.items[i].preemptions);
	}
	vec_free(&analysis->threads);
	vec_free(&analysis->longest);
	vec_free(&analysis->slow);
	vec_free(&analysis->gaps);
	vec_free(&analysis->crashes);
	map_free(&analysis->off_cpu);
	paths_close(&analysis->paths);
	profile_close(&analysis->profile);
}

static uint64_t preempted_since(const struct analysis_thread *thread, uint64_t time)
{
	const struct preemption *all = thread->preemptions.items;
	size_t before = vec_count_up_to(&thread->preemptions, time);

	if (before == thread->preemptions.count)
		return 0;
	return all[thread->preemptions.count - 1].sum - (before ? all[before - 1].sum : 0);
}

/* Returns the duration that the function's next call must reach to be kept. */
static uint64_t keep_if_slow(struct analysis *analysis, uint32_t symbol, struct slow_call call)
{
	struct view *view = analysis->view;
	struct slow_calls *slow;
	size_t rank;

	if (!view_reach(view, &analysis->slow, symbol))
		return 0;
	if (!analysis->slow.items[symbol])
		analysis->slow.items[symbol] = arena_alloc(&view->arena, sizeof(*slow));
	slow = analysis->slow.items[symbol];
	if (!view_got(view, slow))
		return 0;
	for (rank = slow->count; rank && slow->calls[rank - 1].duration < call.duration; rank--)
		if (rank < SLOW_CALLS_MAX)
			slow->calls[rank] = slow->calls[rank - 1];
	if (rank < SLOW_CALLS_MAX)
		slow->calls[rank] = call;
	slow->count += slow->count < SLOW_CALLS_MAX;
	return slow->count < SLOW_CALLS_MAX ? 0 : slow->calls[SLOW_CALLS_MAX - 1].duration + 1;
}

NEVER_INLINE void add_long_call(struct analysis *analysis, const struct analysis_thread *thread,
				uint32_t path, const struct pttrace_event *leave, uint64_t start,
				uint64_t position)
{
	uint64_t whole = is_resumed_to_end(leave) ? pttrace_call_duration(leave) : leave->duration;
	struct slow_call call = { { position, thread->thread.index },
				  whole,
				  start - (whole - leave->duration),
				  leave->time,
				  analysis->paths.all.items[path].parent };
	uint64_t preempted = preempted_since(thread, start), threshold = 0;
	uint64_t duration = whole > preempted ? whole - preempted : 0;
	uint32_t symbol = analysis->paths.all.items[path].symbol;
	struct longest_call *longest;

	if (!path || !view_reach(analysis->view, &analysis->longest, path))
		return;
	longest = &analysis->longest.items[path];
	if (duration >= longest->duration)
		*longest = (struct longest_call){ duration + 1, position, thread->thread.index };
	if (!(leave->notes & PTTRACE_INLINED))
		threshold = keep_if_slow(analysis, symbol, call);
	threshold = threshold < longest->duration ? threshold : longest->duration;
	longest->threshold = threshold < UINT32_MAX ? threshold : UINT32_MAX;
}

static void add_off_cpu(struct analysis *analysis, struct analysis_thread *thread,
			const struct paths_thread *at, const struct pttrace_event *event)
{
	struct off_cpu *off = map_get(&analysis->off_cpu, at->path);
	uint64_t passed = event->time - at->time;
	uint64_t time = event->duration < passed ? event->duration : passed;
	struct view *view = analysis->view;

	if (!off) {
		off = arena_alloc(&view->arena, sizeof(*off));
		if (!view_got(view, off && map_put(&analysis->off_cpu, at->path, off)))
			return;
		off->path = at->path;
	}
	thread->off_cpu += time;
	if (event->notes & PTTRACE_PREEMPTED) {
		struct preemption next = { event->time, preempted_since(thread, 0) + time };

		off->preempted += time;
		view_got(view, vec_push(&thread->preemptions, next));
	} else {
		off->waited += time;
	}
}

NEVER_INLINE void add_other(struct analysis *analysis, struct analysis_thread *thread,
			    struct paths_thread at, const struct pttrace_event *event,
			    uint64_t position)
{
	struct view *view = analysis->view;

	if (event->kind == PTTRACE_OFF_CPU) {
		add_off_cpu(analysis, thread, &at, event);
	} else if (event->kind == PTTRACE_GAP) {
		uint32_t reason = view_symbol(view, event->function)->index;

		if (view_reach(view, &analysis->gaps, reason))
			analysis->gaps.items[reason]++;
	} else if (view_is_crash(event)) {
		struct crash_point crash = { *event, { position, thread->thread.index }, at.path };

		view_got(view, vec_push(&analysis->crashes, crash));
	}
}

static struct analysis_thread *thread_of(struct analysis *analysis,
					 const struct pttrace_batch *batch)
{
	struct view *view = analysis->view;
	struct analysis_thread *thread;

	if (!view_reach(view, &analysis->threads, batch->thread->index))
		return NULL;
	thread = &analysis->threads.items[batch->thread->index];
	if (thread->thread.name)
		return thread;
	thread->thread = *batch->thread;
	thread->thread.name = arena_strndup(&view->arena, batch->thread->name, LONGEST_NAME);
	thread->start = thread->at.time = batch->events->time;
	return view_got(view, thread->thread.name) ? thread : NULL;
}

void analysis_add(struct analysis *analysis, const struct pttrace_batch *batch)
{
	struct analysis_thread *thread = batch->count ? thread_of(analysis, batch) : NULL;
	struct paths_thread at;
	uint64_t calls = 0, *top;

	if (!thread ||
	    !view_got(analysis->view,
		      vec_reserve(&thread->starts, thread->starts.count + batch->count + 1)))
		return;
	if (analysis->is_linked)
		paths_unlink(&analysis->paths);
	analysis->is_linked = false;
	profile_add(&analysis->profile, batch);
	at = thread->at;
	top = thread->starts.items + thread->starts.count;
	for (size_t i = 0; i < batch->count; i++) {
		const struct pttrace_event *event = &batch->events[i];

		if (event->kind == PTTRACE_ENTER) {
			calls += !(event->notes & PTTRACE_NOT_A_CALL);
			*top++ = event->time;
		} else if (event->kind != PTTRACE_LEAVE) {
			add_other(analysis, thread, at, event, thread->events + i);
		} else if (top > thread->starts.items) {
			top--;
			if (at.path >= analysis->longest.count ||
			    pttrace_call_duration(event) >=
				    analysis->longest.items[at.path].threshold)
				add_long_call(analysis, thread, at.path, event, *top,
					      thread->events + i);
		}
		paths_step(&analysis->paths, &at, event);
	}
	thread->at = at;
	thread->starts.count = top - thread->starts.items;
	/* There can be a million threads that have ended. */
	if (!thread->starts.count)
		vec_free(&thread->starts);
	thread->calls += calls;
	thread->events += batch->count;
}

void analysis_link(struct analysis *analysis)
{
	const struct pttrace_info *info = pttrace_info(analysis->view->trace);

	if (info->end_time >= analysis->end_time && info->gaps >= analysis->gap_count) {
		analysis->gap_count = info->gaps;
		analysis->gap_time = info->gap_time;
		analysis->end_time = info->end_time;
	}
	if (!analysis->is_linked)
		paths_link(&analysis->paths, true);
	analysis->is_linked = true;
}

void analysis_read(struct analysis *analysis, struct view *view)
{
	struct pttrace_batch batch;

	analysis_open(analysis, view);
	while (view_next(view, &batch))
		analysis_add(analysis, &batch);
	analysis_link(analysis);
}

const struct slow_calls *analysis_slow_calls(const struct analysis *analysis, uint32_t symbol)
{
	return symbol < analysis->slow.count ? analysis->slow.items[symbol] : NULL;
}

const struct longest_call *analysis_longest(const struct analysis *analysis, uint32_t path)
{
	bool is_known = path < analysis->longest.count && analysis->longest.items[path].duration;

	return is_known ? &analysis->longest.items[path] : NULL;
}

const struct profile_row *analysis_row(const struct analysis *analysis, uint32_t symbol)
{
	const struct profile *profile = &analysis->profile;

	return symbol < profile->by_symbol.count ? profile->by_symbol.items[symbol] : NULL;
}

uint64_t analysis_cpu_time(const struct analysis_thread *thread)
{
	return thread->at.time - thread->start - thread->off_cpu;
}
