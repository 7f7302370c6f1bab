#include "src/view/table.h"

#include "src/view/names.h"
#include "src/view/text.h"

#define WIDEST_TEXT 40

static bool is_time(enum cell_type type)
{
	return type == CELL_TIME || type == CELL_TIME_CHANGE;
}

void table_show(struct table *table, unsigned shown)
{
	shown = chosen_fields(table->view, &table->declared->name, sizeof(*table->declared), shown);
	/* A row without its name says nothing. */
	for (int i = 0; table->declared[i].name; i++)
		if (!strcmp(table->declared[i].name, "name"))
			shown |= BIT(i);
	table->shown_count = 0;
	for (int i = 0; table->declared[i].name; i++)
		if (shown & BIT(i))
			table->shown[table->shown_count++] = i;
}

void table_open(struct table *table, struct view *view, const struct table_column *columns,
		unsigned shown, const char *sort)
{
	*table = (struct table){ .view = view, .declared = columns };
	for (int i = 0; columns[i].name; i++)
		table->columns[i] = columns[i];
	table_show(table, shown);
	if (view->options->sort)
		sort = view->options->sort;
	do {
		size_t size = strcspn(sort, ",");
		int key = find_word(view, "-s", sort, size, &columns->name, sizeof(*columns));

		if (key < 0 || table->sort_key_count == COLUMNS_MAX)
			break;
		table->sort_keys[table->sort_key_count++] = key;
		sort += size;
	} while (*sort++);
}

void table_close(struct table *table)
{
	vec_free(&table->rows);
}

void table_add(struct table *table, const struct table_row *row)
{
	struct table_row copy = *row;

	copy.order = table->rows.count;
	for (int i = 0; table->columns[i].name; i++)
		if (is_time(table->columns[i].type) && !table->view->timed)
			copy.cells[i].number = UNKNOWN;
	view_got(table->view, vec_push(&table->rows, copy));
}

static int64_t magnitude(int64_t number)
{
	return number == UNKNOWN ? UNKNOWN : llabs(number);
}

static int compare_cells(enum cell_type type, union cell a, union cell b)
{
	if (type == CELL_TEXT)
		return strcmp(a.text ? a.text : "", b.text ? b.text : "");
	if (type == CELL_ID)
		return COMPARE(a.number, b.number);
	return COMPARE(magnitude(b.number), magnitude(a.number));
}

static int compare_rows(const void *first, const void *second, void *context)
{
	const struct table_row *a = first, *b = second;
	const struct table *table = context;

	for (size_t i = 0; i < table->sort_key_count; i++) {
		int key = table->sort_keys[i];
		int order = compare_cells(table->columns[key].type, a->cells[key], b->cells[key]);

		if (order)
			return order;
	}
	return COMPARE(a->order, b->order);
}

void table_sort(struct table *table)
{
	uint64_t limit = table->view->options->limit;

	if (table->rows.count)
		qsort_r(table->rows.items, table->rows.count, sizeof(struct table_row),
			compare_rows, table);
	if (limit && table->rows.count > limit)
		table->rows.count = limit;
}

char *put_cell(struct view *view, char *at, enum cell_type type, union cell cell)
{
	if (type == CELL_TEXT)
		return put_name(view, at, cell.text ? cell.text : "", QUOTE_TEXT);
	if (cell.number == UNKNOWN)
		return PUT(at, "-");
	if (cell.number < 0)
		*at++ = '-';
	else if (cell.number && type >= CELL_COUNT_CHANGE)
		*at++ = '+';
	return (is_time(type) ? put_rounded : put_number)(at, llabs(cell.number));
}

const char *cell_color(enum cell_type type, union cell cell)
{
	if (type == CELL_TEXT || cell.number == UNKNOWN || !cell.number)
		return PLAIN;
	if (type >= CELL_COUNT_CHANGE)
		return cell.number > 0 ? RED : GREEN;
	return type == CELL_TIME ? duration_color(cell.number) : PLAIN;
}

/* Numbers come first, since a name can be of any length. */
struct layout {
	int columns[COLUMNS_MAX];
	size_t widths[COLUMNS_MAX];
	size_t count;
};

static size_t width_of(struct table *table, int column)
{
	struct view *view = table->view;
	enum cell_type type = table->columns[column].type;
	size_t width = strlen(table->columns[column].title);

	for (size_t i = 0; i < table->rows.count && width < WIDEST_TEXT; i++) {
		union cell cell = table->rows.items[i].cells[column];
		size_t size = put_cell(view, view->scratch, type, cell) - view->scratch;

		width = size > width ? size : width;
	}
	return width < WIDEST_TEXT ? width : WIDEST_TEXT;
}

