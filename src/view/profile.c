/* The time between two events of a thread is the self time of the frame on top, so self times add
 * up to the traced time by construction. */
#include "src/view/profile.h"

#include "support/inline.h"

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

static inline void push_frame(struct profile_frame *frames, struct profile_frame *top,
			      struct profile_row *row)
{
	top[1].row = row;
	top[1].is_recursive = row->open;
	top[1].outermost = row->open ? top->outermost : top + 1 - frames;
	row->open = true;
}

/* Returns the row of the frame below. */
static inline struct profile_row *pop_frame(const struct profile_frame *top, uint64_t duration)
{
	top->row->total += top->is_recursive ? 0 : duration;
	top->row->open = top->is_recursive;
	return top[-1].row;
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

/* A span gets no self time, which belongs to the calls that it overlaps. */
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

/* Handles enters of functions seen before and leaves of complete calls, and returns the first
 * event that needs add_event(). It calls nothing, so that its state stays in registers. */
NEVER_INLINE const struct pttrace_event *add_fast_path(const struct profile *profile,
						       struct profile_thread *thread,
						       const struct pttrace_event *event,
						       const struct pttrace_event *end)
{
	struct profile_frame *frames = thread->stack.items, *top = frames + thread->stack.count - 1;
	struct profile_row *const *by_id = profile->by_id.items, *row = top->row;
	size_t known = profile->by_id.count;
	uint64_t time = thread->time;

	for (; event < end; time = event++->time) {
		if (event->kind == PTTRACE_ENTER && event->function < known &&
		    by_id[event->function]) {
			row->self += event->time - time;
			row = by_id[event->function];
			push_frame(frames, top++, row);
		} else if (event->kind == PTTRACE_LEAVE && !(event->notes & PTTRACE_PARTIAL) &&
			   latencies_try_add(&row->whole, event->duration)) {
			row->self += event->time - time;
			row = pop_frame(top--, event->duration);
		} else {
			break;
		}
	}
	thread->stack.count = top + 1 - frames;
	thread->time = time;
	return event;
}

static void add_event(struct profile *profile, struct profile_thread *thread,
		      const struct pttrace_event *event)
{
	struct profile_frame *frames = thread->stack.items, *top = frames + thread->stack.count - 1;
	uint64_t passed = event->time - thread->time;

	thread->time = event->time;
	top->row->self += passed;
	if (event->kind == PTTRACE_ENTER) {
		push_frame(frames, top,
			   thread->row ? thread->row : learn_row(profile, event->function));
		thread->stack.count++;
	} else if (event->kind == PTTRACE_LEAVE && top > frames) {
		if (event->notes & PTTRACE_PARTIAL)
			top->row->partial_calls += !(event->notes & PTTRACE_NOT_A_CALL);
		else
			view_got(profile->view, latencies_add(&top->row->whole, event->duration));
		pop_frame(top, event->duration);
		thread->stack.count--;
	} else {
		add_other(profile, frames, top - frames, event, passed);
	}
}

void profile_add(struct profile *profile, const struct pttrace_batch *batch)
{
	struct profile_thread *thread = switch_to(profile, batch->thread);
	const struct pttrace_event *event = batch->events, *end = event + batch->count;

	if (!thread || !view_got(profile->view,
				 vec_reserve(&thread->stack, thread->stack.count + batch->count)))
		return;
	while ((event = add_fast_path(profile, thread, event, end)) < end)
		add_event(profile, thread, event++);
}

void profile_read(struct profile *profile, struct view *view)
{
	struct pttrace_batch batch;

	profile_open(profile, view);
	while (view_next(view, &batch))
		profile_add(profile, &batch);
}
