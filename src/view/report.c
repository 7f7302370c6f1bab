#include "src/view/report.h"

#include "src/view/cost.h"

enum column {
	PID,
	TID,
	NAME,
	MODULE,
	CALLS,
	TOTAL,
	SELF,
	MIN,
	MEAN,
	P50,
	P99,
	MAX,
	OFF_CPU,
	SELF_OFF_CPU,
	DEFINED,
	COLUMNS,
};

static const struct table_column columns[COLUMNS + 1] = {
	[PID] = { "pid", "pid", "PID", CELL_ID },
	[TID] = { "tid", "tid", "TID", CELL_ID },
	[NAME] = { "name", "function", "FUNCTION", CELL_TEXT },
	[MODULE] = { "module", "module", "MODULE", CELL_TEXT },
	[CALLS] = { "calls", "calls", "CALLS", CELL_COUNT },
	[TOTAL] = { "total", "total_ns", "TOTAL", CELL_TIME },
	[SELF] = { "self", "self_ns", "SELF", CELL_TIME },
	[MIN] = { "min", "min_ns", "MIN", CELL_TIME },
	[MEAN] = { "mean", "mean_ns", "MEAN", CELL_TIME },
	[P50] = { "p50", "p50_ns", "P50", CELL_TIME },
	[P99] = { "p99", "p99_ns", "P99", CELL_TIME },
	[MAX] = { "max", "max_ns", "MAX", CELL_TIME },
	[OFF_CPU] = { "off-cpu", "off_cpu_ns", "OFF-CPU", CELL_TIME },
	[SELF_OFF_CPU] = { "self-off-cpu", "self_off_cpu_ns", "SELF-OFF-CPU", CELL_TIME },
	[DEFINED] = { "defined", "defined", "DEFINED", CELL_TEXT },
};

static bool has_python(const struct view *view)
{
	for (size_t i = 0; i < view->symbols.count; i++)
		if (view->symbols.items[i]->kind == PTTRACE_FUNCTION_PYTHON)
			return true;
	return false;
}

static unsigned default_columns(struct view *view)
{
	const struct pttrace_info *info = pttrace_info(view->trace);
	bool for_people = view->options->format == FORMAT_TABLE;
	unsigned shown = BIT(NAME) | BIT(CALLS) | BIT(TOTAL);

	if (info->has_switches)
		shown |= BIT(OFF_CPU) | (for_people ? 0 : BIT(SELF_OFF_CPU));
	if (view->options->by == BY_THREAD)
		return shown | BIT(PID) | BIT(TID) | (for_people ? 0 : BIT(SELF));
	if (view->options->by == BY_MODULE)
		return shown | BIT(SELF);
	shown |= BIT(SELF) | BIT(MIN) | BIT(MEAN) | BIT(P50) | BIT(P99) | BIT(MAX);
	if (has_python(view))
		shown |= BIT(DEFINED);
	return shown | BIT(MODULE);
}

void report_open(struct table *table, struct view *view)
{
	table_open(table, view, columns, default_columns(view), "total,calls");
	name_by_grouping(table, NAME);
	if (pttrace_info(view->trace)->off_cpu_is_syscalls) {
		table->columns[OFF_CPU].title = "SYSCALLS";
		table->columns[SELF_OFF_CPU].title = "SELF-SYSCALLS";
	}
}

void name_by_grouping(struct table *table, int column)
{
	if (table->view->options->by == BY_MODULE)
		table->columns[column] = (struct table_column){ "name", "module", "MODULE" };
	else if (table->view->options->by == BY_THREAD)
		table->columns[column] = (struct table_column){ "name", "thread", "THREAD" };
}

static void fill_latencies(union cell *cells, const struct latencies *whole)
{
	uint64_t count = latencies_count(whole);

	for (enum column column = MIN; column <= MAX; column++)
		cells[column].number = UNKNOWN;
	if (!count)
		return;
	cells[MIN].number = whole->min;
	cells[MEAN].number = (whole->sum + count / 2) / count;
	cells[P50].number = latencies_percentile(whole, 50);
	cells[P99].number = latencies_percentile(whole, 99);
	cells[MAX].number = whole->max;
}

static void add_row(struct table *table, const struct profile_row *from)
{
	struct view *view = table->view;
	struct pttrace_function function = profile_function(from);
	bool has_switches = pttrace_info(view->trace)->has_switches;
	struct table_row row = { .cells = {
					 [PID].number = from->thread ? from->thread->pid : UNKNOWN,
					 [TID].number = from->thread ? from->thread->tid : UNKNOWN,
					 [NAME].text = function.name,
					 [MODULE].text = function.module,
					 [CALLS].number = profile_calls(from),
					 [TOTAL].number = from->total,
					 [SELF].number = from->self,
					 [OFF_CPU].number =
						 has_switches ? (int64_t)from->off_cpu : UNKNOWN,
					 [SELF_OFF_CPU].number =
						 has_switches ? (int64_t)from->self_off_cpu
							      : UNKNOWN,
				 } };

	fill_latencies(row.cells, &from->whole);
	if (function.file) {
		row.cells[DEFINED].text =
			arena_printf(&view->arena, "%s:%u", function.file, function.line);
		view_got(view, row.cells[DEFINED].text);
	}
	table_add(table, &row);
}

void report_fill(struct table *table, const struct profile *profile)
{
	for (size_t i = 0; i < profile->rows.count; i++)
		add_row(table, profile->rows.items[i]);
	table_show(table, default_columns(table->view)); /* now that the functions are known */
	table_sort(table);
}

static void warn_of_cost(const struct profile *profile)
{
	const char *warning;
	uint64_t work = 0;

	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct profile_row *row = profile->rows.items[i];

		work += row->self > row->self_off_cpu ? row->self - row->self_off_cpu : 0;
	}
	if ((warning = cost_warning(profile->view, work)))
		view_say(profile->view, "%s", warning);
}

void view_report(struct view *view)
{
	struct profile profile;
	struct table table;

	report_open(&table, view);
	profile_read(&profile, view);
	report_fill(&table, &profile);
	if (view->options->format == FORMAT_TABLE)
		view_print_engine(view);
	table_print(&table);
	warn_of_cost(&profile);
	table_close(&table);
	profile_close(&profile);
}
