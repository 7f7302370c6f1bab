/* The functions of system libraries that --only, -A or -R asked for. Views show these. */
#pragma once

#include "decoder/model/recording.h"
#include "symbolize/selection.h"

struct chosen {
	struct selection selection;
	VEC(range_list) modules; /* by id; empty until needed */
	bool has_seen_program;
};

/* False if memory ran out. */
bool chosen_init(struct chosen *chosen, const struct recording *recording);
void chosen_free(struct chosen *chosen);

/* Returns enum choice bits. @program is the executable of the process that ran @function, or NULL.
 */
unsigned chosen_for(struct chosen *chosen, const struct function *function,
		    const struct module *program);
