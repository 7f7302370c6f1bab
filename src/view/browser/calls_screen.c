/* One thread's calls in order of time, each on one line as `tree` prints a leaf. */
#include "src/view/browser/call_rows.h"

#include "src/view/chain.h"
#include "src/view/command.h"
#include "src/view/text.h"
#include "src/view/tree.h"

#define ELAPSED_WIDTH 13
#define CALLERS_MAX 32
#define CALLER_WIDTH 40

/* A walk through the calls that one call made, which can take many slices. */
struct callee_walk {
	uint64_t caller; /* its position plus 1, so that 0 is none */
	struct event_id at;
	uint64_t longest, duration; /* the leave event of the longest so far */
};

struct calls {
	struct screen screen;
	struct call_rows rows;
	struct tree tree;
	uint64_t wanted;      /* the position to open at, or NO_ROW once it has */
	VEC(uint64_t) unread; /* the rows on the screen that lack their source line */
	struct callee_walk walk;
};

static const struct pttrace_thread *thread_of(const struct calls *calls)
{
	return &calls->screen.browser->analysis.threads.items[calls->rows.thread].thread;
}

void open_calls(struct browser *browser, struct event_id id)
{
	struct calls *calls = (struct calls *)screen_open(browser, &calls_screen, NO_SYMBOL);

	if (!calls)
		return;
	calls->rows = (struct call_rows){ &browser->index, id.thread };
	calls->wanted = id.position;
	calls->screen.line = rows_shown() / 4;
	tree_open(&calls->tree, &browser->view, 0);
	calls->tree.off_cpu = true;
}

static enum progress step(struct screen *screen, row_id *row, int direction, bool into_folded)
{
	struct calls *calls = (struct calls *)screen;
	struct call_row *first;
	enum progress progress;

	if (calls->wanted == NO_ROW)
		return call_rows_step(&calls->rows, row, direction, into_folded);
	if ((progress = call_rows_get(&calls->rows, calls->wanted, &first)) == DONE) {
		/* A thread's first event need not have a row. */
		*row = first->first - 1;
		progress = call_rows_step(&calls->rows, row, 1, true);
	}
	if (progress == DONE) {
		calls->wanted = NO_ROW;
		call_rows_reveal(&calls->rows, *row);
		call_rows_fold(&calls->rows, *row, true);
	} else {
		*row = NO_ROW;
	}
	return progress;
}

static char *put_titles(struct screen *screen, char *at)
{
	return stpcpy(at, screen->view->timed ? "       ELAPSED   DURATION    FUNCTION"
					      : "   FUNCTION");
}

/* Keeps the text from view->at to @at, which the tree would print over. */
static char *put_tree_line(struct calls *calls, char *at, const struct call_row *row)
{
	struct pttrace_event events[] = { row->enter, row->leave };
	struct browser *browser = calls->screen.browser;
	struct view *view = &browser->view;
	const char *line;

	view_commit(view, at);
	events[0].depth = events[1].depth = 0;
	browser->options.srcline = row->has_source_line;
	tree_print_line(&calls->tree,
			&(struct pttrace_batch){ thread_of(calls), events,
						 row->first == row->last ? 1 : 2 },
			1);
	line = capture_take(&browser->capture, view);
	return mempcpy(view->at, line, strcspn(line, "\n"));
}

static char *put_row(struct screen *screen, char *at, row_id position)
{
	struct calls *calls = (struct calls *)screen;
	struct view *view = screen->view;
	struct call_row *row, *cursor;
	bool is_call;

	if (call_rows_get(&calls->rows, screen->cursor, &cursor) != DONE ||
	    call_rows_get(&calls->rows, position, &row) != DONE)
		return NULL;
	is_call = row->first != row->last;
	if (view->timed) {
		at = align_right(at, put_seconds(at, view_elapsed(view, row->enter.time)),
				 ELAPSED_WIDTH);
		at = PUT(at, "s ");
		at = is_call && !row->is_unfinished && !(row->leave.notes & PTTRACE_INLINED)
			     ? put_colored_duration(view, at, row->leave.duration)
			     : put_spaces(at, DURATION_WIDTH);
		*at++ = ' ';
	}
	at = put_branch(PUT(at, " "), row->enter.depth, cursor->enter.depth, call_row_can_fold(row),
			call_rows_is_open(&calls->rows, row));
	if (!row->has_source_line)
		view_got(view, vec_push(&calls->unread, position));
	return put_tree_line(calls, at, row);
}

