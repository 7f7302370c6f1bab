/* The screens that are lines of text: a function's details, the threads, the summary, the help. */
#include "src/view/browser/screen.h"

#include "src/view/chain.h"
#include "src/view/command.h"
#include "src/view/histogram.h"
#include "src/view/summary/summary.h"
#include "src/view/text.h"

#include <inttypes.h>
#include <stdio.h>

#define BINS_SHOWN 10
#define BAR_WIDTH 40
#define SUMMARY_ROWS_MIN 30

struct line {
	char *text;
	bool has_event;
	struct event_id event;
};

struct text_screen {
	struct screen screen;
	VEC(struct line) lines;
};

static const struct line *line_at(const struct screen *screen, row_id row)
{
	return &((const struct text_screen *)screen)->lines.items[row];
}

static void clear_lines(struct screen *screen)
{
	struct text_screen *text = (struct text_screen *)screen;

	for (size_t i = 0; i < text->lines.count; i++)
		free(text->lines.items[i].text);
	vec_free(&text->lines);
}

/* Adds the text from view->at to @end. @event may be NULL. */
static void add_line(struct screen *screen, const char *end, const struct event_id *event)
{
	struct text_screen *text = (struct text_screen *)screen;
	struct line line = { strndup(screen->view->at, end - screen->view->at), event };

	if (event)
		line.event = *event;
	if (!view_got(screen->view, line.text && vec_push(&text->lines, line)))
		free(line.text);
}

static void add_lines(struct screen *screen, const char *text)
{
	while (*text) {
		size_t size = strcspn(text, "\n");

		add_line(screen, mempcpy(PUT(screen->view->at, " "), text, size), NULL);
		text += size + (text[size] != '\0');
	}
}

static enum progress step(struct screen *screen, row_id *row, int direction, bool into_folded)
{
	(void)into_folded;
	return step_in_list(row, direction, ((struct text_screen *)screen)->lines.count);
}

static void keep_cursor_inside(struct screen *screen)
{
	if (screen->cursor >= ((struct text_screen *)screen)->lines.count)
		screen->cursor = NO_ROW;
}

static char *put_row(struct screen *screen, char *at, row_id row)
{
	return stpcpy(at, line_at(screen, row)->text);
}

static bool find_call(struct screen *screen, struct event_id *id)
{
	*id = line_at(screen, screen->cursor)->event;
	return line_at(screen, screen->cursor)->has_event;
}

#define SHARED_MEMBERS                                                                             \
	.size = sizeof(struct text_screen), .step = step, .put_row = put_row, .free = clear_lines

static const char *subject_name(const struct screen *screen)
{
	return screen->view->symbols.items[screen->subject]->function.name;
}

static void add_histogram(struct screen *screen, const struct profile_row *row)
{
	struct view *view = screen->view;
	struct histogram histogram;

	add_line(screen,
		 put_distribution(PUT(view->at, " "), &row->whole, profile_partial_calls(row)),
		 NULL);
	histogram_fill(&histogram, &row->whole, BINS_SHOWN);
	for (size_t i = 0; i < histogram.count; i++) {
		const struct bin *bin = &histogram.bins[i];
		char *at = PUT(align_right(view->at, put_rounded(view->at, bin->from), 10), " to");
		size_t bar = bar_length(&histogram, bin, BAR_WIDTH);

		at = align_right(at, put_rounded(at, bin->to), 8);
		at = PUT(align_right(at, put_number(at, bin->calls), 11), "  " CYAN);
		add_line(screen, (char *)memset(at, '#', bar) + bar, NULL);
	}
	add_line(screen, view->at, NULL);
}

static void add_slow_call(struct screen *screen, const struct slow_call *call)
{
	const struct analysis *analysis = &screen->browser->analysis;
	uint32_t caller = call->caller;
	struct view *view = screen->view;
	size_t columns = terminal_columns(), used;
	char *at = view->at;

	if (view->timed) {
		at = put_colored_duration(view, PUT(at, " "), call->duration);
		at = PUT(align_right(at, put_seconds(at, view_elapsed(view, call->start)), 14),
			 "s");
	}
	at += sprintf(at, " %7d  ", analysis->threads.items[call->leave.thread].thread.tid);
	used = line_width(view->at, at);
	if (caller)
		at = put_chain(&analysis->paths, at, 0, caller,
			       columns > used ? columns - used : 1);
	add_line(screen, at, &call->leave);
}

