/* How a profile changed from one recording to another. */
#include "src/view/report.h"
#include "src/view/text.h"

enum column {
	NAME,
	MODULE,
	TOTAL_BEFORE,
	TOTAL_AFTER,
	TOTAL,
	SELF_BEFORE,
	SELF_AFTER,
	SELF,
	CALLS_BEFORE,
	CALLS_AFTER,
	CALLS,
	COLUMNS,
};

static const struct table_column columns[COLUMNS + 1] = {
	[NAME] = { "name", "function", "FUNCTION", CELL_TEXT },
	[MODULE] = { "module", "module", "MODULE", CELL_TEXT },
	[TOTAL_BEFORE] = { "total-before", "total_before_ns", "TOTAL", CELL_TIME },
	[TOTAL_AFTER] = { "total-after", "total_after_ns", "AFTER", CELL_TIME },
	[TOTAL] = { "total", "total_change_ns", "CHANGE", CELL_TIME_CHANGE },
	[SELF_BEFORE] = { "self-before", "self_before_ns", "SELF", CELL_TIME },
	[SELF_AFTER] = { "self-after", "self_after_ns", "AFTER", CELL_TIME },
	[SELF] = { "self", "self_change_ns", "CHANGE", CELL_TIME_CHANGE },
	[CALLS_BEFORE] = { "calls-before", "calls_before", "CALLS", CELL_COUNT },
	[CALLS_AFTER] = { "calls-after", "calls_after", "AFTER", CELL_COUNT },
	[CALLS] = { "calls", "calls_change", "CHANGE", CELL_COUNT_CHANGE },
};

enum side {
	BEFORE,
	AFTER,
};

struct diff {
	struct view *view;
	VEC(uint8_t) module_sides;  /* by symbol: a bit for each side that has the module */
	VEC(struct table_row) rows; /* by symbol; the name is NULL in those that are not used */
};

static uint8_t *sides_of(struct diff *diff, const char *module)
{
	size_t index = view_intern(diff->view, (struct pttrace_function){ "", module })->index;

	if (!view_reach(diff->view, &diff->module_sides, index))
		return NULL;
	return &diff->module_sides.items[index];
}

static void note_modules(struct diff *diff, const struct profile *profile, enum side side)
{
	for (size_t i = 0; i < profile->rows.count; i++) {
		uint8_t *sides = sides_of(diff, profile_function(profile->rows.items[i]).module);

		if (sides)
			*sides |= BIT(side);
	}
}

/* Two builds often differ in name (prog-old, prog-new), so a module tells functions apart only if
 * both sides have it. Lines move with any edit, so they never do. */
static void add_row(struct diff *diff, const struct profile_row *from, enum side side)
{
	struct pttrace_function function = profile_function(from);
	const uint8_t *sides = sides_of(diff, function.module);
	bool on_both = sides && *sides == (BIT(BEFORE) | BIT(AFTER));
	struct pttrace_function key = { function.name, on_both ? function.module : "" };
	size_t index = view_intern(diff->view, key)->index;
	union cell *cells;

	if (!view_reach(diff->view, &diff->rows, index))
		return;
	cells = diff->rows.items[index].cells;
	cells[NAME].text = function.name;
	cells[MODULE].text = function.module;
	cells[TOTAL_BEFORE + side].sum += from->total;
	cells[SELF_BEFORE + side].sum += from->self;
	cells[CALLS_BEFORE + side].sum += profile_calls(from);
}

static void fill(struct table *table, const struct profile *profiles)
{
	struct diff diff = { table->view };

	for (enum side side = BEFORE; side <= AFTER; side++)
		note_modules(&diff, &profiles[side], side);
	for (enum side side = BEFORE; side <= AFTER; side++)
		for (size_t i = 0; i < profiles[side].rows.count; i++)
			add_row(&diff, profiles[side].rows.items[i], side);
	for (size_t i = 0; diff.rows.items && i < diff.rows.count; i++) {
		union cell *cells = diff.rows.items[i].cells;

		for (enum column change = TOTAL; change <= CALLS; change += SELF - TOTAL)
			cells[change].sum = cells[change - 1].sum - cells[change - 2].sum;
		if (cells[NAME].text)
			table_add(table, &diff.rows.items[i]);
	}
	table_sort(table);
	vec_free(&diff.module_sides);
	vec_free(&diff.rows);
}

static void print_engines(struct view *view, struct view *other)
{
	char *at = PUT(paint(view, view->at, DIM), "# engine: ");

	at = put_name(view, at, describe_engine(view->trace).text, QUOTE_TEXT);
	at = put_name(view, PUT(at, "\n# engine after: "), describe_engine(other->trace).text,
		      QUOTE_TEXT);
	view_commit(view, PUT(paint(view, at, PLAIN), "\n"));
}

void view_diff(struct view *view)
{
	unsigned shown = BIT(COLUMNS) - 1;
	struct profile profiles[2];
	struct table table;
	struct view other;

	if (view->options->by != BY_FUNCTION)
		shown &= ~BIT(MODULE);
	if (view->options->format == FORMAT_TABLE)
		shown &= ~(BIT(TOTAL_AFTER) | BIT(SELF_AFTER) | BIT(CALLS_AFTER));
	view_open(&other, view->options->other, view->options, view->sink, view->error);
	view->timed &= other.timed;
	table_open(&table, view, columns, shown, "total,calls");
	name_by_grouping(&table, NAME);
	profile_read(&profiles[BEFORE], view);
	other.failed |= view->failed;
	profile_read(&profiles[AFTER], &other);
	view->failed |= other.failed;
	fill(&table, profiles);
	if (view->options->format == FORMAT_TABLE)
		print_engines(view, &other);
	table_print(&table);
	table_close(&table);
	profile_close(&profiles[BEFORE]);
	profile_close(&profiles[AFTER]);
	view_close(&other);
}
