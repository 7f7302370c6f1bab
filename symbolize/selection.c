#include "symbolize/selection.h"

#include "support/files.h"
#include "support/glob.h"
#include "support/sorted.h"
#include "support/text.h"
#include "symbolize/elf/demangle.h"
#include "symbolize/internal.h"
#include "symbolize/inventory.h"
#include "symbolize/values/signature.h"

#include <stdio.h>

static const char *types_in(enum choice choice, const char *text)
{
	const char *at = strrchr(text, '@');

	if (!at || !(choice & (CHOICE_ARGUMENTS | CHOICE_RESULT)))
		return NULL;
	at++;
	return starts_with(at, "retval") ||
			       (starts_with(at, "arg") && isdigit((unsigned char)at[3])) ||
			       starts_with(at, "fparg")
		       ? at
		       : NULL;
}

bool pattern_has_sound_types(const char *text)
{
	const char *types = types_in(CHOICE_ARGUMENTS, text);

	return !types || signature_by_hand((struct signature_text){ 0 }, types);
}

static bool add_pattern(struct selection *selection, enum choice choice, const char *text)
{
	const char *types = types_in(choice, text);
	struct pattern pattern = { choice, .text = arena_strndup(&selection->arena, text,
								 types ? (size_t)(types - 1 - text)
								       : SIZE_MAX) };
	char real[PATH_MAX];
	struct stat status;
	const char *at;

	if (!pattern.text ||
	    (types && !(pattern.types = arena_strndup(&selection->arena, types, SIZE_MAX))))
		return false;
	text = pattern.text;
	pattern.number = (uint16_t)(selection->patterns.count + 1);
	/* A path may hold an @ too. */
	at = *text == '/' || starts_with(text, "./") ? NULL : strchr(pattern.text, '@');
	pattern.module = at ? at + 1 : pattern.text;
	pattern.function =
		at ? arena_strndup(&selection->arena, text, at - pattern.text) : pattern.text;
	if ((at || strchr(text, '/')) && realpath(pattern.module, real) && !stat(real, &status) &&
	    !S_ISDIR(status.st_mode) &&
	    !(pattern.file = arena_strndup(&selection->arena, real, SIZE_MAX)))
		return false;
	selection->choices |= choice;
	return pattern.function && vec_push(&selection->patterns, pattern);
}

bool selection_add(struct selection *selection, enum choice choice, const char *const *texts)
{
	for (; texts && *texts; texts++)
		if (!add_pattern(selection, choice, *texts))
			return false;
	return true;
}

void selection_free(struct selection *selection)
{
	vec_free(&selection->patterns);
	arena_free(&selection->arena);
	selection->choices = 0;
}

/* libz.so.1.2 also goes by libz.so.1, libz.so and libz. */
static bool file_name_matches(const char *glob, const char *name)
{
	char shorter[NAME_MAX + 1], *suffix, *dot;

	if (glob_matches(glob, name))
		return true;
	snprintf(shorter, sizeof(shorter), "%s", name);
	suffix = strstr(shorter, ".so");
	while (suffix && (dot = strrchr(suffix, '.'))) {
		*dot = '\0';
		if (glob_matches(glob, shorter))
			return true;
	}
	return false;
}

bool pattern_matches_module(const struct pattern *pattern, struct module *module)
{
	const char *path = state_of(module)->origin.path, *soname;

	if (pattern->file && strcmp(pattern->file, path) == 0)
		return true;
	if (strchr(pattern->module, '/'))
		return glob_matches(pattern->module, path);
	if (file_name_matches(pattern->module, module->name))
		return true;
	/* ldd shows this name, which need not begin as the file's does: libc-2.31.so. */
	soname = strstr(module->name, ".so") ? module_file(module)->soname : NULL;
	return soname && file_name_matches(pattern->module, soname);
}

bool pattern_names_module(const struct pattern *pattern)
{
	const char *text = pattern->text;

	return pattern_has_both(pattern) || starts_with(text, "lib") || starts_with(text, "ld-") ||
	       strstr(text, ".so") || strchr(text, '/');
}

static bool reaches_system_libraries(const struct pattern *pattern)
{
	return !pattern->matched_in_program || pattern->choice == CHOICE_SKIP ||
	       pattern_has_both(pattern);
}

bool selection_names_library(const struct selection *selection, enum choice choice,
			     struct module *module)
{
	for (size_t i = 0; i < selection->patterns.count; i++) {
		const struct pattern *pattern = &selection->patterns.items[i];

		if (pattern->choice == choice && reaches_system_libraries(pattern) &&
		    pattern_names_module(pattern) && pattern_matches_module(pattern, module))
			return true;
	}
	return false;
}

enum reach {
	REACH_NOTHING,
	REACH_FUNCTIONS,
	REACH_ALL,
};

static enum reach reach_in(const struct pattern *pattern, struct module *module, bool is_system)
{
	if (is_system && !reaches_system_libraries(pattern))
		return REACH_NOTHING;
	if (strcmp(pattern->text, "*") == 0)
		return REACH_ALL;
	if (!pattern_names_module(pattern) || !pattern_matches_module(pattern, module))
		return pattern_has_both(pattern) ? REACH_NOTHING : REACH_FUNCTIONS;
	return pattern_has_both(pattern) && strcmp(pattern->function, "*") != 0 ? REACH_FUNCTIONS
										: REACH_ALL;
}

bool selection_may_match_library(const struct selection *selection, struct module *module)
{
	for (size_t i = 0; i < selection->patterns.count; i++)
		if (reach_in(&selection->patterns.items[i], module, true) != REACH_NOTHING)
			return true;
	return false;
}

