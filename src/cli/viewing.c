#include "src/cli/viewing.h"

#include "src/cli/output.h"
#include "support/error.h"
#include "support/files.h"

#include <inttypes.h>
#include <unistd.h>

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
	for (size_t i = warnings_said; i < info->warning_count; i++)
		cli_say("%s", info->warnings[i]);
	if (info->gaps)
		cli_say("the trace has %" PRIu64 " %s, where calls are not known; `tree` shows why",
			info->gaps, info->gaps == 1 ? "gap" : "gaps");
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
	if (viewing->is_binary && output.is_terminal)
		result = error_set(error, PTTRACE_EINVAL,
				   "this format is binary; name a file with -o");
	else
		result = view_run(viewing->show, trace, &viewing->view, &output.sink, error);
	result = output_close(&output, result, error);
	if (output.reader_left && !output.is_terminal)
		return result;
	if (viewing->has_no_header && !result)
		cli_say("engine: %s", describe_engine(trace).text);
	if (viewing->show != view_info)
		say_caveats(trace, warnings_said);
	if (viewing->view.other)
		say_caveats(viewing->view.other, 0);
	return result;
}

int viewing_run(struct viewing *viewing)
{
	struct pttrace_error error;
	struct pttrace *trace;
	int result = -1;

	if (!viewing->input && access(DEFAULT_RECORDING, F_OK) < 0) {
		cli_say("there is no " DEFAULT_RECORDING
			" here; name a recording, or make one with `pttrace record -- PROG`");
		return STATUS_FAILURE;
	}
	if (!viewing->input)
		viewing->input = DEFAULT_RECORDING;
	viewing->trace.size = sizeof(viewing->trace);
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
