#include "src/cli/cli.h"

#include "support/vec.h"

#include <string.h>

#pragma weak record_command
#pragma weak doctor_command
#pragma weak archive_command
#pragma weak run_command
#pragma weak tree_command
#pragma weak graph_command
#pragma weak report_command
#pragma weak slowest_command
#pragma weak events_command
#pragma weak info_command
#pragma weak export_command

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "record", record_command },   { "tree", tree_command },
	{ "graph", graph_command },     { "report", report_command },
	{ "slowest", slowest_command }, { "events", events_command },
	{ "info", info_command },       { "export", export_command },
	{ "archive", archive_command }, { "doctor", doctor_command },
};

int main(int argc, char **argv)
{
	static char title[32] = "pttrace";

	argp_err_exit_status = STATUS_USAGE;
	for (size_t i = 0; argc > 1 && i < COUNT_OF(commands); i++) {
		if (!strcmp(argv[1], commands[i].name) && commands[i].run) {
			snprintf(title, sizeof(title), "pttrace %s", commands[i].name);
			argv[1] = title;
			return commands[i].run(argc - 1, argv + 1);
		}
	}
	argv[0] = title;
	return run_command ? run_command(argc, argv) : STATUS_USAGE;
}
