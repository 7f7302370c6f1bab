/* The functions of system libraries that `record --only` asked for. Views do not fold these. */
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

/* @program is the executable of the process that ran @function, or NULL. */
bool chosen_has(struct chosen *chosen, const struct function *function,
		const struct module *program);
