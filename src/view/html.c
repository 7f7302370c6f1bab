/* One self-contained page: page/ holds its parts, and this adds the data. */
#include "page_parts.h"
#include "src/view/capture.h"
#include "src/view/chain.h"
#include "src/view/histogram.h"
#include "src/view/report.h"
#include "src/view/summary/summary.h"
#include "src/view/text.h"

/* These keep the page under 10 MB, and quick to open. */
#define GRAPH_BYTES (5 << 20)
#define TABLE_BYTES (2 << 20)
#define DETAILS_BYTES (2 << 20)
#define PAGE_NAME 1000
#define DEEPEST 1000

#define PAGE_BINS 24
#define PAGE_SLOW_CALLS 5
#define CHAIN_WIDTH 110
#define SUMMARY_ROWS 36
#define SUMMARY_COLUMNS 120

struct page {
	struct analysis analysis;
	struct view *view;
	struct labels names;
	VEC(uint32_t) numbers; /* by symbol: the place of its name in the page, from 1 */
	VEC(uint32_t) named;   /* the other way round */
};

static char *compose_entry(struct view *view, char *at, const struct pttrace_function *function)
{
	at = put_name(view, PUT(at, "["), function->name, QUOTE_JSON);
	return PUT(put_name(view, PUT(at, ","), function->module, QUOTE_JSON), "]");
}

static char *put_frame(struct page *page, char *at, const struct path *path, uint32_t depth)
{
	at = PUT(put_number(at, depth), ",");
	at = PUT(put_number(at, page->numbers.items[path->symbol] - 1), ",");
	at = PUT(put_number(at, path->calls), ",");
	return put_number(PUT(put_number(at, path->self), ","), path->total);
}

/* Goes through the frames whose total is at least @least, and numbers their names. Returns false
 * if they take too much room. */
static bool walk_frames(struct page *page, uint64_t least, bool print)
{
	struct path_walk walk = { &page->analysis.paths, ORDER_TOTAL, least };
	struct view *view = page->view;
	const struct path *path;
	struct path_step step;
	size_t bytes = 0;

	page->numbers.count = page->named.count = 0;
	view_got(view, vec_extend(&page->numbers, view->symbols.count));
	for (walk_into(&walk, 0, 0); bytes <= GRAPH_BYTES && (path = walk_next(&walk, &step));) {
		char *at = stpcpy(view->at, bytes ? "," : "");

		if (!page->numbers.items[path->symbol]) {
			view_got(view, vec_push(&page->named, path->symbol));
			page->numbers.items[path->symbol] = page->named.count;
			bytes += labels_of_symbol(view, &page->names, path->symbol)->size + 1;
		}
		at = put_frame(page, at, path, step.depth);
		bytes += at - view->at;
		if (print)
			view_commit(view, at);
		if (step.depth + 1 < DEEPEST)
			walk_into(&walk, step.path, step.depth + 1);
	}
	vec_free(&walk.pending);
	return bytes <= GRAPH_BYTES;
}

/* The page draws what a frame's listed children leave of its total as one merged frame. */
static void print_graph(struct page *page)
{
	struct view *view = page->view;
	uint64_t total = page->analysis.paths.all.items->total, least = 0;

	while (!walk_frames(page, least, false))
		least = least ? least * 2 : total / 1000000 + 1;
	view_commit(view, put_number(PUT(view->at, ",\"thinnest\":"), least));
	view_commit(view, PUT(put_number(PUT(view->at, ",\"total\":"), total), ",\n\"frames\":["));
	walk_frames(page, least, true);
	view_commit(view, PUT(view->at, "],\n\"names\":["));
	for (size_t i = 0; i < page->named.count; i++)
		view_commit(view,
			    put_label(stpcpy(view->at, i ? "," : ""),
				      labels_of_symbol(view, &page->names, page->named.items[i])));
	view_commit(view, PUT(view->at, "]"));
}

static void print_rows(struct table *table)
{
	struct view *view = table->view;
	size_t bytes = 0;

	view_commit(view, PUT(put_number(PUT(view->at, ",\n\"functions\":"), table->rows.count),
			      ",\"rows\":["));
	for (size_t i = 0; i < table->rows.count && bytes < TABLE_BYTES; i++) {
		char *at = put_json_row(table, stpcpy(view->at, i ? ",\n" : "\n"),
					&table->rows.items[i]);

		bytes += at - view->at;
		view_commit(view, at);
	}
	view_commit(view, PUT(view->at, "]"));
}

