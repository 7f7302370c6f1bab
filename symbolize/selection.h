/* The one matcher for options that name functions or modules. A pattern is one of:
 *
 *   FUNCTION         a glob, for the shown name or any symbol of a function
 *   MODULE           a glob, for a file's name with or without its ".so.1.2", or for its path
 *   FUNCTION@MODULE  both
 *
 * For -A and -R, types such as @arg1/s,retval may follow. docs/symbols.md has the rules that tell
 * the first two apart. */
#pragma once

#include "support/arena.h"
#include "symbolize/ranges.h"

/* The options that a pattern can come from. */
enum choice {
	CHOICE_ONLY = 1 << 0,
	CHOICE_SKIP = 1 << 1,
	CHOICE_TRIGGER = 1 << 2,
	CHOICE_ARGUMENTS = 1 << 3,
	CHOICE_RESULT = 1 << 4,
};

struct pattern {
	enum choice choice;
	uint16_t number; /* in the selection, from 1 */
	const char *text;
	const char *function, *module; /* both are @text if it has no @ */
	const char *file;              /* the real path, if @module names a file that exists */
	const char *types;             /* for -A and -R, if they are given by hand */
	bool has_signature;            /* for the recorder to note that they led to one */
	bool matched;                  /* in any module so far */
	bool matched_in_program;       /* or in one of the program's own libraries */
};

/* Whether it is FUNCTION@MODULE. */
static inline bool pattern_has_both(const struct pattern *pattern)
{
	return pattern->module != pattern->text;
}

/* All zeros is an empty one. For one thread at a time. */
struct selection {
	VEC(struct pattern) patterns;
	unsigned choices; /* of all patterns */
	struct arena arena;
};

/* @texts ends with NULL, or is NULL. The texts are copied. False if memory ran out. */
bool selection_add(struct selection *selection, enum choice choice, const char *const *texts);
void selection_free(struct selection *selection);

/* Sets .choices in the @ranges of @module, as module_ranges() gave them. A pattern that has matched
 * in the program's own code no longer matches in system libraries, unless it is for --skip, so
 * give the program's modules first. @is_program says that the module is a process's executable. */
void selection_mark(struct selection *selection, struct module *module, bool is_program,
		    range_list *ranges);

/* The same for a function of a system library that is known only by a symbol, such as an import.
 * The result has no addresses. */
struct code_range selection_of_symbol(struct selection *selection, struct module *module,
				      const char *symbol);

/* Whether --only and --skip leave code with these @choices to be traced. */
static inline bool selection_traces(const struct selection *selection, unsigned choices)
{
	return !(choices & CHOICE_SKIP) && (choices | ~selection->choices) & CHOICE_ONLY;
}

/* False if selection_mark() would mark nothing in this system library, so it need not be read. */
bool selection_may_match_library(const struct selection *selection, struct module *module);

/* Whether a pattern of @choice names this system library, whole or after its @. */
bool selection_names_library(const struct selection *selection, enum choice choice,
			     struct module *module);

/* Whether @pattern, taken as MODULE or by the part after its @, matches. */
bool pattern_matches_module(const struct pattern *pattern, struct module *module);

/* Whether it has an @, or else looks like the name or path of a library. */
bool pattern_names_module(const struct pattern *pattern);

/* False if the text ends in types by hand that cannot be read. */
bool pattern_has_sound_types(const char *text);