/* Debug information can take a while to read, so rows are first drawn without. */
static bool catch_up(struct screen *screen)
{
	struct calls *calls = (struct calls *)screen;
	bool had_work = calls->unread.count;

	for (size_t i = 0; i < calls->unread.count && !(i && index_is_late(calls->rows.index));
	     i++) {
		struct call_row *row = map_get(&calls->rows.known, calls->unread.items[i]);

		if (row && !row->has_source_line) {
			pttrace_locate(screen->view->trace, row->enter.site, true);
			row->has_source_line = true;
		}
	}
	calls->unread.count = 0;
	call_rows_trim(&calls->rows);
	return had_work;
}

static const char *name_of(struct view *view, const struct call_row *row)
{
	return view_symbol(view, row->enter.function)->function.name;
}

/* The innermost callers that fit. */
static char *put_status(struct screen *screen, char *at)
{
	struct calls *calls = (struct calls *)screen;
	struct view *view = screen->view;
	struct call_row *row, *callers[CALLERS_MAX];
	size_t count = 0, used = strlen(" in ... > ");
	enum progress progress = call_rows_get(&calls->rows, screen->cursor, &row);

	while (progress == DONE && (progress = call_rows_caller(&calls->rows, &row)) == DONE) {
		used += put_short_name(view, at, name_of(view, row), CALLER_WIDTH) - at +
			strlen(" > ");
		if (count == CALLERS_MAX || used > (size_t)terminal_columns())
			break;
		callers[count++] = row;
	}
	if (progress == NOT_YET)
		return NULL;
	if (count)
		at = stpcpy(at, progress == DONE ? "in ... > " : "in ");
	while (count--)
		at = stpcpy(put_short_name(view, at, name_of(view, callers[count]), CALLER_WIDTH),
			    count ? " > " : "");
	return at;
}

static char *put_title(struct screen *screen, char *at)
{
	const struct pttrace_thread *thread = thread_of((struct calls *)screen);

	at = put_signed(PUT(at, "Calls of thread "), thread->tid);
	return *thread->name
		       ? PUT(put_name(screen->view, PUT(at, " ("), thread->name, QUOTE_TEXT), ")")
		       : at;
}

static char *put_tree_command(struct screen *screen, char *at)
{
	struct calls *calls = (struct calls *)screen;
	struct view *view = screen->view;
	struct pttrace_options trace = *view->options->trace;
	struct call_row *row = NULL;
	char tid[16];

	if (screen->cursor != NO_ROW && call_rows_get(&calls->rows, screen->cursor, &row) != DONE)
		return NULL;
	*put_signed(tid, thread_of(calls)->tid) = '\0';
	trace.tids = thread_of(calls)->tid >= 0 ? tid : NULL;
	if (row && view->timed) {
		trace.from = view_elapsed(view, row->enter.time);
		trace.to =
			view_elapsed(view, row->leave.time) + (row->leave.time == row->enter.time);
	}
	return PUT(put_command(view, at, "tree", &trace), " --srcline");
}

static uint32_t symbol_of(struct screen *screen, row_id position)
{
	struct calls *calls = (struct calls *)screen;
	const struct call_row *row = map_get(&calls->rows.known, position);
	const struct pttrace_event *event = row ? &row->enter : NULL;

	if (!row && index_event(calls->rows.index,
				(struct event_id){ position, calls->rows.thread }, &event) != DONE)
		return NO_SYMBOL;
	if (event->kind == PTTRACE_OFF_CPU)
		return NO_SYMBOL;
	return view_symbol(screen->view, event->function)->index;
}

static bool find_call(struct screen *screen, struct event_id *id)
{
	const struct slow_calls *slow =
		analysis_slow_calls(&screen->browser->analysis, symbol_of(screen, screen->cursor));

	if (slow)
		*id = slow->calls->leave;
	return slow;
}

