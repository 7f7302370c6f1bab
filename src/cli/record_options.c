/* The options of `pttrace record` and of `pttrace -- PROG`. */
#include "src/cli/cli.h"
#include "src/cli/record.h"
#include "src/record/engines/list.h"
#include "symbolize/selection.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define RING_SIZE_MIN (UINT64_C(8) << 10)
#define RING_SIZE_MAX (UINT64_C(4) << 30)
#define MAX_SIZE_MIN (UINT64_C(64) << 10)

enum {
	OPTION_ENGINE = 0x7200,
	OPTION_CHILDREN,
	OPTION_TIMING,
	OPTION_DURATION,
	OPTION_TRIGGER,
	OPTION_ONLY,
	OPTION_SKIP,
	OPTION_PYTHON,
	OPTION_MAX_SIZE,
	OPTION_USER,
	OPTION_MARKERS,
	OPTION_KERNEL,
	OPTION_KERNEL_DEPTH,
	OPTION_KERNEL_FILTER,
	OPTION_SECTIONS,
};

static const struct argp_option option_list[] = {
	{ NULL, 0, NULL, 0, "Recording:", 1 },
	{ "engine", OPTION_ENGINE, "NAME", 0, "auto (the default)" },
	{ "output", 'o', "FILE", 0,
	  "Record to FILE, not " DEFAULT_RECORDING "; an existing one becomes FILE.old" },
	{ "attach", 'p', "PID", 0,
	  "Trace running processes, until Ctrl-C; may be repeated, or be a list such as 7,9" },
	{ "children", OPTION_CHILDREN, NULL, 0,
	  "With -p, also trace the descendants that exist already" },
	{ "duration", OPTION_DURATION, "TIME", 0, "Stop recording after TIME, such as 2s" },
	{ "snapshot", 'S', "SIZE", OPTION_ARG_OPTIONAL,
	  "Keep only the latest SIZE (4M) of each buffer, and save it at the end or on SIGUSR2" },
	{ "trigger", OPTION_TRIGGER, "FUNCTION[>TIME]", 0,
	  "Save a snapshot and stop when FUNCTION is reached, or a call of it has taken longer than TIME" },
	{ "only", OPTION_ONLY, "GLOB", 0, "Trace only these functions or modules" },
	{ "skip", OPTION_SKIP, "GLOB", 0, "Put no probes on these functions" },
	{ "argument", 'A', "GLOB", 0,
	  "Record these functions' arguments and result; GLOB@arg1/s,arg2/x,retval gives the types" },
	{ "retval", 'R', "GLOB", 0, "Record only their result" },
	{ "python", OPTION_PYTHON, NULL, 0,
	  "Show Python frames in place of the interpreter's functions, with native calls under them" },
	{ "timing", OPTION_TIMING, "LEVEL", 0,
	  "coarse, normal or fine; finer times make a larger trace" },
	{ "buffer-size", 'm', "SIZE", 0, "The size of each trace buffer, such as 64M" },
	{ "max-size", OPTION_MAX_SIZE, "SIZE", 0,
	  "Stop recording when the file reaches SIZE (4G)" },
	{ "user", OPTION_USER, "USER", 0,
	  "Run PROG as USER; under sudo, the default is the user who ran sudo" },
	{ NULL, 0, NULL, 0, "Markers and the kernel (these need root):", 2 },
	{ "markers", OPTION_MARKERS, NULL, 0, "Record what the program writes to trace_marker" },
	{ "kernel", OPTION_KERNEL, "NAME", OPTION_ARG_OPTIONAL,
	  "Record the kernel's path: all of it, or below a system call or function" },
	{ "kernel-depth", OPTION_KERNEL_DEPTH, "N", 0, "At most N levels of kernel calls" },
	{ "kernel-filter", OPTION_KERNEL_FILTER, "EXPR", 0,
	  "Only kernel events that match an ftrace filter" },
	{ "sections", OPTION_SECTIONS, "LIST", 0,
	  "Record stretches of preemptoff, irqsoff or locks" },
	{ "all-tasks", 'a', NULL, 0, "Take kernel events from the whole system" },
	{ 0 },
};

