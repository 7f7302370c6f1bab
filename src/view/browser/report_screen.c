/* The profile, with as many of the report's columns as the terminal has room for. */
#include "src/view/browser/screen.h"

#include "src/view/command.h"
#include "src/view/report.h"
#include "src/view/text.h"

#define NUMBER_WIDTH 9
#define COUNT_WIDTH 11
#define NAME_ROOM 30

struct report {
	struct screen screen;
	struct table table;
	int columns[COLUMNS_MAX];
	size_t column_count;
	const char *sort; /* a column's name */
	bool is_touched;  /* from then on the cursor stays with its function, not at the top */
};

static const struct profile_row *profile_row(const struct screen *screen, row_id row)
{
	size_t order = ((const struct report *)screen)->table.rows.items[row].order;

	return screen->browser->analysis.profile.rows.items[order];
}

static uint32_t symbol_of(struct screen *screen, row_id row)
{
	return profile_row(screen, row)->symbol->index;
}

static bool is_wanted(const struct table *table, int column, size_t room)
{
	static const char *const by_worth[] = { "calls", "total",   "self", "max", "p50",
						"p99",   "off-cpu", "mean", "min" };

	if (table->columns[column].type == CELL_TIME && !table->view->timed)
		return false;
	for (size_t i = 0; i < COUNT_OF(by_worth) && (i < room || !i); i++)
		if (!strcmp(by_worth[i], table->columns[column].name))
			return true;
	return false;
}

static void choose_columns(struct report *report)
{
	const struct table *table = &report->table;
	int room = (terminal_columns() - NAME_ROOM) / NUMBER_WIDTH;

	report->column_count = 0;
	for (size_t i = 0; i < table->shown_count; i++)
		if (is_wanted(table, table->shown[i], room > 0 ? room : 0))
			report->columns[report->column_count++] = table->shown[i];
}

/* Leaves the cursor on @symbol, or else at the top. */
static void sort(struct report *report, uint32_t symbol)
{
	struct screen *screen = &report->screen;
	struct table *table = &report->table;

	for (int i = 0; table->columns[i].name; i++)
		if (!strcmp(table->columns[i].name, report->sort))
			table->sort_keys[0] = i;
	table_sort(table);
	screen->cursor = NO_ROW;
	for (size_t i = 0; symbol != NO_SYMBOL && i < table->rows.count; i++)
		if (symbol_of(screen, i) == symbol)
			screen->cursor = i;
}

static void refresh(struct screen *screen)
{
	struct report *report = (struct report *)screen;
	uint32_t symbol = report->is_touched ? symbol_of(screen, screen->cursor) : screen->subject;

	if (!report->sort) {
		report->sort = screen->view->timed ? "self" : "calls";
		screen->line = rows_shown() / 2;
	}
	table_close(&report->table);
	report_open(&report->table, screen->view);
	report_fill(&report->table, &screen->browser->analysis.profile);
	choose_columns(report);
	sort(report, symbol);
}

static enum progress step(struct screen *screen, row_id *row, int direction, bool into_folded)
{
	(void)into_folded;
	return step_in_list(row, direction, ((struct report *)screen)->table.rows.count);
}

static size_t width_of(const struct table_column *column)
{
	return column->type == CELL_COUNT ? COUNT_WIDTH : NUMBER_WIDTH;
}

static char *put_titles(struct screen *screen, char *at)
{
	const struct report *report = (struct report *)screen;

	for (size_t i = 0; i < report->column_count; i++) {
		const struct table_column *column = &report->table.columns[report->columns[i]];
		const char *mark = strcmp(column->name, report->sort) ? "" : "*";

		at = align_right(at, stpcpy(stpcpy(at, mark), column->title), width_of(column));
	}
	return stpcpy(at, strcmp(report->sort, "name") ? "  FUNCTION" : "  *FUNCTION");
}

static char *put_row(struct screen *screen, char *at, row_id row)
{
	const struct report *report = (struct report *)screen;
	const struct pttrace_function *function = &profile_row(screen, row)->symbol->function;
	struct view *view = screen->view;

	for (size_t i = 0; i < report->column_count; i++) {
		const struct table_column *column = &report->table.columns[report->columns[i]];
		union cell cell = report->table.rows.items[row].cells[report->columns[i]];

		at = paint(view, at, cell_color(column->type, cell));
		at = align_right(at, put_cell(view, at, column->type, cell), width_of(column));
	}
	at = put_name(view, PUT(at, PLAIN "  "), function->name, QUOTE_TEXT);
	return put_name(view, PUT(at, DIM "  "), function->module, QUOTE_TEXT);
}

static char *put_status(struct screen *screen, char *at)
{
	const struct pttrace_function *function =
		&profile_row(screen, screen->cursor)->symbol->function;
	struct view *view = screen->view;

	at = PUT(put_number(at, screen->cursor + 1), " of ");
	at = PUT(put_number(at, ((struct report *)screen)->table.rows.count), ": ");
	at = put_name(view, at, function->name, QUOTE_TEXT);
	if (function->file)
		at = put_number(PUT(put_name(view, PUT(at, ", "), function->file, QUOTE_TEXT), ":"),
				function->line);
	return at;
}

static char *put_title(struct screen *screen, char *at)
{
	return stpcpy(PUT(at, "Report by "), ((struct report *)screen)->sort);
}

static char *put_report_command(struct screen *screen, char *at)
{
	at = put_command(screen->view, at, "report", screen->view->options->trace);
	return stpcpy(PUT(at, " -s "), ((struct report *)screen)->sort);
}

static bool find_call(struct screen *screen, struct event_id *id)
{
	const struct slow_calls *slow =
		analysis_slow_calls(&screen->browser->analysis, symbol_of(screen, screen->cursor));

	if (slow)
		*id = slow->calls->leave;
	return slow;
}

/* Goes through the columns that are shown, and then the name. */
static const char *next_sort(const struct report *report)
{
	const struct table_column *columns = report->table.columns;

	for (size_t i = 0; i < report->column_count; i++)
		if (!strcmp(columns[report->columns[i]].name, report->sort))
			return i + 1 < report->column_count ? columns[report->columns[i + 1]].name
							    : "name";
	return columns[*report->columns].name;
}

static enum progress take_key(struct screen *screen, int key)
{
	struct report *report = (struct report *)screen;

	report->is_touched = key != 's';
	if (key == 's') {
		report->sort = next_sort(report);
		screen->subject = NO_SYMBOL;
		sort(report, NO_SYMBOL);
	} else if (key == KEY_CONFIRM || key == KEY_ARROW_RIGHT) {
		screen_open(screen->browser, &function_screen, symbol_of(screen, screen->cursor));
	} else {
		return NOT_FOUND;
	}
	return DONE;
}

static void free_report(struct screen *screen)
{
	table_close(&((struct report *)screen)->table);
}

const struct screen_type report_screen = {
	.size = sizeof(struct report),
	.step = step,
	.put_row = put_row,
	.put_command = put_report_command,
	.put_title = put_title,
	.hints = "s sort  Enter details  g callers  T longest call  G graph",
	.put_titles = put_titles,
	.put_status = put_status,
	.symbol = symbol_of,
	.find_call = find_call,
	.take_key = take_key,
	.refresh = refresh,
	.free = free_report,
};
