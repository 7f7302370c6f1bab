#include "decoder/filter/chosen.h"

#include "decoder/perfdata/note.h"

#include <string.h>

static bool add_patterns(struct selection *selection, enum choice choice, const char *list)
{
	for (const char *end; (end = strstr(list, FACT_LIST_SEPARATOR)) || *list;) {
		size_t length = end ? (size_t)(end - list) : strlen(list);
		const char *texts[] = { arena_strndup(&selection->arena, list, length), NULL };

		if (!texts[0] || !selection_add(selection, choice, texts))
			return false;
		list += length + (end ? strlen(FACT_LIST_SEPARATOR) : 0);
	}
	return true;
}

bool chosen_init(struct chosen *chosen, const struct recording *recording)
{
	static const struct {
		const char *key;
		enum choice choice;
	} lists[] = { { "only", CHOICE_ONLY },
		      { "arguments", CHOICE_ARGUMENTS },
		      { "results", CHOICE_RESULT } };

	*chosen = (struct chosen){ 0 };
	for (size_t i = 0; i < recording->facts.count; i++) {
		const struct pttrace_fact *fact = &recording->facts.items[i];

		for (size_t j = 0; j < COUNT_OF(lists); j++)
			if (strcmp(fact->key, lists[j].key) == 0 &&
			    !add_patterns(&chosen->selection, lists[j].choice, fact->value))
				return false;
	}
	return true;
}

static void forget_modules(struct chosen *chosen)
{
	for (size_t i = 0; i < chosen->modules.count; i++)
		vec_free(&chosen->modules.items[i]);
}

void chosen_free(struct chosen *chosen)
{
	forget_modules(chosen);
	vec_free(&chosen->modules);
	selection_free(&chosen->selection);
}

static const range_list *marked_ranges(struct chosen *chosen, struct module *module,
				       bool is_program)
{
	range_list *ranges;

	if (!vec_extend(&chosen->modules, (size_t)module->id + 1))
		return NULL;
	ranges = &chosen->modules.items[module->id];
	if (!ranges->count && module_ranges(module, ranges))
		selection_mark(&chosen->selection, module, is_program, ranges);
	return ranges;
}

static unsigned choices_of(struct chosen *chosen, const struct function *function)
{
	const struct code_range *range;
	const range_list *ranges;

	if (!selection_may_match_library(&chosen->selection, function->module))
		return 0;
	if (function->flags & FUNCTION_NO_CODE)
		return selection_of_symbol(&chosen->selection, function->module,
					   function_mangled_name(function))
			.choices;
	ranges = marked_ranges(chosen, function->module, false);
	range = ranges ? range_at(ranges, function->entry) : NULL;
	return range ? range->choices : 0;
}

unsigned chosen_for(struct chosen *chosen, const struct function *function,
		    const struct module *program)
{
	unsigned choices = choices_of(chosen, function);

	if (!choices || chosen->has_seen_program || !program)
		return choices;
	/* A match in the program overrules this one. Looking for it is slow, so it comes last. */
	chosen->has_seen_program = true;
	marked_ranges(chosen, (struct module *)program, true);
	forget_modules(chosen);
	return choices_of(chosen, function);
}
