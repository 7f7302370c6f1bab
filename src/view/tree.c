#include "src/view/tree.h"

#include "src/view/crash.h"
#include "src/view/indent.h"
#include "src/view/parallel.h"
#include "src/view/text.h"
#include "src/view/values.h"
#include "support/inline.h"

#include <stdio.h>

#define ID_FIELDS (BIT(FIELD_PID) | BIT(FIELD_TID))
#define TIME_FIELDS (BIT(FIELD_DURATION) | BIT(FIELD_TIME) | BIT(FIELD_ELAPSED) | BIT(FIELD_DELTA))

static const struct column {
	const char *name, *title;
	size_t width;
} columns[FIELD_COUNT + 1] = {
	[FIELD_DURATION] = { "duration", "DURATION", DURATION_WIDTH },
	[FIELD_PID] = { "pid", "PID ", 8 },
	[FIELD_TID] = { "tid", "TID ", 8 },
	[FIELD_TIME] = { "time", "TIME", 17 },
	[FIELD_ELAPSED] = { "elapsed", "ELAPSED", 14 },
	[FIELD_DELTA] = { "delta", "DELTA", DURATION_WIDTH },
	[FIELD_DEPTH] = { "depth", "DEPTH", 6 },
	[FIELD_TASK] = { "task", "TASK", 15 },
	[FIELD_MODULE] = { "module", "MODULE", 20 },
};

static char *compose_call(struct view *view, char *at, const struct pttrace_function *function)
{
	const char *close = strrchr(function->name, ')');

	at = compose_name(view, at, function);
	if (view->options->signatures && close && !strpbrk(close, ":."))
		return at;
	return PUT(at, "()");
}

static char *compose_module(struct view *view, char *at, const struct pttrace_function *function)
{
	return put_name(view, at, function->module, QUOTE_TEXT);
}

static char *compose_definition(struct view *view, char *at,
				const struct pttrace_function *function)
{
	if (!function->file)
		return at;
	return put_place(view, PUT(at, "def "), basename(function->file), function->line,
			 QUOTE_TEXT);
}

static char *compose_site(struct view *view, char *at, const struct pttrace_location *location)
{
	if (!location->file)
		return at;
	return put_place(view, at, basename(location->file), location->line, QUOTE_TEXT);
}

int view_check_tree(const struct view_options *options, struct pttrace_error *error)
{
	char names[sizeof(error->message)];
	struct view view = { .options = options, .error = error, .scratch = names };

	chosen_fields(&view, &columns->name, sizeof(*columns), 0);
	return view.failed ? -1 : 0;
}

void tree_open(struct tree *tree, struct view *view, unsigned defaults)
{
	*tree = (struct tree){
		.view = view,
		.fields = chosen_fields(view, &columns->name, sizeof(*columns), defaults),
		.off_cpu = view->options->off_cpu,
		.calls.compose = compose_call,
		.names.compose = compose_name,
		.modules.compose = compose_module,
		.definitions.compose = compose_definition,
		.sites.compose = compose_site,
	};
	if (!view->timed)
		tree->fields &= ~TIME_FIELDS;
	tree->simple =
		!view->options->color && !(tree->fields & ~(ID_FIELDS | BIT(FIELD_DURATION)));
	tree->keeps_endings = tree->simple && !view->options->srcline;
}

void tree_close(struct tree *tree)
{
	vec_free(&tree->calls.by_id);
	vec_free(&tree->names.by_id);
	vec_free(&tree->modules.by_id);
	vec_free(&tree->definitions.by_id);
	map_free(&tree->sites.by_site);
	vec_free(&tree->threads);
	vec_free(&tree->endings);
}

static struct tree_thread *thread_state(struct tree *tree, const struct pttrace_thread *thread)
{
	struct view *view = tree->view;
	struct tree_thread *state;
	char *at = view->scratch;

	if (!view_reach(view, &tree->threads, thread->index))
		return NULL;
	state = &tree->threads.items[thread->index];
	if (state->thread)
		return state;
	if (tree->fields & BIT(FIELD_PID))
		at += sprintf(at, " [%6d]", thread->pid);
	if (tree->fields & BIT(FIELD_TID))
		at += sprintf(at, " [%6d]", thread->tid);
	if (tree->fields && tree->simple)
		at = PUT(at, " | ");
	state->thread = thread;
	state->columns = label_keep(view, at);
	state->task = label_keep(view, put_name(view, view->scratch, thread->name, QUOTE_TEXT));
	return state;
}

