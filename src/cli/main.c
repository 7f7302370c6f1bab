#include "src/cli/cli.h"

#include "support/vec.h"

#include <string.h>

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "record", record_command },   { "tree", tree_command },
	{ "graph", graph_command },     { "report", report_command },
	{ "slowest", slowest_command }, { "events", events_command },
	{ "info", info_command },       { "export", export_command },
	{ "archive", archive_command }, { "doctor", doctor_command },
	{ "summary", summary_command }, { "tui", tui_command },
};

/* argv[0] is the command's name. */
static int run_named(int argc, char **argv)
{
	static char title[32];

	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		if (!strcmp(*argv, commands[i].name)) {
			snprintf(title, sizeof(title), "pttrace %s", commands[i].name);
			*argv = title;
			return commands[i].run(argc, argv);
		}
	}
	cli_say("'%s' is not a command; see `pttrace --help`, or trace it with `pttrace -- %s`",
		*argv, *argv);
	return STATUS_USAGE;
}

int main(int argc, char **argv)
{
	argp_err_exit_status = STATUS_USAGE;
	if (argc < 2) {
		cli_say("trace a program with `pttrace -- PROG [ARG...]`, or see `pttrace --help`");
		return STATUS_USAGE;
	}
	if (!strcmp(argv[1], "help")) {
		char *help[] = { argc > 2 ? argv[2] : "pttrace", "--help", NULL };

		return argc > 2 ? run_named(2, help) : run_command(2, help);
	}
	if (*argv[1] != '-')
		return run_named(argc - 1, argv + 1);
	*argv = "pttrace";
	return run_command(argc, argv);
}