static void refresh_function(struct screen *screen)
{
	const struct analysis *analysis = &screen->browser->analysis;
	const struct slow_calls *slow = analysis_slow_calls(analysis, screen->subject);
	const struct profile_row *row = analysis_row(analysis, screen->subject);
	struct text_screen *text = (struct text_screen *)screen;
	/* The histogram can grow as the trace is read, so the cursor is counted from the end. */
	size_t from_end = screen->cursor == NO_ROW ? 0 : text->lines.count - screen->cursor;
	struct view *view = screen->view;

	clear_lines(screen);
	if (row && view->timed)
		add_histogram(screen, row);
	add_line(screen,
		 stpcpy(PUT(view->at, BOLD), view->timed
						     ? "    SLOWEST        ELAPSED     TID  CALLERS"
						     : "     TID  CALLERS OF THE FIRST CALLS"),
		 NULL);
	for (size_t i = 0; slow && i < slow->count; i++)
		add_slow_call(screen, &slow->calls[i]);
	if (!from_end && slow) {
		from_end = slow->count;
		screen->line = rows_shown() > (int)from_end ? rows_shown() - (int)from_end : 0;
	}
	screen->cursor = text->lines.count - from_end;
	keep_cursor_inside(screen);
}

static char *put_function_title(struct screen *screen, char *at)
{
	return put_short_name(screen->view, PUT(at, "Details of "), subject_name(screen),
			      terminal_columns() / 2);
}

static char *put_function_command(struct screen *screen, char *at)
{
	struct view *view = screen->view;

	if (screen->cursor != NO_ROW && line_at(screen, screen->cursor)->has_event)
		return put_slowest_command(view, at, subject_name(screen));
	at = PUT(put_command(view, at, "report", view->options->trace), " --histogram");
	return put_shell_word(view, at, subject_name(screen));
}

static uint32_t subject_of(struct screen *screen, row_id row)
{
	(void)row;
	return screen->subject;
}

static enum progress take_function_key(struct screen *screen, int key)
{
	struct event_id id;

	if ((key != KEY_CONFIRM && key != KEY_ARROW_RIGHT) || !find_call(screen, &id))
		return NOT_FOUND;
	open_calls(screen->browser, id);
	return DONE;
}

const struct screen_type function_screen = {
	SHARED_MEMBERS,
	.put_command = put_function_command,
	.put_title = put_function_title,
	.hints = "Enter open the call  g callers  y command  Esc back",
	.symbol = subject_of,
	.find_call = find_call,
	.take_key = take_function_key,
	.refresh = refresh_function,
};

static void refresh_threads(struct screen *screen)
{
	const struct analysis *analysis = &screen->browser->analysis;
	struct view *view = screen->view;

	clear_lines(screen);
	add_line(screen, PUT(view->at, " All threads"), NULL);
	for (uint32_t i = 0; i < analysis->threads.count; i++) {
		const struct analysis_thread *thread = &analysis->threads.items[i];
		char *at = view->at;

		if (!thread->events)
			continue;
		at += sprintf(at, " %7d %7d %11" PRIu64, thread->thread.pid, thread->thread.tid,
			      thread->calls);
		if (view->timed) {
			at = put_colored_duration(view, PUT(at, " "), analysis_cpu_time(thread));
			at = put_colored_duration(view, PUT(at, " "), thread->off_cpu);
		}
		add_line(screen, put_name(view, PUT(at, "  "), thread->thread.name, QUOTE_TEXT),
			 &(struct event_id){ 0, i });
	}
	keep_cursor_inside(screen);
}

static char *put_thread_titles(struct screen *screen, char *at)
{
	at = PUT(at, "     PID     TID       CALLS");
	if (screen->view->timed)
		at = stpcpy(at, pttrace_info(screen->view->trace)->off_cpu_is_syscalls
					? "       USER   SYSCALLS"
					: "     ON CPU    OFF CPU");
	return PUT(at, "  THREAD");
}