static char *put_field(struct tree *tree, struct tree_thread *state, char *at,
		       enum tree_field field, const struct pttrace_event *event)
{
	switch (field) {
	case FIELD_TIME:
		return put_seconds(at, event->time);
	case FIELD_ELAPSED:
		return PUT(put_seconds(at, view_elapsed(tree->view, event->time)), "s");
	case FIELD_DELTA:
		if (!state->last_time || event->time < state->last_time)
			return at;
		return put_duration(at, event->time - state->last_time);
	case FIELD_DEPTH:
		return put_number(at, event->depth - tree->added_depth);
	case FIELD_TASK:
		return put_label(at, state->task);
	default:
		if (event->kind > PTTRACE_LEAVE)
			return at;
		return put_label(at, labels_get(tree->view, &tree->modules, event->function));
	}
}

static char *put_all_columns(struct tree *tree, struct tree_thread *state, char *at,
			     const struct pttrace_event *event, const uint64_t *duration)
{
	struct view *view = tree->view;

	if (tree->fields & BIT(FIELD_DURATION)) {
		*at++ = ' ';
		if (duration)
			at = put_duration(paint(view, at, duration_color(*duration)), *duration);
		else
			at = put_spaces(at, DURATION_WIDTH);
	}
	at = put_label(paint(view, at, PLAIN DIM), state->columns);
	for (enum tree_field field = FIELD_TIME; field < FIELD_COUNT; field++) {
		if (tree->fields & BIT(field)) {
			*at++ = ' ';
			at = align_right(at, put_field(tree, state, at, field, event),
					 columns[field].width);
		}
	}
	state->last_time = event->time;
	return paint(view, tree->fields ? PUT(at, " | ") : at, PLAIN);
}

/* @duration is NULL on a line that has none. */
HOT char *begin_line(struct tree *tree, struct tree_thread *state,
		     const struct pttrace_event *event, const uint64_t *duration)
{
	uint32_t levels = levels_for(tree->view, &state->margin, event->depth, state->thread->tid);
	char *at = tree->view->at;

	if (!tree->simple)
		return put_indent(put_all_columns(tree, state, at, event, duration), levels);
	if (tree->fields & BIT(FIELD_DURATION)) {
		memset(at, ' ', 16);
		at = duration ? put_duration(at + 1, *duration) : at + 1 + DURATION_WIDTH;
	}
	return put_indent(put_label(at, state->columns), levels);
}

static char *put_comment(struct tree *tree, char *at, unsigned notes, const struct label *place)
{
	struct view *view = tree->view;

	at = PUT(paint(view, at, CYAN), " /* ");
	if (tree->repeats)
		at = stpcpy(put_number(at, tree->repeats),
			    notes || place->size ? " calls, " : " calls");
	at = put_notes(at, notes, ", ");
	if (notes && place->size)
		at = PUT(at, ", ");
	return paint(view, PUT(put_label(at, place), " */"), PLAIN);
}

/* A line shows the events from @first to @last: an enter, a leave, or both. Most end in one of a
 * few ways for each function. */
HOT bool has_usual_ending(const struct pttrace_event *first, const struct pttrace_event *last)
{
	return !((first->notes | last->notes) & ~PTTRACE_TAIL_CALL);
}

HOT size_t ending_index(const struct pttrace_event *first, const struct pttrace_event *last)
{
	return ((size_t)last->function * 3 + first->kind + last->kind) * 2 + last->notes;
}

/* The line's ending is from @ending up to @at. */
static void end_line(struct tree *tree, const char *ending, char *at,
		     const struct pttrace_event *first, const struct pttrace_event *last)
{
	struct view *view = tree->view;
	size_t index = ending_index(first, last);

	*at++ = '\n';
	if (tree->keeps_endings && !tree->repeats && has_usual_ending(first, last) &&
	    view_reach(view, &tree->endings, index) && !tree->endings.items[index])
		tree->endings.items[index] =
			label_keep(view, mempcpy(view->scratch, ending, at - ending));
	view_commit(view, at);
}

/* Ends the first line of a frame. */
HOT char *put_call_comment(struct tree *tree, char *at, const struct pttrace_event *enter,
			   unsigned notes)
{
	struct view *view = tree->view;
	const struct label *place = labels_get(view, &tree->definitions, enter->function);

	if (view->options->srcline && enter->site) {
		const struct label *site = site_labels_get(view, &tree->sites, enter->site);

		place = site->size ? site : place;
	}
	return notes || place->size || tree->repeats ? put_comment(tree, at, notes, place) : at;
}

/* The trace shows the calls that inlined code made, but not how long that code ran. */
HOT const uint64_t *duration_of(const struct pttrace_event *leave)
{
	return leave->notes & PTTRACE_INLINED ? NULL : &leave->duration;
}

/* The arguments take the place of a parameter list, if the name ends in an empty one. */
NEVER_INLINE char *put_arguments(struct view *view, char *at, const struct pttrace_event *enter)
{
	if (memcmp(at - 2, "()", 2) == 0)
		at -= 2;
	return PUT(put_values(view, PUT(at, "("), "", enter, QUOTE_TEXT), ")");
}

