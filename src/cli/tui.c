/* pttrace tui: what the terminal browser needs from the command line. */
#include "src/cli/output.h"
#include "src/cli/viewing.h"
#include "src/view/browser/browser.h"
#include "support/error.h"
#include "support/vec.h"

#include <libiberty/libiberty.h>
#include <string.h>
#include <unistd.h>

/* One line of filters that the user typed. The options point into its words. */
struct typed_filters {
	char **words;
	struct viewing viewing;
};

struct tui {
	VEC(struct typed_filters) typed;
};

struct filter_parser {
	struct viewing *viewing;
	FILE *messages;
};

/* Mistakes go to a buffer, since the browser has the terminal. */
static error_t parse_typed(int key, char *arg, struct argp_state *state)
{
	struct filter_parser *parser = state->input;

	if (key == ARGP_KEY_INIT) {
		state->child_inputs[0] = parser->viewing;
		state->err_stream = parser->messages;
	} else if (key == ARGP_KEY_ARG) {
		argp_error(state, "'%s' is not a filter; for example, type -F %s", arg, arg);
	} else {
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static int parse_words(struct typed_filters *typed, struct pttrace_error *error)
{
	static const struct argp_child children[] = { { &filter_argp }, { 0 } };
	static const struct argp argp = { NULL, parse_typed, .children = children };
	char message[sizeof(error->message)] = "";
	struct filter_parser parser = { &typed->viewing,
					fmemopen(message, sizeof(message) - 1, "w") };
	FILE *usual = stderr;

	if (!parser.messages)
		return error_nomem(error);
	/* getopt reports unknown options there, whatever argp is told. */
	stderr = parser.messages;
	argp_parse(&argp, countargv(typed->words), typed->words, ARGP_NO_EXIT | ARGP_NO_HELP, NULL,
		   &parser);
	stderr = usual;
	fclose(parser.messages);
	return *message ? error_set(error, PTTRACE_EINVAL, "%.*s", (int)strcspn(message, "\n"),
				    message)
			: 0;
}

static int parse_filters(void *context, const char *text, struct pttrace_options *trace,
			 struct pttrace_error *error)
{
	struct tui *tui = context;
	struct typed_filters *typed;
	const struct pttrace_options *from;
	size_t size = strlen(text);
	char *line;

	/* buildargv() makes an empty word of trailing blanks. */
	while (size && text[size - 1] == ' ')
		size--;
	if (!vec_push(&tui->typed, (struct typed_filters){ 0 }) ||
	    asprintf(&line, "filters%s%.*s", size ? " " : "", (int)size, text) < 0)
		return error_nomem(error);
	typed = &tui->typed.items[tui->typed.count - 1];
	typed->words = buildargv(line);
	free(line);
	if (parse_words(typed, error) < 0)
		return -1;
	from = &typed->viewing.trace;
	trace->all = from->all;
	trace->modules = from->modules;
	trace->only_modules = from->only_modules;
	trace->keep = from->keep;
	trace->drop = from->drop;
	trace->hide = from->hide;
	trace->max_depth = from->max_depth;
	trace->min_duration = from->min_duration;
	trace->from = from->from;
	trace->to = from->to;
	trace->tids = from->tids;
	trace->pids = from->pids;
	return 0;
}

static void print_command(void *context, const char *command)
{
	(void)context;
	puts(command);
}

int viewing_browse(struct viewing *viewing)
{
	struct tui tui = { 0 };
	const struct browser_client client = { parse_filters, print_command, &tui };
	struct pttrace_error error;
	int result;

	if (!viewing_prepare(viewing))
		return STATUS_FAILURE;
	viewing->view.color = viewing->color == COLOR_AUTO
				      ? output_takes_color(&(struct output){ .fd = STDOUT_FILENO,
									     .is_terminal = true })
				      : viewing->color == COLOR_ALWAYS;
	result = browser_run(viewing->input, &viewing->view, &client, &error);
	for (size_t i = 0; i < tui.typed.count; i++) {
		freeargv(tui.typed.items[i].words);
		viewing_free(&tui.typed.items[i].viewing);
	}
	vec_free(&tui.typed);
	return result < 0 ? cli_fail(&error) : 0;
}
