/* The commands that show a recording: the options of each, and its help. */
#include "src/cli/viewing.h"

#include "support/vec.h"

#include <string.h>

#define SLOWEST_MAX 10000
#define LAST_MAX 1000000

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
	status = command.viewing.show ? viewing_run(&command.viewing)
				      : viewing_browse(&command.viewing);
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
	{ "fold", OPTION_FOLD, NULL, 0,
	  "Print repeated calls, and repeated sequences, once, with their count and total" },
	{ "last", OPTION_LAST, "N", 0, "Only each thread's last N calls, with their callers" },
	{ 0 },
};

static void choose_tree(struct argp_state *state, view_fn *show)
{
	struct viewing *viewing = state->input;

	if (viewing->show != view_tree && viewing->show != show)
		argp_error(state, "choose one of --fold, --last and --diff");
	viewing->show = show;
}

static error_t parse_tree(int key, char *arg, struct argp_state *state)
{
	struct viewing *viewing = state->input;

	switch (key) {
	case OPTION_FOLD:
		choose_tree(state, view_fold);
		return 0;
	case OPTION_LAST:
		viewing->view.last = cli_number(state, "--last", arg, 1, LAST_MAX);
		choose_tree(state, view_last);
		return 0;
	default:
		return parse_shared(key, arg, state);
	}
}

const struct argp tree_argp = { tree_options, parse_tree };

static error_t parse_tree_diff(int key, char *arg, struct argp_state *state)
{
	struct viewing *viewing = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = viewing;
		return 0;
	case OPTION_DIFF:
		viewing->other_input = arg;
		choose_tree(state, view_tree_diff);
		return 0;
	case ARGP_KEY_END:
		if (viewing->view.limit && !viewing->other_input)
			argp_error(state, "-n goes with --diff; for the last calls, use --last");
		return 0;
	default:
		return parse_shared(key, arg, state);
	}
}

int tree_command(int argc, char **argv)
{
	static const struct argp_child children[] = { { &tree_argp }, { 0 } };
	static const struct argp_option options[] = {
		{ "diff", OPTION_DIFF, "OTHER", 0,
		  "Show where the calls in FILE and in the recording OTHER part" },
		{ "top", 'n', "N", 0, "With --diff, the first N differences (default: 5)" },
		{ 0 },
	};

	return run_view(argc, argv, view_tree,
			&(struct argp){ options, parse_tree_diff, .children = children },
			"Print every call in order, as an indented, timed tree.\v"
			"Examples:\n"
			"  pttrace tree                     the whole of " DEFAULT_RECORDING "\n"
			"  pttrace tree -t 100us            only calls of 100 us or more\n"
			"  pttrace tree -F 'parse*' -D 3    three levels of the parser\n"
			"  pttrace tree --last 20           what led to a crash\n"
			"  pttrace tree good.data --diff bad.data\n"
			"  pttrace tree --all perf.data     all that perf recorded");
}

int summary_command(int argc, char **argv)
{
	return run_view(
		argc, argv, view_summary, &(struct argp){ 0, parse_shared },
		"Say on one screen how the program ended, where its time went, which calls were unusually slow, and what to run next.\v"
		"Examples:\n"
		"  pttrace summary\n"
		"  pttrace summary --all perf.data    with the insides of system libraries");
}

int tui_command(int argc, char **argv)
{
	return run_view(
		argc, argv, NULL, &(struct argp){ 0, parse_shared },
		"Browse a recording in the terminal: the merged tree, the profile, each function's callers and slowest calls, and every call in order of time. The key ? lists the others.\v"
		"Examples:\n"
		"  pttrace tui\n"
		"  pttrace tui --all perf.data    with the insides of system libraries");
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

/* -D then counts from the chosen functions, not from the outermost frame. */
static void count_levels_from_chosen(struct viewing *viewing)
{
	if (viewing->view.functions) {
		viewing->view.levels = viewing->trace.max_depth;
		viewing->trace.max_depth = 0;
	}
}

static double parse_percent(struct argp_state *state, const char *text)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || end != text + strspn(text, "0123456789.") || end[*end == '%'] ||
	    percent > 100)
		argp_error(state, "--percent-limit takes a number from 0 to 100, not '%s'", text);
	return percent;
}

