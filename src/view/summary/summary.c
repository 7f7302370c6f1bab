/* The lists are printed twice: once to count their lines, so that the hot paths can have the rest
 * of the screen. */
#include "src/view/summary/summary.h"

#include "src/view/chain.h"
#include "src/view/command.h"
#include "src/view/cost.h"
#include "src/view/crash.h"
#include "src/view/summary/findings.h"
#include "src/view/summary/hot_paths.h"
#include "src/view/text.h"
#include "support/signals.h"

#include <stdio.h>

#define TIME_WIDTH 9
#define SHARE_WIDTH 5
#define CALLS_WIDTH 11
#define HOT_LINES_MIN 2
#define INDENT_MAX 8
#define NAME_WIDTH 40
#define ROOMY_ROWS 30 /* a screen this high gets blank lines between its sections */
#define DEFAULT_ROWS 40
#define DEFAULT_COLUMNS 100

struct summary {
	struct view *view;
	const struct analysis *analysis;
	struct findings findings;
	size_t rows, columns;
	size_t list_size;
	size_t lines;
	bool with_commands, only_counts;
};

static void end_whole_line(struct summary *summary, char *at)
{
	struct view *view = summary->view;
	size_t width = line_width(view->at, at);

	summary->lines += width ? (width - 1) / summary->columns + 1 : 1;
	if (!summary->only_counts)
		view_commit(view, PUT(at, "\n"));
}

static void end_line(struct summary *summary, char *at)
{
	end_whole_line(summary, clip_line(summary->view, summary->view->at, at, summary->columns));
}

static size_t room_after(const struct summary *summary, const char *at)
{
	size_t used = line_width(summary->view->at, at);

	return used + NAME_WIDTH / 2 < summary->columns ? summary->columns - used : NAME_WIDTH / 2;
}

/* The shorter lists have half as many entries. */
static size_t entries(const struct summary *summary, size_t count, size_t divisor)
{
	size_t most = (summary->list_size + divisor - 1) / divisor;

	return count < most ? count : most;
}

static char *put_heading(struct summary *summary, const char *title)
{
	struct view *view = summary->view;

	if (summary->rows >= ROOMY_ROWS)
		end_line(summary, view->at);
	return paint(view, stpcpy(paint(view, view->at, BOLD), title), PLAIN);
}

static void print_heading(struct summary *summary, const char *title, const char *remark)
{
	struct view *view = summary->view;
	char *at = paint(view, put_heading(summary, title), DIM);

	end_line(summary, paint(view, stpcpy(at, remark), PLAIN));
}

static char *put_counted(char *at, uint64_t count, const char *one, const char *many)
{
	return stpcpy(PUT(put_number(at, count), " "), count == 1 ? one : many);
}

static char *put_time_column(struct view *view, char *at, uint64_t time)
{
	at = paint(view, at, duration_color(time));
	return paint(view, align_right(at, put_rounded(at, time), TIME_WIDTH), PLAIN);
}

/* In a trace without timing, @weight is calls, and only its share is shown. */
static char *put_numbers(struct summary *summary, uint64_t weight, uint64_t whole, uint64_t calls)
{
	struct view *view = summary->view;
	char *at = view->timed ? put_time_column(view, view->at, weight) : view->at;

	if (whole)
		at += sprintf(at, "%*.0f%%", SHARE_WIDTH - 1, 100.0 * weight / whole);
	else
		at = put_spaces(at, SHARE_WIDTH);
	return PUT(align_right(at, put_number(at, calls), CALLS_WIDTH), "  ");
}

static char *put_path_name(struct summary *summary, char *at, uint32_t path)
{
	return put_short_name(summary->view, at,
			      analysis_symbol(summary->analysis, path)->function.name, NAME_WIDTH);
}

static char *put_ending(char *at, const char *ending)
{
	long number = strtol(ending + strcspn(ending, " "), NULL, 10);

	if (!strncmp(ending, "signal ", strlen("signal ")))
		return stpcpy(PUT(at, "killed by "), signal_name((int)number).text);
	return put_signed(PUT(at, "exited with status "), number);
}