static void reveal(struct screen *screen)
{
	call_rows_reveal(&((struct calls *)screen)->rows, screen->cursor);
}

static enum progress find_longest_callee(struct calls *calls, const struct call_row *row)
{
	struct event_index *index = calls->rows.index;
	struct callee_walk *walk = &calls->walk;
	const struct pttrace_event *event;

	if (walk->caller != row->first + 1)
		*walk = (struct callee_walk){ row->first + 1, { row->first, calls->rows.thread } };
	for (size_t count = 1; call_row_can_fold(row); count++) {
		struct event_id next = walk->at;
		enum progress progress = index_find(index, &next, 1, row->enter.depth + 1);

		if (progress == DONE)
			progress = next.position < row->last ? index_event(index, next, &event)
							     : NOT_FOUND;
		if (progress == NOT_YET || (count % 1024 == 0 && index_is_late(index)))
			return NOT_YET;
		if (progress != DONE)
			break;
		if (event->kind == PTTRACE_LEAVE &&
		    (!walk->longest || event->duration > walk->duration)) {
			walk->longest = next.position;
			walk->duration = event->duration;
		}
		walk->at = next;
	}
	return walk->longest ? DONE : NOT_FOUND;
}

static enum progress find_relative(struct calls *calls, struct call_row **row, int key)
{
	enum progress progress;

	if (key == 'n' || key == 'p')
		return call_rows_sibling(&calls->rows, row, key == 'n' ? 1 : -1);
	if (key == 'C') {
		while ((progress = call_rows_caller(&calls->rows, row)) == DONE)
			calls->screen.cursor = (*row)->first;
		if (progress == NOT_FOUND)
			call_rows_fold_all(&calls->rows, false);
		return progress;
	}
	if (key != 'l')
		return call_rows_caller(&calls->rows, row);
	if ((progress = find_longest_callee(calls, *row)) != DONE)
		return progress;
	call_rows_fold(&calls->rows, (*row)->first, true);
	return call_rows_get(&calls->rows, calls->walk.longest, row);
}

static enum progress take_key(struct screen *screen, int key)
{
	struct calls *calls = (struct calls *)screen;
	struct call_row *row;
	enum progress progress = call_rows_get(&calls->rows, screen->cursor, &row);
	bool is_open = progress == DONE && call_rows_is_open(&calls->rows, row);

	if (progress != DONE)
		return progress;
	if (key == KEY_CONFIRM || key == '+' || key == KEY_ARROW_RIGHT ||
	    (key == KEY_ARROW_LEFT && is_open)) {
		call_rows_fold(&calls->rows, row->first, !is_open || key == KEY_ARROW_RIGHT);
	} else if (key == 'E') {
		call_rows_fold_all(&calls->rows, true);
	} else if (key == 'e' || key == 'c') {
		call_rows_fold_callees(&calls->rows, row, key == 'e');
	} else if (key == 'n' || key == 'p' || key == 'u' || key == 'l' || key == 'C' ||
		   (key == KEY_ARROW_LEFT && row->enter.depth)) {
		if ((progress = find_relative(calls, &row, key)) == DONE) {
			screen->line += row->first > screen->cursor ? 1 : -1;
			screen->cursor = row->first;
		}
	} else {
		return NOT_FOUND;
	}
	return progress == NOT_YET ? NOT_YET : DONE;
}

static void free_calls(struct screen *screen)
{
	struct calls *calls = (struct calls *)screen;

	call_rows_free(&calls->rows);
	tree_close(&calls->tree);
	vec_free(&calls->unread);
}

const struct screen_type calls_screen = {
	.size = sizeof(struct calls),
	.step = step,
	.put_row = put_row,
	.put_command = put_tree_command,
	.put_title = put_title,
	.hints = "Enter fold  l longest callee  u caller  y command  Esc back",
	.put_titles = put_titles,
	.put_status = put_status,
	.symbol = symbol_of,
	.find_call = find_call,
	.take_key = take_key,
	.reveal = reveal,
	.catch_up = catch_up,
	.free = free_calls,
};
