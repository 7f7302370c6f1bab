/* What the commands share: messages, exit statuses and option values. */
#pragma once

#include "src/record/record.h"

#include <argp.h>
#include <pttrace/pttrace.h>

enum {
	STATUS_FAILURE = 1,
	STATUS_USAGE = 2,
};

/* Each returns the exit status. argv[0] is "pttrace COMMAND", as argp should print it. */
int record_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int archive_command(int argc, char **argv);
int run_command(int argc, char **argv);
int summary_command(int argc, char **argv);
int tui_command(int argc, char **argv);
int tree_command(int argc, char **argv);
int graph_command(int argc, char **argv);
int report_command(int argc, char **argv);
int slowest_command(int argc, char **argv);
int events_command(int argc, char **argv);
int info_command(int argc, char **argv);
int export_command(int argc, char **argv);

/* Prints "pttrace: TEXT" and a newline to stderr. Control characters, newlines too, and invalid
 * UTF-8 come out as \xNN, so the arguments may be names from a recording. */
void cli_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says the error, and returns STATUS_USAGE for a wrong option or else STATUS_FAILURE. */
int cli_fail(const struct pttrace_error *error);

/* Option values, for argp parsers. A wrong one ends the program through argp_error(), with
 * argp_err_exit_status: STATUS_USAGE unless the command has changed it. */
uint64_t cli_number(struct argp_state *state, const char *option, const char *text, uint64_t least,
		    uint64_t most);
/* Bytes, with an optional K, M or G (powers of 1024). */
uint64_t cli_size(struct argp_state *state, const char *option, const char *text);
/* Nanoseconds, from a number such as 1.5 and a unit: ns, us, ms, s or m. */
uint64_t cli_duration(struct argp_state *state, const char *option, const char *text);
/* The index of @text among @choices, which end with NULL. */
unsigned cli_choice(struct argp_state *state, const char *option, const char *text,
		    const char *const *choices);
/* Appends to a NULL-terminated list, which starts as NULL; free() releases it. */
void cli_append(struct argp_state *state, const char ***list, const char *text);