static void print_program(struct summary *summary)
{
	struct view *view = summary->view;
	const char *command = view_fact(view, "command line"), *ending = view_fact(view, "exit");
	char *start = paint(view, view->at, BOLD), *at;

	if (!command)
		command = view->options->input ? view->options->input : "the recording";
	at = put_name(view, start, command, QUOTE_TEXT);
	at = PUT(paint(view, clip_line(view, start, at, summary->columns / 2), PLAIN), ": ");
	at = ending ? put_ending(at, ending) : PUT(at, "traced");
	/* Reading stops at the end of a range. */
	if (view->timed && !view->options->trace->to)
		at = put_rounded(stpcpy(at, ending ? " after " : " for "),
				 view_elapsed(view, summary->analysis->end_time));
	end_line(summary, at);
}

static void print_crashes(struct summary *summary)
{
	const struct analysis *analysis = summary->analysis;
	struct view *view = summary->view;

	for (size_t i = 0; i < entries(summary, analysis->crashes.count, 3); i++) {
		const struct crash_point *crash = &analysis->crashes.items[i];
		char *at = put_crash(view, PUT(paint(view, view->at, RED), "crash: "),
				     view_symbol(view, crash->event.function)->function.name,
				     crash->event.site);

		end_whole_line(summary, paint(view, at, PLAIN));
		at = PUT(view->at, "  thread ");
		at = put_signed(at, analysis->threads.items[crash->id.thread].thread.tid);
		if (crash->path) {
			at = PUT(at, ": ");
			at = put_chain(&analysis->paths, at, 0, crash->path,
				       room_after(summary, at));
		}
		end_line(summary, at);
	}
}

static void print_threads(struct summary *summary)
{
	const struct findings *findings = &summary->findings;
	struct view *view = summary->view;
	char *at = PUT(put_counted(view->at, findings->calls, "call", "calls"), " in ");
	const struct pttrace_info *info = pttrace_info(view->trace);
	const char *warning;

	at = put_counted(at, findings->threads.count, "thread", "threads");
	if (findings->processes > 1)
		at = put_counted(PUT(at, " of "), findings->processes, "process", "processes");
	for (size_t i = 0; findings->threads.count > 1 && i < findings->threads.count; i++) {
		const struct analysis_thread *thread =
			&summary->analysis->threads.items[findings->threads.items[i].index];
		char *end = stpcpy(at, i ? ", " : "; busiest: ");

		end = put_short_name(view, end, thread->thread.name, NAME_WIDTH);
		end = PUT(put_signed(stpcpy(end, *thread->thread.name ? " [" : "["),
				     thread->thread.tid),
			  "] ");
		end = info->has_switches ? put_rounded(end, analysis_cpu_time(thread))
					 : put_counted(end, thread->calls, "call", "calls");
		if (line_width(view->at, end) > summary->columns)
			break;
		at = end;
	}
	end_line(summary, at);
	at = PUT(paint(view, view->at, DIM), "engine: ");
	at = put_name(view, at, describe_engine(view->trace).text, QUOTE_TEXT);
	if (line_width(view->at, at) > summary->columns && info->slowed) {
		at = PUT(put_name(view, paint(view, view->at, DIM), info->engine, QUOTE_TEXT),
			 ": ");
		at = put_name(view, at, info->slowed, QUOTE_TEXT);
	}
	end_whole_line(summary, paint(view, at, PLAIN));
	if ((warning = cost_warning(view, findings->work)))
		end_whole_line(summary,
			       paint(view, stpcpy(paint(view, view->at, YELLOW), warning), PLAIN));
}

static const char *weight_legend(const struct summary *summary)
{
	if (!summary->view->timed)
		return " (share of all calls, calls)";
	if (pttrace_info(summary->view->trace)->off_cpu_is_syscalls)
		return " (time outside system calls, share, calls)";
	return pttrace_info(summary->view->trace)->has_switches
		       ? " (time on the CPU, share, calls)"
		       : " (time outside sleeps and polls, share, calls)";
}

static void print_hot_paths(struct summary *summary, size_t lines)
{
	const struct paths *paths = &summary->analysis->paths;
	struct hot_paths hot;

	hot_paths_find(&hot, summary->analysis, &summary->findings.waiting, lines);
	if (hot.lines.count)
		print_heading(summary, "Hot paths", weight_legend(summary));
	for (size_t i = 0; i < hot.lines.count; i++) {
		const struct hot_path *line = &hot.lines.items[i];
		char *at = put_numbers(summary, line->weight, hot.weight,
				       paths->all.items[line->last].calls);

		at = put_spaces(at, 2 * (line->depth < INDENT_MAX ? line->depth : INDENT_MAX));
		end_line(summary,
			 put_chain(paths, at, line->first, line->last, room_after(summary, at)));
	}
	vec_free(&hot.lines);
}