HOT void print_enter(struct tree *tree, struct tree_thread *state,
		     const struct pttrace_event *enter)
{
	const struct label *call = labels_get(tree->view, &tree->calls, enter->function);
	char *ending = begin_line(tree, state, enter, NULL), *at = put_label(ending, call);

	if (has_values(enter) && !tree->repeats)
		at = put_arguments(tree->view, at, enter);
	at = put_call_comment(tree, PUT(at, " {"), enter, own_notes(enter));
	end_line(tree, ending, at, enter, enter);
}

HOT void print_leaf(struct tree *tree, struct tree_thread *state, const struct pttrace_event *enter,
		    const struct pttrace_event *leave)
{
	const struct label *call = labels_get(tree->view, &tree->calls, enter->function);
	char *ending = begin_line(tree, state, enter, duration_of(leave));
	char *at = put_label(ending, call);

	/* A line for several calls has no values. */
	if (has_values(enter) && !tree->repeats)
		at = put_arguments(tree->view, at, enter);
	if (has_values(leave) && !tree->repeats)
		at = put_values(tree->view, at, " = ", leave, QUOTE_TEXT);
	at = put_call_comment(tree, PUT(at, ";"), enter, leave->notes & SHOWN_NOTES);
	end_line(tree, ending, at, enter, leave);
}

HOT void print_leave(struct tree *tree, struct tree_thread *state,
		     const struct pttrace_event *leave)
{
	struct view *view = tree->view;
	const struct label *name = labels_get(view, &tree->names, leave->function);
	unsigned notes = own_notes(leave);
	char *ending = begin_line(tree, state, leave, duration_of(leave)), *at = PUT(ending, "}");

	if (has_values(leave))
		at = PUT(put_values(view, at, " = ", leave, QUOTE_TEXT), ";");
	at = put_label(PUT(paint(view, at, notes ? CYAN : DIM), " /* "), name);
	if (notes)
		at = put_notes(PUT(at, ": "), notes, ", ");
	end_line(tree, ending, paint(view, PUT(at, " */"), PLAIN), leave, leave);
}

static char *put_marker(struct view *view, char *at, const struct pttrace_event *event,
			const struct label *name)
{
	if (!view_is_span_end(event) || !view_is_section(view_symbol(view, event->function)))
		at = PUT(stpcpy(at, event->marker ? marker_kind_name(event->marker) : "marker"),
			 ": ");
	if (event->marker == PTTRACE_MARKER_CRASH)
		return put_crash(view, at, view_symbol(view, event->function)->function.name,
				 event->site);
	at = put_label(at, name);
	if (event->marker == PTTRACE_MARKER_COUNTER)
		return put_signed(PUT(at, " = "), event->value);
	if (marker_has_value(event->marker))
		return put_signed(PUT(at, " #"), event->value);
	if (event->marker == PTTRACE_MARKER_END && view->timed)
		return put_rounded(PUT(at, ", "), event->duration);
	return at;
}

static void print_remark(struct tree *tree, struct tree_thread *state,
			 const struct pttrace_event *event)
{
	struct view *view = tree->view;
	char *at = begin_line(tree, state, event, NULL);

	at = PUT(paint(view, at, event->kind == PTTRACE_GAP || view_is_crash(event) ? RED : YELLOW),
		 "/* ");
	if (event->kind == PTTRACE_OFF_CPU) {
		at = put_rounded(PUT(stpcpy(at, view->off_cpu_name), ": "), event->duration);
		at = stpcpy(at, event->notes & PTTRACE_PREEMPTED ? ", preempted" : "");
	} else if (event->kind == PTTRACE_MARKER) {
		at = put_marker(view, at, event, labels_get(view, &tree->names, event->function));
	} else {
		at = put_label(PUT(at, "gap: "), labels_get(view, &tree->names, event->function));
		if (event->duration)
			at = put_rounded(PUT(at, ", "), event->duration);
	}
	if (tree->repeats)
		at = PUT(put_number(PUT(at, " ("), tree->repeats), " times)");
	view_commit(view, PUT(paint(view, PUT(at, " */"), PLAIN), "\n"));
}

/* Prints lines whose endings are known, and returns the next event; it leaves at least one. Whether
 * a call or a return comes next cannot be predicted, so no branch depends on that. */
