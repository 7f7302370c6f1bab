/* The recording half of the command line. */
#pragma once

#include "src/record/record.h"
#include "support/vec.h"

#include <argp.h>

/* All zeros is the defaults. */
struct record_args {
	struct record_options options;
	const char **only, **skip, **arguments, **results;
	char *trigger;
	VEC(pid_t) pids; /* a 0 follows the last */
};

/* Its input is a struct record_args. Parse with ARGP_IN_ORDER: the first word that is not an
 * option begins the program's command line. */
extern const struct argp record_argp;

/* Says what there is to say, and releases @args. */
struct record_result record_run(struct record_args *args);
