/* A frame's self time is its duration less those of its children, so self times add up to the
 * traced time by construction. */
#include "src/view/profile.h"

#include "src/view/parallel.h"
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
	top[1].inner = 0;
	top[1].is_recursive = row->open;
	top[1].outermost = row->open ? top->outermost : top + 1 - frames;
	row->open = true;
}

static inline void pop_frame(struct profile_frame *top, uint64_t duration)
{
	struct profile_row *row = top->row;

	row->self += duration - top->inner;
	row->total += top->is_recursive ? 0 : duration;
	row->open = top->is_recursive;
	top[-1].inner += duration;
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

/* @passed is the time since the event before. */
static void add_other(struct profile *profile, struct profile_frame *frames, size_t top,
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

		frames[top].inner += time;
		gaps->self += time;
		gaps->total += time;
	} else if (view_is_span_end(event) && by == BY_FUNCTION) {
		add_span(profile, event);
	}
}

/* Adds a whole call that makes no other, if @next is the end of one. */
static inline bool add_leaf(struct profile_frame *top, struct profile_row *row,
			    const struct pttrace_event *next)
{
	uint64_t duration = next->duration;

	if (next->kind != PTTRACE_LEAVE ||
	    unlikely(next->notes & PTTRACE_PARTIAL || !latencies_try_add(&row->whole, duration)))
		return false;
	row->self += duration;
	row->total += row->open ? 0 : duration;
	top->inner += duration;
	return true;
}

/* Handles enters of functions seen before and leaves of complete calls, and returns the first
 * event that needs add_event(). It calls nothing, so that its state stays in
 * registers. */
NEVER_INLINE const struct pttrace_event *add_fast_path(const struct profile *profile,
						       struct profile_thread *thread,
						       const struct pttrace_event *event,
						       const struct pttrace_event *end)
{
	struct profile_frame *frames = thread->stack.items, *top = frames + thread->stack.count - 1;
	struct profile_row *const *by_id = profile->by_id.items;
	size_t known = profile->by_id.count;

	/* A leaf takes two events, and one must be left. */
	for (end = end - event > 2 ? end - 2 : event; event < end; event++) {
		if (event->kind == PTTRACE_ENTER && event->function < known &&
		    by_id[event->function]) {
			struct profile_row *row = by_id[event->function];

			if (add_leaf(top, row, event + 1))
				event++;
			else
				push_frame(frames, top++, row);
		} else if (event->kind == PTTRACE_LEAVE && !(event->notes & PTTRACE_PARTIAL) &&
			   latencies_try_add(&top->row->whole, event->duration)) {
			pop_frame(top--, event->duration);
		} else {
			break;
		}
	}
	thread->stack.count = top + 1 - frames;
	return event;
}

static void add_event(struct profile *profile, struct profile_thread *thread,
		      const struct pttrace_event *event, uint64_t passed)
{
	struct profile_frame *frames = thread->stack.items, *top = frames + thread->stack.count - 1;

	if (event->kind == PTTRACE_ENTER) {
		push_frame(frames, top,
			   thread->row ? thread->row : learn_row(profile, event->function));
		thread->stack.count++;
	} else if (event->kind == PTTRACE_LEAVE && top > frames) {
		if (pttrace_ends_whole_call(event)) {
			view_got(profile->view,
				 latencies_add(&top->row->whole, pttrace_call_duration(event)));
			top->row->resumed_calls += !!(event->notes & PTTRACE_RESUMED);
		} else {
			top->row->partial_calls += !(event->notes & PTTRACE_NOT_A_CALL);
		}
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
	for (; event < end; event++) {
		event = add_fast_path(profile, thread, event, end);
		add_event(profile, thread, event,
			  event->time - (event > batch->events ? event[-1].time : thread->time));
	}
	if (batch->count)
		thread->time = end[-1].time;
}

static void open_worker(void *profile, struct view *view)
{
	profile_open(profile, view);
}

static void add_batch(void *profile, const struct pttrace_batch *batch)
{
	profile_add(profile, batch);
}

/* Another worker will add these frames' durations, so until the merge a self time can wrap. */
static void give_up_frames(struct profile_thread *thread)
{
	for (; thread->stack.count > 1; thread->stack.count--) {
		const struct profile_frame *top = &thread->stack.items[thread->stack.count - 1];

		top->row->self -= top->inner;
	}
}

static void take_over(void *state, const struct pttrace_batch *callers,
		      const struct pttrace_event *previous)
{
	struct profile *profile = state;
	struct profile_thread *thread = switch_to(profile, callers->thread);

	if (!thread || !view_got(profile->view, vec_reserve(&thread->stack, callers->count + 1)))
		return;
	set_open(thread, false);
	give_up_frames(thread);
	profile_add(profile, callers);
	thread->time = previous->time;
}

static void close_worker(void *profile)
{
	profile_close(profile);
}

static void export_rows(void *state)
{
	struct profile *profile = state;
	size_t count = profile->rows.count - profile->exported;

	if (count)
		view_write(profile->view, profile->rows.items + profile->exported,
			   count * sizeof(struct profile_row *));
	profile->exported += count;
}

/* The row for the same function or thread as a worker's @row. */
static struct profile_row *same_row(struct profile *profile, const struct profile_row *row)
{
	const struct profile_thread *thread;

	if (!row->thread)
		return row_of(profile, view_adopt(profile->view, row->symbol));
	thread = switch_to(profile, row->thread);
	return thread ? thread->row : &profile->outside;
}

static void import_rows(void *profile, void *worker, const void *bytes, size_t size)
{
	const struct profile_row *const *rows = bytes;

	(void)worker;
	for (size_t i = 0; i < size / sizeof(struct profile_row *); i++)
		same_row(profile, rows[i]);
}

static void merge_rows(void *whole, void *state)
{
	struct profile *into = whole, *profile = state;

	for (size_t i = 0; i < profile->threads.count; i++)
		give_up_frames(&profile->threads.items[i]);
	for (size_t i = 0; i < profile->rows.count; i++) {
		struct profile_row *row = profile->rows.items[i], *sum = same_row(into, row);

		sum->self += row->self;
		sum->total += row->total;
		sum->partial_calls += row->partial_calls;
		sum->resumed_calls += row->resumed_calls;
		sum->off_cpu += row->off_cpu;
		sum->self_off_cpu += row->self_off_cpu;
		view_got(into->view, latencies_move(&sum->whole, &row->whole));
	}
}

void profile_read(struct profile *profile, struct view *view)
{
	static const struct parallel_view type = {
		.size = sizeof(struct profile),
		.open = open_worker,
		.add = add_batch,
		.take_over = take_over,
		.close = close_worker,
		.export = export_rows,
		.import = import_rows,
		.merge = merge_rows,
	};

	profile_open(profile, view);
	view_read(view, &type, profile);
}
