/* The time between two events of a thread is the self time of the frame on top, so self times add
 * up to the traced time by construction. */
#include "src/view/profile.h"

void profile_open(struct profile *profile, struct view *view)
{
	*profile = (struct profile){ .view = view };
}

void profile_close(struct profile *profile)
{
	for (size_t i = 0; i < profile->rows.count; i++) {
		latencies_free(&profile->rows.items[i]->whole);
		free(profile->rows.items[i]);
	}
	for (size_t i = 0; i < profile->threads.count; i++)
		vec_free(&profile->threads.items[i].stack);
	latencies_free(&profile->outside.whole);
	vec_free(&profile->rows);
	vec_free(&profile->by_id);
	vec_free(&profile->by_symbol);
	vec_free(&profile->threads);
}

static struct profile_row *new_row(struct profile *profile, const struct symbol *symbol)
{
	struct profile_row *row = aligned_alloc(_Alignof(struct profile_row), sizeof(*row));

	if (!row || !vec_push(&profile->rows, row)) {
		view_out_of_memory(profile->view);
		free(row);
		return &profile->outside;
	}
	*row = (struct profile_row){ .symbol = symbol };
	return row;
}

static struct profile_row *row_of(struct profile *profile, const struct symbol *symbol)
{
	struct profile_row **row;

	if (!view_reach(profile->view, &profile->by_symbol, symbol->index))
		return &profile->outside;
	row = &profile->by_symbol.items[symbol->index];
	if (!*row)
		*row = new_row(profile, symbol);
	return *row;
}

static struct profile_row *learn_row(struct profile *profile, uint32_t id)
{
	struct view *view = profile->view;
	const struct symbol *symbol = view_symbol(view, id);
	struct profile_row *row;

	if (view->options->by == BY_MODULE)
		symbol =
			view_intern(view, (struct pttrace_function){ symbol->function.module, "" });
	row = row_of(profile, symbol);
	if (view_reach(view, &profile->by_id, id))
		profile->by_id.items[id] = row;
	return row;
}

static inline struct profile_row *row_by_id(struct profile *profile, uint32_t id)
{
	if (id < profile->by_id.count && profile->by_id.items[id])
		return profile->by_id.items[id];
	return learn_row(profile, id);
}

/* Visits each row on the stack once, however deep the recursion. */
static void set_open(struct profile_thread *thread, bool open)
{
	const struct profile_frame *frames = thread->stack.items;

	if (!thread->stack.count)
		return;
	for (size_t i = frames[thread->stack.count - 1].outermost; i; i = frames[i - 1].outermost)
		frames[i].row->open = open;
}

static struct profile_thread *switch_to(struct profile *profile, const struct pttrace_thread *next)
{
	struct view *view = profile->view;
	struct profile_thread *thread;

	if (!view_reach(view, &profile->threads, next->index))
		return NULL;
	thread = &profile->threads.items[next->index];
	if (profile->current != next->index) {
		set_open(&profile->threads.items[profile->current], false);
		set_open(thread, true);
		profile->current = next->index;
	}
	if (thread->stack.count)
		return thread;
	if (view->options->by == BY_THREAD) {
		thread->row = new_row(profile, NULL);
		thread->row->thread = next;
	}
	if (!view_got(view, vec_push(&thread->stack, (struct profile_frame){ &profile->outside })))
		return NULL;
	return thread;
}

/* A span lies over calls that have their own self times, so it has none. */
static void add_span(struct profile *profile, const struct pttrace_event *end)
{
	struct view *view = profile->view;
	struct pttrace_function span = view_symbol(view, end->function)->function;
	struct profile_row *row;

	span = (struct pttrace_function){ span.name, *span.module ? span.module : "[marker]" };
	row = row_of(profile, view_intern(view, span));
	row->total += end->duration;
	view_got(view, latencies_add(&row->whole, end->duration));
}

/* @passed is the time since the event before, which has gone to the frame at @top. */
static void add_other(struct profile *profile, const struct profile_frame *frames, size_t top,
		      const struct pttrace_event *event, uint64_t passed)
{
	enum view_grouping by = profile->view->options->by;
	uint64_t time = event->duration < passed ? event->duration : passed;

	if (event->kind == PTTRACE_OFF_CPU) {
		frames[top].row->self_off_cpu += time;
		for (size_t i = frames[top].outermost; i; i = frames[i - 1].outermost)
			frames[i].row->off_cpu += time;
	} else if (event->kind == PTTRACE_GAP && top && time && by != BY_THREAD) {
		struct profile_row *gaps = row_of(profile, view_gap_symbol(profile->view));

		frames[top].row->self -= time;
		gaps->self += time;
		gaps->total += time;
	} else if (view_is_span_end(event) && by == BY_FUNCTION) {
		add_span(profile, event);
	}
}

static inline void add_leave(struct profile *profile, struct profile_row *row, bool outermost,
			     const struct pttrace_event *leave)
{
	row->total += leave->duration & -(uint64_t)outermost;
	row->open = !outermost;
	if (leave->notes & PTTRACE_PARTIAL)
		row->partial_calls += !(leave->notes & PTTRACE_NOT_A_CALL);
	else
		view_got(profile->view, latencies_add(&row->whole, leave->duration));
}

void profile_add(struct profile *profile, const struct pttrace_batch *batch)
{
	struct profile_thread *thread = switch_to(profile, batch->thread);
	const struct pttrace_event *end = batch->events + batch->count;
	struct profile_frame *frames;
	struct profile_row *row, *only;
	uint64_t time;
	size_t top;

	if (!thread)
		return;
	frames = thread->stack.items;
	top = thread->stack.count - 1;
	row = frames[top].row;
	only = thread->row;
	time = thread->time;
	for (const struct pttrace_event *event = batch->events; event < end; event++) {
		uint64_t passed = event->time - time;

		time = event->time;
		row->self += passed;
		if (event->kind == PTTRACE_ENTER) {
			size_t below = frames[top++].outermost;

			if (!view_got(profile->view, vec_reserve(&thread->stack, top + 1)))
				return;
			frames = thread->stack.items;
			row = only ? only : row_by_id(profile, event->function);
			frames[top] = (struct profile_frame){ row, row->open ? below : top };
			row->open = true;
		} else if (event->kind == PTTRACE_LEAVE && top) {
			add_leave(profile, row, frames[top].outermost == top, event);
			row = frames[--top].row;
		} else {
			add_other(profile, frames, top, event, passed);
		}
	}
	thread->stack.count = top + 1;
	thread->time = time;
}

void profile_read(struct profile *profile, struct view *view)
{
	struct pttrace_batch batch;

	profile_open(profile, view);
	while (view_next(view, &batch))
		profile_add(profile, &batch);
}
