/* The distribution of a function's durations, as bars. */
#include "src/view/histogram.h"

#include "src/view/report.h"
#include "src/view/text.h"

#define LONGEST_BAR 40

enum column {
	FROM,
	TO,
	CALLS,
	BAR,
	COLUMNS,
};

static const struct table_column columns[COLUMNS + 1] = {
	[FROM] = { "from", "from_ns", "FROM", CELL_TIME },
	[TO] = { "to", "to_ns", "UP TO", CELL_TIME },
	[CALLS] = { "calls", "calls", "CALLS", CELL_COUNT },
	[BAR] = { "bar", "bar", "", CELL_TEXT },
};

static uint64_t calls_in(const struct latencies *whole, unsigned first, unsigned count)
{
	uint64_t calls = 0;

	for (unsigned bucket = first; bucket < first + count && bucket < BUCKETS; bucket++)
		calls += latencies_in(whole, bucket);
	return calls;
}

/* Bins are whole buckets, so their counts are exact. */
void histogram_fill(struct histogram *histogram, const struct latencies *whole, size_t most)
{
	unsigned first = bucket_of(whole->min), last = bucket_of(whole->max), step = 1;

	histogram->count = 0;
	histogram->tallest = 1;
	while (last / step - first / step >= most)
		step *= 2;
	for (unsigned bucket = first - first % step; whole->size && bucket <= last;
	     bucket += step) {
		uint64_t calls = calls_in(whole, bucket, step);

		histogram->bins[histogram->count++] =
			(struct bin){ bucket_start(bucket), bucket_start(bucket + step), calls };
		histogram->tallest = calls > histogram->tallest ? calls : histogram->tallest;
	}
}

static void add_bins(struct table *table, const struct latencies *whole)
{
	static const char bar[LONGEST_BAR + 1] = "########################################";
	struct histogram histogram;

	histogram_fill(&histogram, whole, BINS_MAX);
	for (size_t i = 0; i < histogram.count; i++) {
		const struct bin *bin = &histogram.bins[i];
		struct table_row row = { 0 };

		row.cells[FROM].number = bin->from;
		row.cells[TO].number = bin->to;
		row.cells[CALLS].number = bin->calls;
		row.cells[BAR].text = bar + LONGEST_BAR - bar_length(&histogram, bin, LONGEST_BAR);
		table_add(table, &row);
	}
}

char *put_distribution(char *at, const struct latencies *whole, uint64_t partial)
{
	uint64_t count = latencies_count(whole);

	at = stpcpy(put_number(at, count), count == 1 ? " call" : " calls");
	if (count) {
		at = put_rounded(PUT(at, ", min "), whole->min);
		at = put_rounded(PUT(at, ", p50 "), latencies_percentile(whole, 50));
		at = put_rounded(PUT(at, ", p99 "), latencies_percentile(whole, 99));
		at = put_rounded(PUT(at, ", max "), whole->max);
	}
	return partial ? PUT(put_number(PUT(at, "; "), partial), " more seen only in part") : at;
}

static void print_summary(struct view *view, const struct latencies *whole, uint64_t partial)
{
	char *at;

	view_print_engine(view);
	at = put_name(view, PUT(view->at, "# "), view->options->functions[0], QUOTE_TEXT);
	view_commit(view, PUT(put_distribution(PUT(at, ": "), whole, partial), "\n"));
}

void view_histogram(struct view *view)
{
	bool for_people = view->options->format == FORMAT_TABLE, found = false;
	struct latencies whole = { 0 };
	struct profile profile;
	uint64_t partial = 0;
	struct table table;

	if (!view_needs_times(view, "`pttrace report` counts its calls"))
		return;
	table_open(&table, view, columns, BIT(for_people ? COLUMNS : BAR) - 1, "calls");
	profile_read(&profile, view);
	for (size_t i = 0; i < profile.rows.count; i++) {
		const struct profile_row *row = profile.rows.items[i];

		if (view_is_chosen(view, row->symbol)) {
			view_got(view, latencies_merge(&whole, &row->whole));
			partial += profile_partial_calls(row);
			found = true;
		}
	}
	if (!found)
		view_none_chosen(view);
	add_bins(&table, &whole);
	if (for_people)
		print_summary(view, &whole, partial);
	table_print(&table);
	table_close(&table);
	latencies_free(&whole);
	profile_close(&profile);
}
