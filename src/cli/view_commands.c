/* The commands that show a recording: the options of each, and its help. */
#include "src/cli/viewing.h"

#include "support/vec.h"

#include <string.h>

#define SRCLINE_OPTION "srcline", OPTION_SRCLINE, NULL, 0, "Add the file and line of each call site"
#define OFF_CPU_OPTION "off-cpu", OPTION_OFF_CPU, NULL, 0, "Show when each thread was switched out"

/* Options that mean the same wherever a command lists them. */
static error_t parse_shared(int key, char *arg, struct argp_state *state)
{
	struct viewing *viewing = state->input;

	switch (key) {
	case 'f':
		viewing->view.fields = arg;
		return 0;
	case 's':
		viewing->view.sort = arg;
		return 0;
	case 'n':
		viewing->view.limit = cli_number(state, "-n", arg, 1, 1000000);
		return 0;
	case OPTION_SRCLINE:
		viewing->view.srcline = true;
		return 0;
	case OPTION_OFF_CPU:
		viewing->view.off_cpu = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* A command: its own options come first, then the groups that it shares with others. */
struct command {
	struct viewing viewing;
	const struct argp_child *groups;
};

static error_t parse_command(int key, char *arg, struct argp_state *state)
{
	struct command *command = state->input;

	(void)arg;
	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	for (size_t i = 0; command->groups[i].argp; i++)
		state->child_inputs[i] = &command->viewing;
	return 0;
}

static int parse_and_run(int argc, char **argv, struct command command, const char *doc)
{
	const struct argp argp = { NULL, parse_command, "[FILE]", doc, command.groups };
	int status;

	argp_parse(&argp, argc, argv, 0, NULL, &command);
	status = viewing_run(&command.viewing);
	viewing_free(&command.viewing);
	return status;
}

static int run_view(int argc, char **argv, view_fn *show, const struct argp *own, const char *doc)
{
	const struct argp_child groups[] = {
		{ own }, { &filter_argp }, { &name_argp }, { &input_argp }, { &common_argp }, { 0 },
	};

	return parse_and_run(argc, argv, (struct command){ { show }, groups }, doc);
}

static const struct argp_option tree_options[] = {
	{ .doc = "The tree:", .group = 9 },
	{ "fields", 'f', "LIST", 0,
	  "Columns, from duration, pid, tid, time, elapsed, delta, depth, task and module; or none. The default is duration,tid, and +LIST adds to it" },
	{ SRCLINE_OPTION },
	{ OFF_CPU_OPTION },
	{ 0 },
};

const struct argp tree_argp = { tree_options, parse_shared };

int tree_command(int argc, char **argv)
{
	return run_view(argc, argv, view_tree, &tree_argp,
			"Print every call in order, as an indented, timed tree.\v"
			"Examples:\n"
			"  pttrace tree                     the whole of " DEFAULT_RECORDING "\n"
			"  pttrace tree -t 100us            only calls of 100 us or more\n"
			"  pttrace tree -F 'parse*' -D 3    three levels of the parser\n"
			"  pttrace tree --all perf.data     all that perf recorded");
}

static error_t parse_events(int key, char *arg, struct argp_state *state)
{
	static const char *const formats[] = { "tsv", "json", NULL };
	struct viewing *viewing = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		viewing->trace.time_ordered = viewing->has_no_header = true;
		viewing->view.format = FORMAT_TSV;
		return 0;
	case OPTION_FORMAT:
		viewing->view.format = FORMAT_TSV + cli_choice(state, "--format", arg, formats);
		return 0;
	default:
		return parse_shared(key, arg, state);
	}
}

int events_command(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "format", OPTION_FORMAT, "FORMAT", 0, "tsv (default), or json for JSON Lines" },
		{ SRCLINE_OPTION },
		{ OFF_CPU_OPTION },
		{ 0 },
	};

	return run_view(
		argc, argv, view_events, &(struct argp){ options, parse_events },
		"Print one line for each enter, leave, gap and marker, in order of time: time, pid, tid, kind, depth, function, module and call site.\v"
		"Examples:\n"
		"  pttrace events -F malloc --srcline    where each malloc came from\n"
		"  pttrace events --format json | jq .function");
}

int info_command(int argc, char **argv)
{
	static const struct argp_child groups[] = { { &input_argp }, { &common_argp }, { 0 } };

	return parse_and_run(argc, argv, (struct command){ { view_info }, groups },
			     "Decode a recording, and print what it holds as `key: value` lines.\v"
			     "Examples:\n"
			     "  pttrace info\n"
			     "  pttrace info --elf ./prog --cpu 6/85 trace.bin");
}