/* @symbol may end in @VERSION. */
static bool symbol_matches(const char *glob, const char *symbol)
{
	size_t length = strcspn(symbol, "@");
	char *copy = symbol[length] ? strndup(symbol, length) : NULL, *shown = NULL;
	bool matches;

	symbol = copy ? copy : symbol;
	matches = glob_matches(glob, symbol);
	if (!matches && may_demangle(symbol))
		shown = demangle(symbol, PTTRACE_DEMANGLE_SIMPLE);
	matches = matches || (shown && glob_matches(glob, shown));
	free(shown);
	free(copy);
	return matches;
}

/* A pattern with types by hand overrules those without. */
static void choose(struct code_range *range, const struct pattern *pattern)
{
	uint16_t *number = pattern->choice == CHOICE_ARGUMENTS ? &range->arguments_pattern
							       : &range->result_pattern;

	if (pattern->choice & (CHOICE_ARGUMENTS | CHOICE_RESULT) && (!*number || pattern->types))
		*number = pattern->number;
	range->choices |= pattern->choice;
}

/* A program may import open as open64. */
static bool alias_matches(const char *glob, struct module *module, const char *symbol)
{
	uint64_t address = module_definition(module, symbol).address;
	struct module_state *state = module_lock(module);
	struct aliases aliases = symbols_at(&state->layout.symbols, address);
	bool matches = false;

	for (size_t i = 0; address && !matches && i < aliases.count; i++)
		matches = symbol_matches(glob, aliases.items[i].name);
	module_unlock(state);
	return matches;
}

struct code_range selection_of_symbol(struct selection *selection, struct module *module,
				      const char *symbol)
{
	struct code_range range = { 0 };

	for (size_t i = 0; i < selection->patterns.count; i++) {
		struct pattern *pattern = &selection->patterns.items[i];
		enum reach reach = reach_in(pattern, module, true);

		if (reach == REACH_ALL || (reach == REACH_FUNCTIONS &&
					   (symbol_matches(pattern->function, symbol) ||
					    alias_matches(pattern->function, module, symbol)))) {
			pattern->matched = true;
			choose(&range, pattern);
		}
	}
	return range;
}

/* Marks only the first range of the function at @entry. Returns whether there is one. */
static bool mark_entry(range_list *ranges, uint64_t entry, const struct pattern *pattern)
{
	struct code_range *range = range_at(ranges, entry);

	if (!range || range->entry != entry || range->flags)
		return false;
	choose(range, pattern);
	return true;
}

static bool mark_by_symbols(struct module_state *module, const struct pattern *pattern,
			    range_list *ranges)
{
	const implementation_list *ifuncs = layout_implementations(&module->layout, &module->file);
	const symbol_list *symbols = &module->layout.symbols;
	bool found = false;

	for (size_t i = 0; i < symbols->count; i++)
		if (!(symbols->items[i].flags & SYMBOL_IFUNC) &&
		    symbol_matches(pattern->function, symbols->items[i].name))
			found |= mark_entry(ranges, symbols->items[i].start, pattern);
	for (size_t i = 0; i < ifuncs->count; i++)
		if (symbol_matches(pattern->function, ifuncs->items[i].ifunc->name))
			found |= mark_entry(ranges, ifuncs->items[i].entry, pattern);
	return found;
}

/* A function without a symbol is named from debug information, or as module+0xADDRESS. */
static bool mark_by_shown_names(struct module_state *module, const struct pattern *pattern,
				range_list *ranges)
{
	struct layout *layout = &module->layout;
	bool found = false;

	for (size_t i = 0; i < layout->chunks.count; i++) {
		struct chunk *chunk = &layout->chunks.items[i];
		const struct function *function;

		if (aliases_best(symbols_at(&layout->symbols, chunk->entry), false))
			continue;
		function = module_function_of(module, chunk);
		if (function && glob_matches(pattern->function, function_shown_name(function)))
			found |= mark_entry(ranges, function->entry, pattern);
	}
	return found;
}

static bool mark_all(const struct pattern *pattern, range_list *ranges)
{
	for (size_t i = 0; i < ranges->count; i++)
		choose(&ranges->items[i], pattern);
	return ranges->count;
}

static bool mark_pattern(const struct pattern *pattern, struct module *module, bool is_system,
			 range_list *ranges)
{
	enum reach reach = reach_in(pattern, module, is_system);
	bool may_be_all = !is_system && !pattern_has_both(pattern);
	struct module_state *state;
	bool found;

	if (reach != REACH_FUNCTIONS)
		return reach == REACH_ALL && mark_all(pattern, ranges);
	may_be_all = may_be_all && pattern_matches_module(pattern, module);
	state = module_lock(module);
	found = mark_by_symbols(state, pattern, ranges);
	if (may_be_all && !found)
		found = mark_all(pattern, ranges);
	/* In a system library, l* would match all nameless code of libc.so.6. */
	else if (!is_system || pattern_has_both(pattern) || strstr(pattern->text, "+0x"))
		found |= mark_by_shown_names(state, pattern, ranges);
	module_unlock(state);
	return found;
}

void selection_mark(struct selection *selection, struct module *module, bool is_program,
		    range_list *ranges)
{
	bool is_system = !is_program && module->flags & (MODULE_SYSTEM | MODULE_LOADER);

	for (size_t i = 0; i < selection->patterns.count; i++) {
		struct pattern *pattern = &selection->patterns.items[i];

		if (mark_pattern(pattern, module, is_system, ranges)) {
			pattern->matched = true;
			pattern->matched_in_program |= !is_system;
		}
	}
	for (size_t i = 0; selection->patterns.count && i < ranges->count; i++) {
		struct code_range *range = &ranges->items[i];
		const struct code_range *first =
			range->entry == range->start ? NULL : range_at(ranges, range->entry);

		if (first)
			range->choices |= first->choices;
	}
}