static char *put_slow_call(const struct analysis *analysis, char *at, const struct slow_call *call)
{
	uint32_t caller = call->caller;
	struct view *view = analysis->view;

	*(caller ? put_chain(&analysis->paths, view->scratch, 0, caller, CHAIN_WIDTH)
		 : view->scratch) = '\0';
	at = PUT(put_number(PUT(at, "["), call->duration), ",");
	at = PUT(put_number(at, view_elapsed(view, call->start)), ",");
	at = PUT(put_number(at, view_elapsed(view, call->end)), ",");
	at = PUT(put_signed(at, analysis->threads.items[call->leave.thread].thread.tid), ",");
	return PUT(put_name(view, at, view->scratch, QUOTE_JSON), "]");
}

/* The bins are each one's start and calls, and then the end of the last. */
static char *put_details(const struct analysis *analysis, char *at, const struct profile_row *row)
{
	const struct slow_calls *slow = analysis_slow_calls(analysis, row->symbol->index);
	struct histogram histogram;

	histogram_fill(&histogram, &row->whole, PAGE_BINS);
	at = PUT(at, "{\"bins\":[");
	for (size_t i = 0; i < histogram.count; i++)
		at = PUT(put_number(PUT(put_number(at, histogram.bins[i].from), ","),
				    histogram.bins[i].calls),
			 ",");
	if (histogram.count)
		at = put_number(at, histogram.bins[histogram.count - 1].to);
	at = PUT(at, "],\"slowest\":[");
	for (size_t i = 0; slow && i < slow->count && i < PAGE_SLOW_CALLS; i++)
		at = put_slow_call(analysis, stpcpy(at, i ? "," : ""), &slow->calls[i]);
	return PUT(at, "]}");
}

/* For as many of the table's first rows as there is room for. */
static void print_details(const struct analysis *analysis, const struct table *table)
{
	struct view *view = analysis->view;
	size_t bytes = 0;

	view_commit(view, PUT(view->at, ",\n\"details\":["));
	for (size_t i = 0; view->timed && i < table->rows.count && bytes < DETAILS_BYTES; i++) {
		char *at = put_details(analysis, stpcpy(view->at, i ? ",\n" : "\n"),
				       analysis->profile.rows.items[table->rows.items[i].order]);

		bytes += at - view->at;
		view_commit(view, at);
	}
	view_commit(view, PUT(view->at, "]"));
}

static void print_summary(const struct analysis *analysis)
{
	struct view *view = analysis->view;
	const struct view_options *options = view->options;
	const struct view_sink *sink = view->sink;
	struct view_options plain = *options;
	struct capture capture;
	const char *text;

	view_flush(view);
	capture_init(&capture);
	plain.color = false;
	view->options = &plain;
	view->sink = &capture.sink;
	summary_print(analysis, SUMMARY_ROWS, SUMMARY_COLUMNS, false);
	text = capture_take(&capture, view);
	view->options = options;
	view->sink = sink;
	view->longest_name = LONGEST_NAME;
	view_commit(view, put_name(view, PUT(view->at, ",\n\"summary\":"), text, QUOTE_JSON));
	view->longest_name = PAGE_NAME;
	vec_free(&capture.text);
}

static void print_facts(struct view *view, const struct profile *profile, const char *title)
{
	const struct pttrace_info *info = pttrace_info(view->trace);
	char *at = put_json_engine(view, PUT(view->at, "{"));
	uint64_t calls = 0;

	for (size_t i = 0; i < profile->rows.count; i++)
		calls += profile_calls(profile->rows.items[i]);
	at = put_name(view, PUT(at, ",\"title\":"), title, QUOTE_JSON);
	at = put_number(PUT(at, ",\"calls\":"), calls);
	at = put_number(PUT(at, ",\"threads\":"), info->threads);
	view_commit(view, put_number(PUT(at, ",\"gaps\":"), info->gaps));
}

static const char *first_thread_name(const struct analysis *analysis)
{
	for (size_t i = 0; i < analysis->threads.count; i++)
		if (analysis->threads.items[i].events)
			return analysis->threads.items[i].thread.name;
	return "";
}

void view_html(struct view *view)
{
	struct page page = { .view = view, .names.compose = compose_entry };
	struct analysis *analysis = &page.analysis;
	struct table table;

	view->longest_name = PAGE_NAME;
	report_open(&table, view);
	analysis_read(analysis, view);
	report_fill(&table, &analysis->profile);
	if (!view->failed) {
		view_write(view, page_before_data, sizeof(page_before_data));
		print_facts(view, &analysis->profile, first_thread_name(analysis));
		print_summary(analysis);
		print_graph(&page);
		print_rows(&table);
		print_details(analysis, &table);
		view_commit(view, PUT(view->at, "}"));
		view_write(view, page_after_data, sizeof(page_after_data));
	}
	vec_free(&page.names.by_id);
	vec_free(&page.numbers);
	vec_free(&page.named);
	analysis_close(analysis);
	table_close(&table);
}