static void set_ring_size(struct argp_state *state, const char *option, const char *text)
{
	struct record_options *options = &((struct record_args *)state->input)->options;
	uint64_t size = cli_size(state, option, text + (*text == '='));

	/* perf counts pages here, so a bare small number is a likely mistake. */
	if (size < RING_SIZE_MIN || size > RING_SIZE_MAX)
		argp_error(state, "%s takes a size from 8K to 4G, such as 64M", option);
	for (options->ring_size = RING_SIZE_MIN; options->ring_size < size;)
		options->ring_size *= 2;
}

/* Takes spaces and newlines too, as pidof and pgrep print them. */
static void add_pids(struct argp_state *state, const char *list)
{
	static const char separators[] = ", \n";
	struct record_args *args = state->input;

	do {
		int length = (int)strcspn(list, separators);
		char number[32];

		snprintf(number, sizeof(number), "%.*s", length, list);
		if (!vec_extend(&args->pids, args->pids.count + 2))
			argp_failure(state, RECORD_FAILED, ENOMEM, "-p");
		args->pids.items[--args->pids.count - 1] =
			(pid_t)cli_number(state, "-p", number, 1, INT32_MAX);
		list += length + strspn(list + length, separators);
	} while (*list);
	args->options.pids = args->pids.items;
}

static void add_values(struct argp_state *state, int key, const char *pattern)
{
	struct record_args *args = state->input;

	if (!pattern_has_sound_types(pattern))
		argp_error(
			state,
			"-%c %s: each type is argN, fpargN or retval, with a format from /d /i /u /x /o /c /f /p /s /S and a size in bits, such as arg2/x32",
			key, pattern);
	cli_append(state, key == 'A' ? &args->arguments : &args->results, pattern);
	args->options.arguments = args->arguments;
	args->options.results = args->results;
}

static uint32_t parse_sections(struct argp_state *state, const char *list)
{
	static const char *const names[] = { "preemptoff", "irqsoff", "locks", NULL };
	uint32_t sections = 0;

	do {
		char name[32];
		int length = strcspn(list, ",");

		snprintf(name, sizeof(name), "%.*s", length, list);
		sections |= 1U << cli_choice(state, "--sections", name, names);
		list += length;
	} while (*list++);
	return sections;
}

/* Returns NULL for auto. */
static const char *parse_engine(struct argp_state *state, const char *name)
{
	const char *names[ENGINES_MAX + 2] = { "auto" };

	for (size_t i = 0; record_engines[i]; i++)
		names[i + 1] = record_engines[i]->name;
	return cli_choice(state, "--engine", name, names) ? name : NULL;
}

/* No C++ name has a digit after its last ">". */
static void set_trigger(struct argp_state *state, char *arg)
{
	struct record_args *args = state->input;
	struct record_options *options = &args->options;
	const char *sign = strrchr(arg, '>');
	const char *time = sign ? sign + 1 + strspn(sign + 1, " ") : "";
	size_t length = strlen(arg);

	options->trigger_time = 0;
	if (isdigit((unsigned char)*time) || *time == '.') {
		options->trigger_time = cli_duration(state, "--trigger", time);
		options->trigger_time_text = time;
		for (length = sign - arg; length && arg[length - 1] == ' ';)
			length--;
		if (!length || !options->trigger_time)
			argp_error(
				state,
				"--trigger needs a function and a time above 0, as in 'handle>5ms'");
	}
	free(args->trigger);
	options->trigger = args->trigger = strndup(arg, length);
	if (!args->trigger)
		argp_failure(state, RECORD_FAILED, ENOMEM, "--trigger");
}

static bool records_calls(const char *name)
{
	const struct engine *engine = name ? engine_named(record_engines, name) : NULL;

	return !engine || engine->abilities & ENGINE_CALLS;
}