NEVER_INLINE const struct pttrace_event *print_fast_path(const struct tree *tree,
							 const struct tree_thread *state,
							 const struct pttrace_event *event,
							 const struct pttrace_event *end)
{
	const struct label *const *endings = tree->endings.items;
	const size_t known = tree->endings.count;
	const size_t width = tree->fields & BIT(FIELD_DURATION) ? 1 + DURATION_WIDTH : 0;
	const struct label ids = *state->columns;
	const uint32_t margin = state->margin;
	char *at = tree->view->at, *limit = tree->view->limit;

	while (end - event > 2 && at < limit) {
		const struct pttrace_event *last = event + (~event->kind & event[1].kind & 1);
		size_t index = ending_index(event, last);
		uint32_t levels = event->depth - margin;
		uint64_t duration = last->duration & -(uint64_t)last->kind;

		if (unlikely((event->kind | event[1].kind) > PTTRACE_LEAVE ||
			     !has_usual_ending(event, last) || index >= known || !endings[index] ||
			     levels > LEVELS_MAX || duration >= SHORT_DURATION_END))
			break;
		*at = ' ';
		put_short_duration(at + 1, duration);
		/* An enter has no duration; after a leave, these are overwritten. */
		memset(at + (last->kind << 4), ' ', 16);
		memcpy(at + width, ids.text, LABEL_STRIDE);
		at = put_indent(at + width + ids.size, levels);
		at = put_label(at, endings[index]);
		event = last + 1;
	}
	view_commit(tree->view, at);
	return event;
}

void tree_print(struct tree *tree, const struct pttrace_batch *batch)
{
	struct tree_thread *state = thread_state(tree, batch->thread);
	const struct pttrace_event *end = batch->events + batch->count, *enter;

	if (!state)
		return;
	enter = state->holding ? &state->held : NULL;
	for (const struct pttrace_event *event = batch->events; event < end; event++) {
		if (!enter && tree->keeps_endings && !tree->repeats)
			event = print_fast_path(tree, state, event, end);
		if (event->kind == PTTRACE_LEAVE) {
			if (enter)
				print_leaf(tree, state, enter, event);
			else
				print_leave(tree, state, event);
			enter = NULL;
		} else if (event->kind != PTTRACE_OFF_CPU || tree->off_cpu) {
			if (enter)
				print_enter(tree, state, enter);
			enter = event->kind == PTTRACE_ENTER ? event : NULL;
			if (!enter)
				print_remark(tree, state, event);
		}
	}
	state->holding = enter;
	if (enter)
		state->held = *enter;
}

static void print_held(struct tree *tree, struct tree_thread *state)
{
	if (state->holding)
		print_enter(tree, state, &state->held);
	state->holding = false;
}

void tree_print_line(struct tree *tree, const struct pttrace_batch *batch, uint64_t count)
{
	struct tree_thread *state = thread_state(tree, batch->thread);

	if (!state)
		return;
	tree->repeats = count > 1 ? count : 0;
	tree_print(tree, batch);
	print_held(tree, state);
	tree->repeats = 0;
}

char *tree_begin_line(struct tree *tree, const struct pttrace_thread *thread,
		      const struct pttrace_event *event, bool with_duration)
{
	struct tree_thread *state = thread_state(tree, thread);

	if (!state)
		return tree->view->at;
	print_held(tree, state);
	return begin_line(tree, state, event, with_duration ? &event->duration : NULL);
}

void tree_print_header(struct tree *tree)
{
	struct view *view = tree->view;
	char *start, *at;

	view_print_engine(view);
	start = at = paint(view, view->at, BOLD);
	for (enum tree_field field = 0; field < FIELD_COUNT; field++)
		if (tree->fields & BIT(field))
			at = align_right(at, stpcpy(at, columns[field].title),
					 columns[field].width + 1);
	at = stpcpy(at, tree->fields ? "   FUNCTION" : "  FUNCTION");
	*start = '#';
	view_commit(view, PUT(paint(view, at, PLAIN), "\n"));
}

static void open_worker(void *tree, struct view *view)
{
	tree_open(tree, view, TREE_FIELDS);
}

static void add_batch(void *tree, const struct pttrace_batch *batch)
{
	tree_print(tree, batch);
}

static void take_over(void *tree, const struct pttrace_batch *callers,
		      const struct pttrace_event *previous)
{
	struct tree_thread *state = thread_state(tree, callers->thread);

	if (!state)
		return;
	state->holding = previous->kind == PTTRACE_ENTER;
	state->held = *previous;
	state->margin = 0;
}

static void close_worker(void *tree)
{
	tree_close(tree);
}

void view_tree(struct view *view)
{
	static const struct parallel_view type = {
		.size = sizeof(struct tree),
		/* Further down, the margin depends on the lines before. */
		.handover_depth = LEVELS_MAX / 2,
		.open = open_worker,
		.add = add_batch,
		.take_over = take_over,
		.close = close_worker,
	};
	struct pttrace_batch batch;
	struct tree tree;

	tree_open(&tree, view, TREE_FIELDS);
	tree_print_header(&tree);
	/* A worker would not know the time of the line before. */
	if (tree.fields & BIT(FIELD_DELTA))
		while (view_next(view, &batch))
			tree_print(&tree, &batch);
	else
		view_read(view, &type, &tree);
	tree_close(&tree);
}
