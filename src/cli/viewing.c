#include "src/cli/viewing.h"

#include "src/cli/output.h"
#include "support/error.h"
#include "support/files.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define SHORT_TREE 100 /* lines */
#define SUMMARY_ROWS_MIN 21
#define SUMMARY_ROWS_MAX 44
#define SUMMARY_COLUMNS_MIN 60
#define PROMPT_ROWS 2  /* the command, and the prompt after it */
#define OUTPUT_ROWS 10 /* those, and the end of the program's own output */

static void say_warnings(const struct pttrace_info *info, size_t first)
{
	for (size_t i = first; i < info->warning_count; i++)
		cli_say("%s", info->warnings[i]);
}

/* Whatever makes the result less than the whole truth. */
static void say_caveats(struct pttrace *trace, size_t warnings_said)
{
	const struct pttrace_info *info = pttrace_info(trace);

	for (size_t i = 0; i < info->missing_count; i++) {
		const struct pttrace_missing *missing = &info->missing[i];

		if (*missing->build_id)
			cli_say("missing %s (build-id %s): %s", missing->path, missing->build_id,
				missing->reason);
		else
			cli_say("missing %s: %s", missing->path, missing->reason);
	}
	if (info->missing_count)
		cli_say("point --symfs at a copy of the missing files, or run `pttrace archive` where they are");
	say_warnings(info, warnings_said);
	/* The recorder cannot tell, where the hardware traced more than was chosen. */
	for (size_t i = 0; !info->threads && !info->warning_count && i < info->fact_count; i++)
		if (!strcmp(info->facts[i].key, "only") && info->bytes_read == info->bytes_total)
			cli_say("no calls were recorded: nothing that --only selects ran");
	if (info->gaps)
		cli_say("the trace has %" PRIu64 " %s, where calls are not known; `tree` shows why",
			info->gaps, info->gaps == 1 ? "gap" : "gaps");
}

/* After a run, the program's own output should stay in sight: there is no pager, and a long tree
 * gives way to the summary. Options that shape the tree ask for it. */
static int choose_first_screen(struct viewing *viewing, struct pttrace *trace,
			       struct output *output, struct pttrace_error *error)
{
	const struct view_options *view = &viewing->view;
	int is_long;

	if (!output->is_terminal || viewing->show != view_tree || view->fields || view->srcline ||
	    view->off_cpu)
		return 0;
	is_long = view_tree_is_longer(trace, SHORT_TREE, error);
	output->wants_pager = false;
	if (is_long > 0)
		viewing->show = view_summary;
	return is_long < 0 ? -1 : 0;
}

static void fit_summary(struct viewing *viewing, struct output *output)
{
	size_t rows, columns, spare = viewing->just_recorded ? OUTPUT_ROWS : PROMPT_ROWS;
	struct view_options *view = &viewing->view;

	output->wants_pager = false;
	if (!output_size(output, &rows, &columns))
		return;
	rows = rows < SUMMARY_ROWS_MIN + spare ? SUMMARY_ROWS_MIN : rows - spare;
	view->rows = rows < SUMMARY_ROWS_MAX ? rows : SUMMARY_ROWS_MAX;
	view->columns = columns > SUMMARY_COLUMNS_MIN ? columns : SUMMARY_COLUMNS_MIN;
}

static int run_view(struct viewing *viewing, struct pttrace *trace, struct output *output,
		    struct pttrace_error *error)
{
	if (viewing->is_binary && output->is_terminal)
		return error_set(error, PTTRACE_EINVAL,
				 "this format is binary; name a file with -o");
	if (viewing->just_recorded && choose_first_screen(viewing, trace, output, error) < 0)
		return -1;
	if (viewing->show == view_summary)
		fit_summary(viewing, output);
	return view_run(viewing->show, trace, &viewing->view, &output->sink, error);
}

static int show(struct viewing *viewing, struct pttrace *trace, struct pttrace_error *error)
{
	size_t warnings_said = viewing->just_recorded ? pttrace_info(trace)->warning_count : 0;
	struct output output;
	int result;

	if (is_same_path(viewing->input, viewing->output))
		return error_set(error, PTTRACE_EINVAL,
				 "%s is the recording; write to another file", viewing->output);
	if (output_open(&output, viewing->output, !viewing->no_pager, error) < 0)
		return -1;
	viewing->view.color = viewing->color == COLOR_AUTO ? output_takes_color(&output)
							   : viewing->color == COLOR_ALWAYS;
	result = run_view(viewing, trace, &output, error);
	result = output_close(&output, result, error);
	if (output.reader_left && !output.is_terminal)
		return result;
	if (viewing->has_no_header && !result)
		cli_say("engine: %s", describe_engine(trace).text);
	if (viewing->show == view_summary)
		say_warnings(pttrace_info(trace), warnings_said);
	else if (viewing->show != view_info)
		say_caveats(trace, warnings_said);
	if (viewing->view.other)
		say_caveats(viewing->view.other, 0);
	return result;
}

bool viewing_prepare(struct viewing *viewing)
{
	if (!viewing->input && access(DEFAULT_RECORDING, F_OK) < 0) {
		cli_say("there is no " DEFAULT_RECORDING
			" here; name a recording, or make one with `pttrace record -- PROG`");
		return false;
	}
	if (!viewing->input)
		viewing->input = DEFAULT_RECORDING;
	viewing->trace.size = sizeof(viewing->trace);
	viewing->view.input = strcmp(viewing->input, DEFAULT_RECORDING) ? viewing->input : NULL;
	viewing->trace.subtract_cost = !viewing->raw_times;
	viewing->view.trace = &viewing->trace;
	return true;
}

int viewing_run(struct viewing *viewing)
{
	struct pttrace_error error;
	struct pttrace *trace;
	int result = -1;

	if (!viewing_prepare(viewing))
		return STATUS_FAILURE;
	trace = pttrace_open(viewing->input, &viewing->trace, &error);
	if (viewing->just_recorded && viewing->input_lock >= 0)
		close(viewing->input_lock);
	if (trace && viewing->other_input)
		viewing->view.other = pttrace_open(viewing->other_input, &viewing->trace, &error);
	if (trace && (viewing->view.other || !viewing->other_input))
		result = show(viewing, trace, &error);
	pttrace_close(viewing->view.other);
	pttrace_close(trace);
	return result < 0 ? cli_fail(&error) : 0;
}