static char *put_threads_title(struct screen *screen, char *at)
{
	(void)screen;
	return PUT(at, "Threads");
}

static char *put_threads_command(struct screen *screen, char *at)
{
	return put_command(screen->view, at, "report --by thread", screen->view->options->trace);
}

static enum progress take_thread_key(struct screen *screen, int key)
{
	const struct analysis *analysis = &screen->browser->analysis;
	struct event_id id;
	char tid[16] = "";

	if (key != KEY_CONFIRM)
		return NOT_FOUND;
	if (find_call(screen, &id))
		snprintf(tid, sizeof(tid), "%d", analysis->threads.items[id.thread].thread.tid);
	choose_thread(screen->browser, *tid ? tid : NULL);
	return DONE;
}

const struct screen_type threads_screen = {
	SHARED_MEMBERS,
	.put_command = put_threads_command,
	.put_title = put_threads_title,
	.hints = "Enter keep this thread alone  T its calls in order  Esc back",
	.put_titles = put_thread_titles,
	.find_call = find_call,
	.take_key = take_thread_key,
	.refresh = refresh_threads,
};

static void refresh_summary(struct screen *screen)
{
	const struct analysis *analysis = &screen->browser->analysis;

	clear_lines(screen);
	screen->is_waiting = screen->browser->is_reading;
	if (!screen->is_waiting) {
		summary_print(analysis,
			      rows_shown() > SUMMARY_ROWS_MIN ? rows_shown() : SUMMARY_ROWS_MIN,
			      terminal_columns() - 1, false);
		add_lines(screen, capture_take(&screen->browser->capture, screen->view));
	}
	keep_cursor_inside(screen);
}

static char *put_summary_title(struct screen *screen, char *at)
{
	(void)screen;
	return PUT(at, "Summary");
}

static char *put_summary_command(struct screen *screen, char *at)
{
	return put_command(screen->view, at, "summary", screen->view->options->trace);
}

static bool find_crash(struct screen *screen, struct event_id *id)
{
	const struct analysis *analysis = &screen->browser->analysis;

	if (analysis->crashes.count)
		*id = analysis->crashes.items->id;
	return analysis->crashes.count;
}

const struct screen_type summary_screen = {
	SHARED_MEMBERS,
	.put_command = put_summary_command,
	.put_title = put_summary_title,
	.hints = "G graph  R report  t threads  Esc back",
	.find_call = find_crash,
	.refresh = refresh_summary,
};

static void refresh_help(struct screen *screen)
{
	clear_lines(screen);
	add_lines(screen, BOLD
		  "Screens" PLAIN "\n"
		  "  G  graph: calls merged by path       g  callers of this function\n"
		  "  R  report: the profile               r  this function in the report\n"
		  "  I  summary                           d  its histogram and slowest calls\n"
		  "  t  threads                           T  its longest call, in order of time\n"
		  "  Esc  back                            q  quit\n" BOLD "Moving" PLAIN "\n"
		  "  Up Down k j PgUp PgDn Home End       [ ]  sideways\n"
		  "  n p  next, previous sibling          u  caller        l  longest callee\n"
		  "  /  search                            N >  next        P <  previous\n" BOLD
		  "Folding and sorting" PLAIN "\n"
		  "  Enter +  fold or unfold              Left Right  fold, unfold\n"
		  "  c e  fold, unfold the callees        C E  everything\n"
		  "  s  next sort key\n" BOLD "Filters, which read the recording again" PLAIN "\n"
		  "  f  edit them, as on the command line; Ctrl-U clears the line\n"
		  "  F  keep only this function           H  hide it       X  drop its calls\n" BOLD
		  "Commands" PLAIN "\n"
		  "  y  show the command for this screen, and print it on leaving\n");
}

static char *put_help_title(struct screen *screen, char *at)
{
	(void)screen;
	return PUT(at, "Keys");
}

static char *put_help_command(struct screen *screen, char *at)
{
	return put_command(screen->view, at, "tui", screen->view->options->trace);
}

const struct screen_type help_screen = {
	SHARED_MEMBERS,      .put_command = put_help_command, .put_title = put_help_title,
	.hints = "Esc back", .refresh = refresh_help,
};