static error_t parse_graph(int key, char *arg, struct argp_state *state)
{
	struct viewing *viewing = state->input;

	switch (key) {
	case OPTION_PERCENT_LIMIT:
		viewing->view.percent_limit = parse_percent(state, arg);
		return 0;
	case OPTION_CALLERS:
		viewing_append(state, &viewing->view.functions, arg);
		return 0;
	case ARGP_KEY_END:
		count_levels_from_chosen(viewing);
		return 0;
	default:
		return parse_shared(key, arg, state);
	}
}

int graph_command(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "callers", OPTION_CALLERS, "GLOB", 0,
		  "Turn it round: show who called these functions, up to -D levels (default: 32)" },
		{ "percent-limit", OPTION_PERCENT_LIMIT, "P", 0,
		  "Leave out paths with under P% of the time, after merging; -t drops single calls before it" },
		{ "sort", 's', "KEY", 0,
		  "Order children by total (default), self, calls, name or first" },
		{ 0 },
	};

	return run_view(argc, argv, view_graph, &(struct argp){ options, parse_graph },
			"Print the tree merged by call path, with counts and times.\v"
			"Examples:\n"
			"  pttrace graph --percent-limit 1   the paths that matter\n"
			"  pttrace graph -D 4                the top four levels\n"
			"  pttrace graph -F eval             what eval calls, and how often\n"
			"  pttrace graph --callers malloc    who calls malloc");
}

static void choose_report(struct argp_state *state, struct viewing *viewing)
{
	const struct view_options *view = &viewing->view;

	if (view->functions &&
	    (viewing->other_input || view->by != BY_FUNCTION || view->sort || view->limit))
		argp_error(state, "--histogram does not go with --diff, --by, -s or -n");
	if (view->functions)
		viewing->show = view_histogram;
	if (viewing->other_input)
		viewing->show = view_diff;
	viewing->has_no_header = view->format == FORMAT_TSV;
}

static error_t parse_report(int key, char *arg, struct argp_state *state)
{
	static const char *const formats[] = { "table", "tsv", "json", NULL };
	static const char *const groupings[] = { "function", "module", "thread", NULL };
	struct viewing *viewing = state->input;

	switch (key) {
	case OPTION_FORMAT:
		viewing->view.format = cli_choice(state, "--format", arg, formats);
		return 0;
	case OPTION_BY:
		viewing->view.by = cli_choice(state, "--by", arg, groupings);
		return 0;
	case OPTION_HISTOGRAM:
		viewing_append(state, &viewing->view.functions, arg);
		return 0;
	case OPTION_DIFF:
		viewing->other_input = arg;
		return 0;
	case ARGP_KEY_END:
		choose_report(state, viewing);
		return 0;
	default:
		return parse_shared(key, arg, state);
	}
}

int report_command(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "sort", 's', "KEYS", 0,
		  "Order rows by total (default), self, calls, min, mean, p50, p99, max, off-cpu, name or module; later keys break ties" },
		{ "fields", 'f', "LIST", 0, "Columns, named as for -s; +LIST adds to the default" },
		{ "top", 'n', "N", 0, "Only the first N rows" },
		{ "by", OPTION_BY, "WHAT", 0,
		  "A row for each function (default), module or thread" },
		{ "format", OPTION_FORMAT, "FORMAT", 0, "table (default), tsv or json" },
		{ "histogram", OPTION_HISTOGRAM, "GLOB", 0,
		  "Draw the distribution of these functions' durations" },
		{ "diff", OPTION_DIFF, "OTHER", 0,
		  "Show what changed from FILE to the recording OTHER, ordered by total (default), self or calls" },
		{ 0 },
	};

	return run_view(
		argc, argv, view_report, &(struct argp){ options, parse_report },
		"Print the calls and times of each function, from every call and not from samples.\v"
		"Examples:\n"
		"  pttrace report -s self -n 20            where the time went\n"
		"  pttrace report -s max                   which functions had a slow call\n"
		"  pttrace report --histogram parse        how long parse takes\n"
		"  pttrace report old.data --diff new.data");
}

