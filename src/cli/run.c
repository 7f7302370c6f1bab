/* pttrace [OPTIONS] -- PROG: records, then prints the tree or the summary. Its help is the
 * program's. */
#include "decoder/filter/ids.h"
#include "src/cli/record.h"
#include "src/cli/viewing.h"

#include "support/vec.h"

#include <stdlib.h>

struct run {
	struct record_args record;
	struct viewing viewing;
};

static const struct argp_child groups[] = {
	{ &record_argp }, { &tree_argp }, { &filter_argp }, { &name_argp }, { &common_argp }, { 0 },
};

/* Now, rather than after a long run. */
static int check_ids(const struct pttrace_options *options, struct pttrace_error *error)
{
	struct ids pids = { 0 }, tids = { 0 };
	bool failed = ids_parse(&pids, "process", options->pids, error) ||
		      ids_parse(&tids, "thread", options->tids, error);

	ids_free(&pids);
	ids_free(&tids);
	return failed ? -1 : 0;
}

static error_t parse_run(int key, char *arg, struct argp_state *state)
{
	struct run *run = state->input;
	struct pttrace_error error;

	(void)arg;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &run->record;
		for (size_t i = 1; groups[i].argp; i++)
			state->child_inputs[i] = &run->viewing;
		return 0;
	case ARGP_KEY_SUCCESS:
		/* Or `pttrace --all tree` would run a program called tree. */
		if (run->record.options.argv && !state->quoted)
			argp_error(state,
				   "a command comes before its options, and a program after --");
		if (view_check_tree(&run->viewing.view, &error) ||
		    check_ids(&run->viewing.trace, &error))
			argp_error(state, "%s", error.message);
		return 0;
	case 'V':
		printf("pttrace %s\n", pttrace_version());
		exit(0);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option options[] = {
	{ "version", 'V', NULL, 0, "Print the version", -1 },
	{ 0 },
};

static const struct argp argp = {
	options,
	parse_run,
	"-- PROG [ARG...]",
	"Show every call and return that a program makes. With no command, run PROG, then print its tree, or on a terminal the summary if the tree is long; the recording stays in " DEFAULT_RECORDING
	".\n\n"
	"Commands, as in `pttrace COMMAND [OPTION...]`:\n"
	"  record    Record a program, or attach to a running one\n"
	"  summary   Say on one screen where the time went, and what stands out\n"
	"  tree      Print every call in order, as a tree\n"
	"  report    Print the calls and times of each function\n"
	"  slowest   Find the longest calls, and what ran inside them\n"
	"  graph     Print the tree merged by call path\n"
	"  tui       Browse all of those in the terminal\n"
	"  events    Print one line for each event, for scripts\n"
	"  export    Write a flame graph page, or a file for Perfetto and others\n"
	"  info      Say what a recording holds\n"
	"  archive   Pack a recording with the code that it needs\n"
	"  doctor    Say which engines work here, and how to get the others\v"
	"Examples:\n"
	"  pttrace -- ./prog            trace ./prog, and print its tree\n"
	"  pttrace -t 1ms -- ./prog     the same, with only calls of 1 ms or more\n"
	"  pttrace report               where the time went in that run\n"
	"  pttrace slowest --help       the options of one command",
	groups,
};

int run_command(int argc, char **argv)
{
	struct run run = { .viewing = { .show = view_tree, .just_recorded = true } };
	struct record_result result;

	argp_err_exit_status = RECORD_FAILED;
	argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &run);
	result = record_run(&run.record);
	run.viewing.input = result.path;
	run.viewing.input_lock = result.lock;
	if (result.saved && viewing_run(&run.viewing) != 0)
		result.status = RECORD_FAILED;
	viewing_free(&run.viewing);
	return result.status;
}
