/* Lays a screen out: a title bar, column titles, the rows, a status line, and a bar for hints,
 * messages and prompts. */
#include "src/view/browser/screen.h"

#include "src/view/command.h"
#include "src/view/text.h"

#define TOP_LINES 2
#define BOTTOM_LINES 2
#define COLUMNS_PER_LEVEL 8 /* of the terminal, for each level that the cursor is indented by */

int rows_shown(void)
{
	int rows = terminal_rows() - TOP_LINES - BOTTOM_LINES;

	return rows > 1 ? rows : 1;
}

enum progress step_in_list(row_id *row, int direction, size_t count)
{
	row_id next = *row == NO_ROW && direction < 0 ? count - 1 : *row + direction;

	if (next >= count)
		return NOT_FOUND;
	*row = next;
	return DONE;
}

char *put_branch(char *at, uint32_t depth, uint32_t cursor_depth, bool can_fold, bool is_open)
{
	uint32_t step = terminal_columns() / COLUMNS_PER_LEVEL / 2 + 1;
	uint32_t margin = cursor_depth < 3 * step ? 0 : (cursor_depth / step - 1) * step;
	uint32_t levels = depth > margin ? depth - margin : 0;

	at = put_spaces(at, 2 * (size_t)(levels < 4 * step ? levels : 4 * step));
	if (depth < margin || levels > 4 * step)
		at = PUT(put_number(PUT(at, "["), depth), "] ");
	return stpcpy(at, !can_fold ? "  " : is_open ? "- " : "+ ");
}

static void show_line(struct view *view, int row, char *end, size_t skip, enum line_style style)
{
	*end = '\0';
	if (row >= 0 && row < terminal_rows())
		terminal_line(row, view->at, skip, style);
}

static void draw_title(struct browser *browser, struct screen *screen)
{
	struct view *view = &browser->view;
	char *at = screen->type->put_title(screen, PUT(view->at, " "));

	if (browser->is_reading)
		at = PUT(put_number(PUT(at, " | " BOLD "reading: "),
				    browser->percent < 99 ? browser->percent : 99),
			 "%" PLAIN);
	at = PUT(at, " |");
	if (browser->options.input)
		at = put_name(view, PUT(at, " "), browser->options.input, QUOTE_TEXT);
	at = PUT(put_filters(view, at, &browser->trace_options), " engine: ");
	show_line(view, 0, put_name(view, at, describe_engine(view->trace).text, QUOTE_TEXT), 0,
		  LINE_BAR);
}

static void show_row(struct screen *screen, row_id row, int line, char *end, enum line_style style)
{
	if (view_reach(screen->view, &screen->drawn, line))
		screen->drawn.items[line] = row;
	show_line(screen->view, TOP_LINES + line, end, screen->skip, style);
}

/* Draws rows from the cursor's on, in one direction. Returns how many it drew, or -1 if it came
 * to one that is not decoded. With @only_counts it draws nothing. */
static int draw_rows(struct screen *screen, int direction, int most, bool only_counts)
{
	struct view *view = screen->view;
	row_id row = screen->cursor;

	for (int count = 0; count < most; count++) {
		enum progress progress = screen->type->step(screen, &row, direction, false);
		char *end = view->at;

		if (progress == NOT_FOUND)
			return count;
		if (progress == DONE && !only_counts)
			end = screen->type->put_row(screen, view->at, row);
		if (progress == NOT_YET || !end)
			return -1;
		if (!only_counts)
			show_row(screen, row, screen->line + direction * (count + 1), end,
				 LINE_NORMAL);
	}
	return most;
}

/* Leaves no lines blank that rows could fill. */
static void settle_cursor(struct screen *screen)
{
	int last = rows_shown() - 1, count;

	screen->line = screen->line < 0 ? 0 : screen->line > last ? last : screen->line;
	count = draw_rows(screen, 1, last - screen->line, true);
	if (count >= 0)
		screen->line = last - count;
	count = draw_rows(screen, -1, screen->line, true);
	if (count >= 0)
		screen->line = count;
}

static bool draw_body(struct screen *screen)
{
	struct view *view = screen->view;
	enum progress progress = DONE;
	bool is_whole;
	char *end;

	if (screen->cursor == NO_ROW)
		progress = screen->type->step(screen, &screen->cursor, 1, false);
	if (progress != DONE) {
		const char *text =
			screen->browser->is_reading ? "" : " There are no calls to show.";

		if (screen->is_waiting)
			text = " This opens when the recording has been read.";
		show_line(view, TOP_LINES, stpcpy(view->at, progress == NOT_YET ? "" : text), 0,
			  LINE_NORMAL);
		return progress == NOT_FOUND;
	}
	/* The cursor's row is decoded first, but its line is known only afterwards. */
	if (!screen->type->put_row(screen, view->at, screen->cursor))
		return false;
	settle_cursor(screen);
	screen->drawn.count = 0;
	end = screen->type->put_row(screen, view->at, screen->cursor);
	show_row(screen, screen->cursor, screen->line, end ? end : view->at, LINE_SELECTED);
	is_whole = draw_rows(screen, 1, rows_shown() - 1 - screen->line, false) >= 0;
	return draw_rows(screen, -1, screen->line, false) >= 0 && is_whole && end;
}

static void draw_bottom_bar(struct browser *browser, const struct screen *screen, bool is_whole)
{
	struct view *view = &browser->view;
	const struct prompt *prompt = &browser->prompt;
	size_t skip = 0, columns = terminal_columns();
	char *at = PUT(view->at, " ");

	if (prompt->label) {
		at = PUT(put_name(view, stpcpy(at, prompt->label), prompt->text, QUOTE_TEXT), "_");
		skip = (size_t)(at - view->at) > columns ? at - view->at - columns : 0;
	} else if (browser->search.direction) {
		at = PUT(at, "Searching... Esc stops");
	} else if (*browser->message) {
		at = stpcpy(at, browser->message);
	} else if (!is_whole || browser->key != KEY_NONE || browser->moves) {
		at = PUT(at, "Decoding...");
	} else {
		at = PUT(stpcpy(at, screen->type->hints), "  ? help  q quit");
	}
	show_line(view, terminal_rows() - 1, at, skip, LINE_BAR);
}

bool draw(struct browser *browser)
{
	struct screen *screen = screen_current(browser);
	const struct screen_type *type = screen->type;
	struct view *view = &browser->view;
	char *status = view->at;
	bool is_whole;

	if (view->failed)
		return false;
	for (int row = 0; row < terminal_rows(); row++)
		terminal_line(row, "", 0, LINE_NORMAL);
	draw_title(browser, screen);
	if (type->put_titles)
		show_line(view, 1, type->put_titles(screen, PUT(view->at, BOLD)), screen->skip,
			  LINE_NORMAL);
	is_whole = draw_body(screen);
	if (type->put_status && screen->cursor != NO_ROW)
		status = type->put_status(screen, PUT(view->at, " "));
	if (status && terminal_rows() > TOP_LINES + BOTTOM_LINES)
		show_line(view, terminal_rows() - 2, status, 0, LINE_NORMAL);
	draw_bottom_bar(browser, screen, is_whole);
	terminal_show();
	return is_whole && status;
}