static void print_busiest(struct summary *summary)
{
	const struct findings *findings = &summary->findings;
	struct view *view = summary->view;

	if (findings->busiest.count)
		print_heading(summary, view->timed ? "Most self time" : "Most called", "");
	for (size_t i = 0; i < entries(summary, findings->busiest.count, 1); i++) {
		const struct ranked *ranked = &findings->busiest.items[i];
		const struct profile_row *row = analysis_row(summary->analysis, ranked->index);
		char *at =
			put_numbers(summary, weight_of(ranked), findings->work, profile_calls(row));

		at = put_short_name(view, at, row->symbol->function.name, room_after(summary, at));
		if (*row->symbol->function.module &&
		    line_width(view->at, at) + 2 + strlen(row->symbol->function.module) <=
			    summary->columns)
			at = put_name(view, PUT(paint(view, at, DIM), "  "),
				      row->symbol->function.module, QUOTE_TEXT);
		end_line(summary, paint(view, at, PLAIN));
	}
}

static void print_waits(struct summary *summary)
{
	const struct findings *findings = &summary->findings;
	const struct paths *paths = &summary->analysis->paths;
	char remark[64], *end = remark;

	if (!findings->waits.count && !findings->preempted)
		return;
	if (findings->preempted)
		end = PUT(put_rounded(PUT(end, " (and "), findings->preempted), " for a free CPU)");
	if (pttrace_info(summary->view->trace)->off_cpu_is_syscalls)
		end = PUT(end, " (time in system calls)");
	*end = '\0';
	if (!findings->waits.count)
		*put_rounded(PUT(remark, " only for a free CPU: "), findings->preempted) = '\0';
	print_heading(summary, "Waiting", remark);
	for (size_t i = 0; i < entries(summary, findings->waits.count, 2); i++) {
		const struct ranked *wait = &findings->waits.items[i];
		char *at = put_numbers(summary, weight_of(wait), 0,
				       paths->all.items[wait->index].calls);

		end_line(summary, put_chain(paths, at, 0, wait->index, room_after(summary, at)));
	}
}

static void print_outlier(struct summary *summary, const struct outlier *outlier)
{
	const struct paths *paths = &summary->analysis->paths;
	const struct path *all = paths->all.items;
	uint32_t above = outlier->is_rare ? outlier->cause : outlier->outer;
	char *at = PUT(put_time_column(summary->view, summary->view->at, outlier->duration), "  ");

	at = put_rounded(PUT(put_path_name(summary, at, outlier->outer), ", usually "),
			 outlier->usual);
	at = PUT(put_counted(PUT(at, " ("), all[outlier->outer].calls, "call", "calls"), ")");
	end_line(summary, stpcpy(at, outlier->may_be_preempted ? "; perhaps preempted" : ""));
	if (outlier->inner == outlier->outer)
		return;
	at = PUT(put_spaces(summary->view->at, TIME_WIDTH + 4), "in ");
	if (outlier->is_rare) {
		at = PUT(put_path_name(summary, at, outlier->cause), " (");
		at = PUT(put_counted(at, all[outlier->cause].calls, "call", "calls"), ")");
		at = stpcpy(at, outlier->inner == outlier->cause ? "" : " > ");
	}
	if (outlier->inner != above) {
		uint32_t first = outlier->inner;

		while (all[first].parent != above)
			first = all[first].parent;
		at = put_chain(paths, at, first, outlier->inner, room_after(summary, at));
	}
	end_line(summary, at);
}

static void print_outliers(struct summary *summary)
{
	const struct outliers *outliers = &summary->findings.outliers;

	if (outliers->count)
		print_heading(summary, "Outliers", "");
	for (size_t i = 0; i < entries(summary, outliers->count, 2); i++)
		print_outlier(summary, &outliers->items[i]);
}

static void print_gaps(struct summary *summary)
{
	struct view *view = summary->view;
	const struct symbol *reason = summary->findings.gap_reason;
	char *at;

	if (!reason)
		return;
	at = put_number(PUT(put_heading(summary, "Gaps"), ": "), summary->analysis->gap_count);
	if (view->timed)
		at = put_rounded(PUT(at, ", "), summary->analysis->gap_time);
	at = PUT(at, ", where calls are not known; mostly: ");
	end_line(summary, put_name(view, at, reason->function.name, QUOTE_TEXT));
}

