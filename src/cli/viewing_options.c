#include "src/cli/viewing.h"

#include <stdlib.h>
#include <string.h>

#define THREADS_MAX 1024

void viewing_append(struct argp_state *state, const char *const **list, const char *text)
{
	const char **items = (const char **)*list;

	cli_append(state, &items, text);
	*list = items;
}

void viewing_free(struct viewing *viewing)
{
	free((void *)viewing->trace.elf);
	free((void *)viewing->trace.raw);
	free((void *)viewing->trace.modules);
	free((void *)viewing->trace.only_modules);
	free((void *)viewing->trace.keep);
	free((void *)viewing->trace.drop);
	free((void *)viewing->trace.hide);
	free((void *)viewing->trace.tids);
	free((void *)viewing->trace.pids);
	free((void *)viewing->view.functions);
}

static error_t parse_input(int key, char *arg, struct argp_state *state)
{
	struct viewing *viewing = state->input;
	struct pttrace_options *trace = &viewing->trace;

	switch (key) {
	case 'i':
	case ARGP_KEY_ARG:
		if (viewing->input)
			argp_error(state, "'%s' and '%s': name one recording", viewing->input, arg);
		viewing->input = arg;
		return 0;
	case OPTION_SYMFS:
		trace->symfs = arg;
		return 0;
	case OPTION_ELF:
		viewing_append(state, &trace->elf, arg);
		return 0;
	case OPTION_RAW:
		viewing_append(state, &trace->raw, arg);
		return 0;
	case OPTION_MAPS:
		trace->maps = arg;
		return 0;
	case OPTION_CPU:
		trace->cpu = arg;
		return 0;
	case OPTION_MTC_FREQ:
		trace->mtc_freq = cli_number(state, "--mtc-freq", arg, 0, 15);
		return 0;
	case OPTION_NOM_FREQ:
		trace->nom_freq = cli_number(state, "--nom-freq", arg, 0, UINT8_MAX);
		return 0;
	case OPTION_CPUID_EAX:
		trace->cpuid_0x15_eax = cli_number(state, "--cpuid-0x15.eax", arg, 0, UINT32_MAX);
		return 0;
	case OPTION_CPUID_EBX:
		trace->cpuid_0x15_ebx = cli_number(state, "--cpuid-0x15.ebx", arg, 0, UINT32_MAX);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option input_options[] = {
	{ .doc = "Input:", .group = 20 },
	{ "input", 'i', "FILE", 0,
	  "The recording, if not " DEFAULT_RECORDING "; - is standard input" },
	{ "symfs", OPTION_SYMFS, "DIR", 0, "Look for the recorded files under DIR" },
	{ .doc = "Raw AUX dumps:", .group = 21 },
	{ "elf", OPTION_ELF, "FILE[:BASE]", 0, "Code from an ELF file, loaded at BASE" },
	{ "raw", OPTION_RAW, "FILE[:FROM[-TO]]:BASE", 0, "Code from the bytes of a file" },
	{ "maps", OPTION_MAPS, "FILE", 0, "Code as listed in a saved /proc/PID/maps" },
	{ "cpu", OPTION_CPU, "F/M[/S]", 0, "The family, model and stepping of the CPU" },
	{ "mtc-freq", OPTION_MTC_FREQ, "N", 0, "The MTC frequency of the recording" },
	{ "nom-freq", OPTION_NOM_FREQ, "N", 0, "The CPU's nominal frequency ratio" },
	{ "cpuid-0x15.eax", OPTION_CPUID_EAX, "N", 0,
	  "The denominator of the TSC to crystal ratio" },
	{ "cpuid-0x15.ebx", OPTION_CPUID_EBX, "N", 0, "The numerator of that ratio" },
	{ 0 },
};

const struct argp input_argp = { input_options, parse_input };

static void parse_range(struct argp_state *state, char *text, struct pttrace_options *trace)
{
	char *to = strchr(text, '~');

	if (!to) {
		argp_error(state, "-r takes FROM~TO, such as 10ms~12ms, 1s~ or ~1s, not '%s'",
			   text);
		return;
	}
	*to++ = '\0';
	trace->from = *text ? cli_duration(state, "-r", text) : 0;
	trace->to = *to ? cli_duration(state, "-r", to) : 0;
	if (*to && trace->to <= trace->from)
		argp_error(state, "-r: the range from %s to %s is empty", *text ? text : "0", to);
}

static void add_ids(struct argp_state *state, const char **list, const char *ids)
{
	char *longer;

	if (asprintf(&longer, "%s%s%s", *list ? *list : "", *list ? "," : "", ids) < 0) {
		argp_failure(state, STATUS_FAILURE, ENOMEM, "too many options");
		return;
	}
	free((void *)*list);
	*list = longer;
}

static error_t parse_filter(int key, char *arg, struct argp_state *state)
{
	struct pttrace_options *trace = &((struct viewing *)state->input)->trace;

	switch (key) {
	case 'F':
		viewing_append(state, &trace->keep, arg);
		return 0;
	case 'N':
		viewing_append(state, &trace->drop, arg);
		return 0;
	case 'H':
		viewing_append(state, &trace->hide, arg);
		return 0;
	case 'D':
		trace->max_depth = cli_number(state, "-D", arg, 1, INT32_MAX);
		return 0;
	case 't':
		trace->min_duration = cli_duration(state, "-t", arg);
		return 0;
	case 'r':
		parse_range(state, arg, trace);
		return 0;
	case OPTION_ALL:
		trace->all = true;
		return 0;
	case OPTION_MODULE:
		viewing_append(state, &trace->modules, arg);
		return 0;
	case OPTION_ONLY_MODULE:
		viewing_append(state, &trace->only_modules, arg);
		return 0;
	case OPTION_TID:
		add_ids(state, &trace->tids, arg);
		return 0;
	case OPTION_PID:
		add_ids(state, &trace->pids, arg);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option filter_options[] = {
	{ .doc = "Filters (those that take a GLOB or a LIST can be repeated):", .group = 10 },
	{ "filter", 'F', "GLOB", 0, "Only these functions, and what they call" },
	{ "notrace", 'N', "GLOB", 0, "Not these functions, nor what they call" },
	{ "hide", 'H', "GLOB", 0, "Not these functions; what they call moves up" },
	{ "depth", 'D', "N", 0, "Only N levels of calls" },
	{ "time-filter", 't', "TIME", 0, "Only calls at least this long, such as 100us" },
	{ "time-range", 'r', "FROM~TO", 0,
	  "Only this stretch, counted from the start of the trace, such as 10ms~12ms or 1s~" },
	{ "tid", OPTION_TID, "LIST", 0, "Only these threads, such as 7,10-12" },
	{ "pid", OPTION_PID, "LIST", 0, "Only these processes" },
	{ "only-module", OPTION_ONLY_MODULE, "GLOB", 0, "Only the functions of these modules" },
	{ "module", OPTION_MODULE, "GLOB", 0, "Also show the insides of these system libraries" },
	{ "all", OPTION_ALL, NULL, 0,
	  "Show all that was recorded: system libraries and start-up too" },
	{ 0 },
};

const struct argp filter_argp = { filter_options, parse_filter };

static error_t parse_name(int key, char *arg, struct argp_state *state)
{
	static const char *const styles[] = { "simple", "full", "no", NULL };
	struct viewing *viewing = state->input;

	switch (key) {
	case OPTION_DEMANGLE:
		viewing->trace.demangle = cli_choice(state, "--demangle", arg, styles);
		viewing->view.signatures = viewing->trace.demangle == PTTRACE_DEMANGLE_FULL;
		return 0;
	case OPTION_INLINE:
		viewing->trace.inlines = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option name_options[] = {
	{ .doc = "Names:", .group = 11 },
	{ "demangle", OPTION_DEMANGLE, "STYLE", 0,
	  "C++ and Rust names: simple (default), full or no" },
	{ "inline", OPTION_INLINE, NULL, 0,
	  "Show the inlined functions that calls were made from" },
	{ 0 },
};

const struct argp name_argp = { name_options, parse_name };

static error_t parse_common(int key, char *arg, struct argp_state *state)
{
	static const char *const colors[] = { "auto", "always", "never", NULL };
	struct viewing *viewing = state->input;

	switch (key) {
	case 'j':
		viewing->trace.threads = cli_number(state, "-j", arg, 1, THREADS_MAX);
		return 0;
	case OPTION_COLOR:
		viewing->color = cli_choice(state, "--color", arg, colors);
		return 0;
	case OPTION_RAW_TIMES:
		viewing->raw_times = true;
		return 0;
	case OPTION_NO_PAGER:
		viewing->no_pager = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option common_options[] = {
	{ .doc = "General:", .group = 30 },
	{ "jobs", 'j', "N", 0, "Decode on N threads (default: one for each core)" },
	{ "raw-times", OPTION_RAW_TIMES, NULL, 0,
	  "Show durations as measured, with the tracer's cost in them" },
	{ "color", OPTION_COLOR, "WHEN", 0, "auto (default), always or never" },
	{ "no-pager", OPTION_NO_PAGER, NULL, 0, "Do not use PAGER, or less, on a terminal" },
	{ 0 },
};

const struct argp common_argp = { common_options, parse_common };