static struct layout lay_out(struct table *table)
{
	struct layout layout = { 0 };

	for (int texts = 0; texts < 2; texts++) {
		for (size_t i = 0; i < table->shown_count; i++) {
			int column = table->shown[i];
			enum cell_type type = table->columns[column].type;

			if ((type == CELL_TEXT) != texts || (is_time(type) && !table->view->timed))
				continue;
			layout.widths[layout.count] = width_of(table, column);
			layout.columns[layout.count++] = column;
		}
	}
	return layout;
}

/* @row is NULL for the titles. */
static void print_line(struct table *table, const struct layout *layout,
		       const struct table_row *row)
{
	struct view *view = table->view;
	char *at = row ? PUT(view->at, " ") : PUT(paint(view, view->at, BOLD), "#");

	for (size_t i = 0; i < layout->count; i++) {
		const struct table_column *column = &table->columns[layout->columns[i]];
		char *start = put_spaces(at, i ? 2 : 1);

		if (row) {
			union cell cell = row->cells[layout->columns[i]];

			start = paint(view, start, cell_color(column->type, cell));
			at = put_cell(view, start, column->type, cell);
		} else {
			at = stpcpy(start, column->title);
		}
		if (column->type != CELL_TEXT)
			at = align_right(start, at, layout->widths[i]);
		else if (at < start + layout->widths[i])
			at = put_spaces(at, start + layout->widths[i] - at);
	}
	while (at > view->at && at[-1] == ' ')
		at--;
	view_commit(view, PUT(paint(view, at, PLAIN), "\n"));
}

static void print_for_people(struct table *table)
{
	struct layout layout = lay_out(table);

	print_line(table, &layout, NULL);
	for (size_t i = 0; i < table->rows.count; i++)
		print_line(table, &layout, &table->rows.items[i]);
}

static char *put_for_programs(struct view *view, char *at, enum cell_type type, union cell cell,
			      enum quoting quoting)
{
	if (type == CELL_TEXT ? !cell.text : cell.number == UNKNOWN)
		return quoting == QUOTE_JSON ? PUT(at, "null") : at;
	return type == CELL_TEXT ? put_name(view, at, cell.text, quoting)
				 : put_signed(at, cell.number);
}

/* @row is NULL for the header. */
static void print_tsv_row(struct table *table, const struct table_row *row)
{
	struct view *view = table->view;
	char *at = view->at;

	for (size_t i = 0; i < table->shown_count; i++) {
		const struct table_column *column = &table->columns[table->shown[i]];

		if (i)
			*at++ = '\t';
		if (row)
			at = put_for_programs(view, at, column->type, row->cells[table->shown[i]],
					      QUOTE_TSV);
		else
			at = stpcpy(at, column->key);
	}
	view_commit(view, PUT(at, "\n"));
}

char *put_json_row(struct table *table, char *at, const struct table_row *row)
{
	*at++ = '{';
	for (size_t i = 0; i < table->shown_count; i++) {
		const struct table_column *column = &table->columns[table->shown[i]];

		at = PUT(stpcpy(stpcpy(at, i ? ",\"" : "\""), column->key), "\":");
		at = put_for_programs(table->view, at, column->type, row->cells[table->shown[i]],
				      QUOTE_JSON);
	}
	return PUT(at, "}");
}

char *put_json_engine(struct view *view, char *at)
{
	const struct pttrace_info *info = pttrace_info(view->trace);
	union cell slowed = { info->timed ? info->slowed : NULL };

	at = put_name(view, PUT(at, "\"engine\":"), info->engine, QUOTE_JSON);
	at = put_for_programs(view, PUT(at, ",\"slowed\":"), CELL_TEXT, slowed, QUOTE_JSON);
	return stpcpy(PUT(at, ",\"timed\":"), view->timed ? "true" : "false");
}

void table_print(struct table *table)
{
	struct view *view = table->view;

	if (view->options->format == FORMAT_TABLE) {
		print_for_people(table);
	} else if (view->options->format == FORMAT_TSV) {
		print_tsv_row(table, NULL);
		for (size_t i = 0; i < table->rows.count; i++)
			print_tsv_row(table, &table->rows.items[i]);
	} else {
		view_commit(view, PUT(put_json_engine(view, PUT(view->at, "{")), ",\"rows\":["));
		for (size_t i = 0; i < table->rows.count; i++)
			view_commit(view, put_json_row(table, stpcpy(view->at, i ? ",\n" : "\n"),
						       &table->rows.items[i]));
		view_commit(view, PUT(view->at, "\n]}\n"));
	}
}
