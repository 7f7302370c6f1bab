#include "src/cli/record.h"

#include "src/cli/cli.h"
#include "src/cli/snapshot_reach.h"
#include "src/record/host/units.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void show_message(void *context, enum record_message kind, const char *text)
{
	bool *shows_progress = context;

	if (*shows_progress)
		fputs("\r\033[K", stderr);
	*shows_progress = kind == MESSAGE_PROGRESS && *text && isatty(STDERR_FILENO);
	if (*shows_progress)
		fprintf(stderr, "pttrace: %s", text);
	else if (kind != MESSAGE_PROGRESS)
		cli_say("%s%s", kind == MESSAGE_WARNING ? "warning: " : "", text);
}

struct record_result record_run(struct record_args *args)
{
	struct record_options *options = &args->options;
	struct record_result result;
	struct pttrace_error error;
	bool shows_progress = false;
	int failed;

	options->on_message = show_message;
	options->context = &shows_progress;
	failed = recorder_run(options, &result, &error);
	show_message(&shows_progress, MESSAGE_PROGRESS, "");
	options->context = NULL;
	/* The shell would have said this, had the program been its own child. */
	if (failed)
		cli_say("%s", error.message);
	else if (result.signal && result.signal != SIGINT && result.signal != SIGPIPE)
		cli_say("%s was ended by signal %d (%s)", options->argv[0], result.signal,
			strsignal(result.signal));
	if (result.saved && !failed && (options->snapshot || options->trigger))
		say_snapshot_reach(result.path);
	free(args->only);
	free(args->skip);
	free(args->arguments);
	free(args->results);
	free(args->trigger);
	vec_free(&args->pids);
	return result;
}

/* Beside a program without `record`, -t is the view's. */
static error_t parse_own_option(int key, char *arg, struct argp_state *state)
{
	struct record_args *args = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = args;
	if (key != 't')
		return ARGP_ERR_UNKNOWN;
	args->options.min_duration = cli_duration(state, "-t", arg);
	if (!args->options.min_duration)
		argp_error(state, "-t must be more than 0");
	return 0;
}

int record_command(int argc, char **argv)
{
	static const struct argp_child children[] = { { &record_argp }, { 0 } };
	static const struct argp_option options[] = {
		{ "time-filter", 't', "TIME", 0,
		  "Store only calls that take TIME or more, such as 1ms, and their callers", 1 },
		{ 0 },
	};
	static const struct argp argp = {
		options,
		parse_own_option,
		.args_doc = "-- PROG [ARG...]\n-p PID",
		.doc = "Record the calls of a program, or of a running process. The exit status is the program's, or 125 if pttrace fails.\v"
		       "Examples:\n"
		       "  pttrace record -- ./prog                  the whole run\n"
		       "  pttrace record -p 1234 --duration 2s      two seconds of a server\n"
		       "  pttrace record --trigger abort -- ./prog  what led up to a call",
		.children = children,
	};
	struct record_args args = { 0 };
	struct record_result result;
	char size[SIZE_TEXT];

	argp_err_exit_status = RECORD_FAILED;
	argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &args);
	result = record_run(&args);
	if (result.saved && isatty(STDERR_FILENO))
		cli_say("wrote %s to %s", size_text(size, result.size), result.path);
	return result.status;
}
