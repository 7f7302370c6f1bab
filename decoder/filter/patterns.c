#include "decoder/filter/patterns.h"

#include "support/glob.h"
#include "support/suggest.h"

bool patterns_init(struct patterns *patterns, const char *option, const char *const *globs)
{
	*patterns = (struct patterns){ option, globs };
	while (globs && globs[patterns->count])
		patterns->count++;
	patterns->matched = calloc(patterns->count + 1, sizeof(bool));
	return patterns->matched && selection_add(&patterns->parsed, CHOICE_ONLY, globs);
}

void patterns_free(struct patterns *patterns)
{
	free(patterns->matched);
	selection_free(&patterns->parsed);
}

bool patterns_match_name(struct patterns *patterns, const char *name)
{
	bool any = false;

	for (size_t i = 0; i < patterns->count; i++)
		if (glob_matches(patterns->globs[i], name))
			any = patterns->matched[i] = true;
	return any;
}

bool patterns_match_module(struct patterns *patterns, struct symbolizer *symbolizer,
			   const struct function *function)
{
	bool any = false;

	for (size_t i = 0; i < patterns->count; i++) {
		const struct pattern *pattern = &patterns->parsed.patterns.items[i];

		if (pattern_matches_module(pattern, function->module) &&
		    (!pattern_has_both(pattern) ||
		     glob_matches(pattern->function,
				  symbolizer_describe(symbolizer, function->id).name)))
			any = patterns->matched[i] = true;
	}
	return any;
}

void patterns_complain_of_modules(const struct patterns *patterns, struct symbolizer *symbolizer,
				  const function_table *seen, struct complaints *complaints)
{
	for (size_t i = 0; i < patterns->count; i++) {
		struct suggestions near = suggestions_for(patterns->globs[i]);

		if (patterns->matched[i])
			continue;
		for (uint32_t id = 0; id < seen->count; id++) {
			const struct module *module =
				seen->items[id] ? symbolizer_function(symbolizer, id)->module
						: NULL;

			if (module)
				suggest_offer(&near, module->name);
		}
		complain(complaints, "%s '%s' matches no module that ran%s", patterns->option,
			 near.wanted, suggest_text(&near));
	}
}

/* The first by name, since ids differ from run to run. Its name is NULL if there is none. */
static struct pttrace_function find_match(const char *glob, struct symbolizer *symbolizer,
					  const function_table *table)
{
	struct pttrace_function first = { 0 };

	for (uint32_t id = 0; id < table->count; id++) {
		if (!table->items[id])
			continue;

		struct pttrace_function function = symbolizer_describe(symbolizer, id);

		if (glob_matches(glob, function.name) &&
		    (!first.name || strcmp(function.name, first.name) < 0))
			first = function;
	}
	return first;
}

void patterns_complain_of_names(const struct patterns *patterns, struct symbolizer *symbolizer,
				const function_table *seen, const function_table *recorded,
				struct complaints *complaints)
{
	for (size_t i = 0; i < patterns->count; i++) {
		struct suggestions near = suggestions_for(patterns->globs[i]);

		if (patterns->matched[i])
			continue;

		struct pttrace_function folded = find_match(near.wanted, symbolizer, recorded);

		if (folded.name) {
			complain(complaints,
				 "%s '%s' matches nothing in scope, but %s ran in %s; add --all",
				 patterns->option, near.wanted, folded.name, folded.module);
			continue;
		}
		for (uint32_t id = 0; id < seen->count; id++)
			if (seen->items[id])
				suggest_offer(&near, symbolizer_describe(symbolizer, id).name);
		complain(complaints, "%s '%s' matches no function that ran%s", patterns->option,
			 near.wanted, suggest_text(&near));
	}
}

void absorb_table(function_table *table, const function_table *other)
{
	if (vec_extend(table, other->count))
		for (size_t i = 0; i < other->count; i++)
			table->items[i] = table->items[i] ? table->items[i] : other->items[i];
}