static void print_missing(struct summary *summary)
{
	struct view *view = summary->view;
	const struct pttrace_info *info = pttrace_info(view->trace);
	const struct findings *findings = &summary->findings;
	char *at;

	if (info->missing_count) {
		at = PUT(put_heading(summary, "Missing files"), ": ");
		for (size_t i = 0; i < entries(summary, info->missing_count, 1); i++)
			at = put_name(view, stpcpy(at, i ? ", " : ""), info->missing[i].path,
				      QUOTE_TEXT);
		end_line(summary, at);
		end_whole_line(
			summary,
			PUT(view->at,
			    "  Point --symfs at a copy, or run `pttrace archive` where they are."));
	}
	if (findings->stripped.count) {
		at = PUT(put_heading(summary, "No symbols"), " for parts of ");
		for (size_t i = 0; i < entries(summary, findings->stripped.count, 1); i++)
			at = put_name(view, stpcpy(at, i ? ", " : ""), findings->stripped.items[i],
				      QUOTE_TEXT);
		end_line(summary, at);
		end_whole_line(
			summary,
			PUT(view->at,
			    "  Install the debug symbols or set DEBUGINFOD_URLS; no need to record again."));
	}
}

static void print_command(struct summary *summary, char *at, const char *purpose)
{
	struct view *view = summary->view;
	char *end = stpcpy(PUT(paint(view, at, DIM), "  # "), purpose);

	end_whole_line(summary, line_width(view->at, end) <= summary->columns
					? paint(view, end, PLAIN)
					: at);
}

static char *begin_command(struct summary *summary, const char *name)
{
	struct view *view = summary->view;

	return put_command(view, PUT(view->at, "  "), name, view->options->trace);
}

static void print_commands(struct summary *summary)
{
	const struct analysis *analysis = summary->analysis;
	const struct findings *findings = &summary->findings;
	struct view *view = summary->view;
	char *at;

	print_heading(summary, "Next", "");
	if (analysis->crashes.count) {
		print_command(summary, begin_command(summary, "tree --last 20"),
			      "what led to the crash");
	} else if (findings->outliers.count) {
		uint32_t path = findings->outliers.items->outer;

		at = put_slowest_command(view, PUT(view->at, "  "),
					 analysis_symbol(analysis, path)->function.name);
		print_command(summary, at, "inside the outlier");
	} else {
		print_command(summary, begin_command(summary, "graph --percent-limit 1"),
			      "more of the paths");
	}
	if (findings->busy_callee && summary->list_size > 1) {
		at = PUT(begin_command(summary, "graph"), " --callers");
		print_command(summary, put_shell_word(view, at, findings->busy_callee),
			      "who calls it");
	}
	print_command(summary, begin_command(summary, "tui"), "browse every call");
}

static void print_opening(struct summary *summary)
{
	print_program(summary);
	print_crashes(summary);
	print_threads(summary);
}

static void print_lists(struct summary *summary)
{
	print_busiest(summary);
	print_waits(summary);
	print_outliers(summary);
	print_gaps(summary);
	print_missing(summary);
	if (summary->with_commands)
		print_commands(summary);
}

/* Shortens the lists until the hot paths have their share, and returns the lines left for those. */
static size_t lay_out(struct summary *summary)
{
	summary->only_counts = true;
	for (summary->list_size = FINDINGS_MAX;; summary->list_size--) {
		summary->lines = 0;
		print_opening(summary);
		print_heading(summary, "", "");
		print_lists(summary);
		if (summary->lines + summary->rows / 4 <= summary->rows || summary->list_size == 1)
			break;
	}
	summary->only_counts = false;
	return summary->lines + HOT_LINES_MIN < summary->rows ? summary->rows - summary->lines
							      : HOT_LINES_MIN;
}

void summary_print(const struct analysis *analysis, size_t rows, size_t columns, bool with_commands)
{
	struct summary summary = { analysis->view, analysis, .rows = rows ? rows : DEFAULT_ROWS,
				   .columns = columns ? columns : DEFAULT_COLUMNS,
				   .with_commands = with_commands };

	if (!summary.view->failed)
		findings_gather(&summary.findings, analysis);
	if (!summary.view->failed) {
		size_t lines = lay_out(&summary);

		print_opening(&summary);
		print_hot_paths(&summary, lines);
		print_lists(&summary);
	}
	findings_free(&summary.findings);
}

void view_summary(struct view *view)
{
	struct analysis analysis;

	analysis_read(&analysis, view);
	summary_print(&analysis, view->options->rows, view->options->columns, true);
	analysis_close(&analysis);
}