static error_t parse_slowest(int key, char *arg, struct argp_state *state)
{
	struct viewing *viewing = state->input;

	switch (key) {
	case 'n':
		viewing->view.limit = cli_number(state, "-n", arg, 1, SLOWEST_MAX);
		return 0;
	case ARGP_KEY_END:
		/* As a filter, -F would take away the callers. */
		viewing->view.functions = viewing->trace.keep;
		viewing->trace.keep = NULL;
		viewing->trace.seekable = true;
		count_levels_from_chosen(viewing);
		return 0;
	default:
		return parse_shared(key, arg, state);
	}
}

int slowest_command(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "top", 'n', "N", 0, "How many calls to show (default: 10)" },
		{ "fields", 'f', "LIST", 0, "Columns, as for `tree` (default: duration)" },
		{ SRCLINE_OPTION },
		{ 0 },
	};

	return run_view(
		argc, argv, view_slowest, &(struct argp){ options, parse_slowest },
		"Print the longest calls, each with its thread, its callers and what ran inside it. With -F, only calls of those functions are ranked, and -D counts from them.\v"
		"Examples:\n"
		"  pttrace slowest\n"
		"  pttrace slowest -n 3 -F handle_request");
}

static const char *const export_names[] = { "perfetto", "chrome", "folded", "html", NULL };

static const struct export_format {
	view_fn *show;
	const char *suffix;
} export_formats[] = {
	{ view_perfetto, ".pftrace" },
	{ view_chrome, ".json" },
	{ view_folded, ".folded" },
	{ view_html, ".html" },
};

static void choose_export(struct argp_state *state, struct viewing *viewing)
{
	const char *suffix = viewing->output ? strrchr(viewing->output, '.') : NULL;

	for (size_t i = 0; !viewing->show && suffix && i < COUNT_OF(export_formats); i++)
		if (!strcmp(suffix, export_formats[i].suffix))
			viewing->show = export_formats[i].show;
	if (!viewing->show)
		argp_error(state, "choose a format: --format perfetto, chrome, folded or html");
	viewing->is_binary = viewing->show == view_perfetto;
	/* A timeline is drawn on the clock. */
	viewing->raw_times |= viewing->show == view_perfetto || viewing->show == view_chrome;
}

static error_t parse_export(int key, char *arg, struct argp_state *state)
{
	struct viewing *viewing = state->input;

	switch (key) {
	case OPTION_FORMAT:
		viewing->show =
			export_formats[cli_choice(state, "--format", arg, export_names)].show;
		return 0;
	case 'o':
		viewing->output = arg;
		return 0;
	case ARGP_KEY_END:
		choose_export(state, viewing);
		return 0;
	default:
		return parse_shared(key, arg, state);
	}
}

int export_command(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "format", OPTION_FORMAT, "FORMAT", 0,
		  "perfetto, chrome, folded or html; not needed if OUT ends in .pftrace, .json, .folded or .html" },
		{ "output", 'o', "OUT", 0, "Write to this file, not to standard output" },
		{ SRCLINE_OPTION },
		{ 0 },
	};

	return run_view(
		argc, argv, NULL, &(struct argp){ options, parse_export },
		"Write a recording for another viewer: a timeline for Perfetto or Chrome's trace viewer, folded stacks, or one HTML page with a flame graph and the profile.\v"
		"Examples:\n"
		"  pttrace export -o profile.html\n"
		"  pttrace export --format perfetto -t 1us -o trace.pftrace\n"
		"  pttrace export --format folded | flamegraph.pl > flames.svg");
}
