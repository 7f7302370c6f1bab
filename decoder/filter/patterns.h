/* The globs of one option, and which of them have matched. */
#pragma once

#include "decoder/filter/stage.h"
#include "symbolize/selection.h"

struct patterns {
	const char *option;
	const char *const *globs;
	struct selection parsed;
	bool *matched;
	size_t count;
};

static inline bool any_given(const char *const *globs)
{
	return globs && *globs;
}

/* @globs may be NULL. False if memory ran out. */
bool patterns_init(struct patterns *patterns, const char *option, const char *const *globs);
void patterns_free(struct patterns *patterns);

bool patterns_match_name(struct patterns *patterns, const char *name);

/* Each pattern is taken as MODULE, or as FUNCTION@MODULE. */
bool patterns_match_module(struct patterns *patterns, struct symbolizer *symbolizer,
			   const struct function *function);

/* Nonzero for each function id that a stage has met. */
typedef VEC(uint8_t) function_table;

/* Fills in the entries that only @other has. If memory runs out, it does nothing. */
void absorb_table(function_table *table, const function_table *other);

/* Each names the globs that never matched, and suggests names from @seen. */
void patterns_complain_of_modules(const struct patterns *patterns, struct symbolizer *symbolizer,
				  const function_table *seen, struct complaints *complaints);
/* @recorded also has the functions that are out of scope. */
void patterns_complain_of_names(const struct patterns *patterns, struct symbolizer *symbolizer,
				const function_table *seen, const function_table *recorded,
				struct complaints *complaints);