static void check(struct argp_state *state, const struct record_options *options)
{
	bool has_kernel_events = options->kernel || options->sections;

	if (options->argv && options->pids)
		argp_error(state, "give either a program or -p, not both");
	if (options->min_duration && (options->snapshot || options->trigger))
		argp_error(
			state,
			"-t does not work with -S or --trigger, which keep every call of the latest history");
	if (options->python && (options->pids || options->only || options->min_duration))
		argp_error(state, "--python does not work with %s",
			   options->pids   ? "-p: the hook is loaded as the program starts"
			   : options->only ? "--only; a view's -F or --only-module can filter"
					   : "record -t; --engine python does");
	if (options->children && !options->pids)
		argp_error(state, "--children needs -p; a program's children are always traced");
	if (options->all_tasks && !has_kernel_events)
		argp_error(state, "-a needs --kernel or --sections");
	if (!options->argv && !options->pids && !options->all_tasks)
		argp_error(state, "nothing to record; give -- PROG or -p PID");
	if (!records_calls(options->engine) && !has_kernel_events && !options->markers)
		cli_say("the %s engine records no calls; add --markers, --kernel or --sections",
			options->engine);
}

static error_t parse_kernel_option(int key, char *arg, struct argp_state *state)
{
	struct record_options *options = &((struct record_args *)state->input)->options;

	switch (key) {
	case OPTION_MARKERS:
		options->markers = true;
		return 0;
	case OPTION_KERNEL:
		options->kernel = true;
		options->kernel_target = arg && *arg ? arg : NULL;
		return 0;
	case OPTION_KERNEL_DEPTH:
		options->kernel = true;
		options->kernel_depth = cli_number(state, "--kernel-depth", arg, 1, 1000);
		return 0;
	case OPTION_KERNEL_FILTER:
		options->kernel_filter = arg;
		return 0;
	case OPTION_SECTIONS:
		options->sections |= parse_sections(state, arg);
		return 0;
	case 'a':
		options->all_tasks = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	static const char *const timings[] = { "coarse", "normal", "fine", NULL };
	struct record_args *args = state->input;
	struct record_options *options = &args->options;

	switch (key) {
	case OPTION_ENGINE:
		options->engine = parse_engine(state, arg);
		return 0;
	case 'o':
		options->output = arg;
		return 0;
	case 'p':
		add_pids(state, arg);
		return 0;
	case OPTION_CHILDREN:
		options->children = true;
		return 0;
	case OPTION_DURATION:
		options->duration = cli_duration(state, "--duration", arg);
		if (!options->duration)
			argp_error(state, "--duration must be more than 0");
		return 0;
	case 'S':
		options->snapshot = true;
		if (arg)
			set_ring_size(state, "-S", arg);
		return 0;
	case 'm':
		set_ring_size(state, "-m", arg);
		return 0;
	case OPTION_TRIGGER:
		set_trigger(state, arg);
		return 0;
	case OPTION_ONLY:
		cli_append(state, &args->only, arg);
		options->only = args->only;
		return 0;
	case OPTION_SKIP:
		cli_append(state, &args->skip, arg);
		options->skip = args->skip;
		return 0;
	case 'A':
	case 'R':
		add_values(state, key, arg);
		return 0;
	case OPTION_PYTHON:
		options->python = true;
		return 0;
	case OPTION_TIMING:
		options->timing = TIMING_COARSE + cli_choice(state, "--timing", arg, timings);
		return 0;
	case OPTION_MAX_SIZE:
		options->max_size = cli_size(state, "--max-size", arg);
		if (options->max_size < MAX_SIZE_MIN)
			argp_error(state, "--max-size takes a size of 64K or more");
		return 0;
	case OPTION_USER:
		options->user = arg;
		return 0;
	case ARGP_KEY_ARG:
		options->argv = state->argv + state->next - 1;
		state->next = state->argc;
		return 0;
	case ARGP_KEY_END:
		options->kernel |= options->kernel_filter && !options->sections;
		check(state, options);
		return 0;
	default:
		return parse_kernel_option(key, arg, state);
	}
}

/* Adds the engines' names to the help of --engine. */
static char *filter_help(int key, const char *text, void *input)
{
	char help[256];

	(void)input;
	if (key != OPTION_ENGINE)
		return (char *)text;
	snprintf(help, sizeof(help), "%s", text);
	for (const struct engine *const *engine = record_engines; *engine; engine++)
		snprintf(help + strlen(help), sizeof(help) - strlen(help), "%s%s",
			 engine[1] ? ", " : " or ", (*engine)->name);
	return strdup(help);
}

const struct argp record_argp = { option_list, parse_option, .help_filter = filter_help };
