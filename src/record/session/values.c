#include "src/record/session/values.h"

#include "src/record/session/session.h"
#include "symbolize/signatures.h"
#include "symbolize/values/template.h"

#include <string.h>

/* A function, by its entry or else by its symbol. */
struct subject {
	struct module *module;
	uint64_t entry;
	const char *symbol;
};

/* @number is that of a pattern, or 0. */
static struct signature signature_by(struct selection *selection, unsigned number,
				     struct subject subject)
{
	struct pattern *pattern = number ? &selection->patterns.items[number - 1] : NULL;
	struct signature signature = { 0 };

	if (!pattern)
		return signature;
	signature = subject.symbol
			    ? symbol_signature(subject.module, subject.symbol, pattern->types)
			    : module_signature(subject.module, subject.entry, pattern->types);
	pattern->has_signature |=
		signature.arguments && (*signature.arguments || *signature.result);
	return signature;
}

static void write_signature(struct recorder *recorder, uint32_t number, uint64_t entry,
			    const char *arguments, const char *result)
{
	char payload[NOTE_PAYLOAD_MAX], *end = mempcpy(payload, &entry, sizeof(entry));

	end = stpcpy(stpcpy(end, arguments) + 1, result) + 1;
	perf_writer_note(recorder->writer, NOTE_SIGNATURE, number, payload, end - payload);
}

/* A text such as "?" has no field, but is logged all the same. */
static void list_captures(struct capture_list *list, const char *template, uint32_t tag)
{
	list->tag = tag;
	template_captures(template, list);
	if (*template && !list->count)
		list->items[list->count++] = (struct capture){ .size = 1 };
}

static const struct function_captures *add_signature(struct recorder *recorder, uint64_t entry,
						     const char *arguments, const char *result)
{
	uint32_t *count = &session_of(recorder)->signature_count;
	struct function_captures *captures = NULL;

	if ((*arguments || *result) && strlen(arguments) + strlen(result) <= SIGNATURE_MAX)
		captures = arena_alloc(&recorder->arena, sizeof(*captures));
	if (!captures)
		return NULL;
	write_signature(recorder, ++*count, entry, arguments, result);
	list_captures(&captures->at_entry, arguments, VALUES_TAG(*count, false));
	list_captures(&captures->at_return, result, VALUES_TAG(*count, true));
	return captures;
}

static const struct function_captures *captures_of(struct recorder *recorder,
						   struct selection *selection,
						   const struct code_range *range,
						   struct subject subject)
{
	struct signature whole = signature_by(selection, range->arguments_pattern, subject);
	struct signature own = signature_by(selection, range->result_pattern, subject);
	const char *result = own.result ? own.result : whole.result;
	const struct function_captures *captures =
		add_signature(recorder, subject.entry, whole.arguments ? whole.arguments : "",
			      result ? result : "");

	signature_free(&whole);
	signature_free(&own);
	return captures;
}

const struct function_captures *values_for(struct recorder *recorder, struct selection *selection,
					   struct module *module, const struct code_range *range)
{
	if (!(range->choices & CHOICE_VALUES) || range->start != range->entry || range->flags)
		return NULL;
	return captures_of(recorder, selection, range, (struct subject){ module, range->entry });
}

const struct function_captures *values_for_symbol(struct recorder *recorder,
						  struct selection *selection,
						  struct module *library, const char *symbol)
{
	struct code_range range = selection_of_symbol(selection, library, symbol);

	return captures_of(recorder, selection, &range, (struct subject){ library, 0, symbol });
}

void values_report(struct recorder *recorder, const struct selection *selection)
{
	for (size_t i = 0; i < selection->patterns.count; i++) {
		const struct pattern *pattern = &selection->patterns.items[i];
		bool has_arguments = pattern->choice == CHOICE_ARGUMENTS;
		const char *option = has_arguments ? "-A" : "-R";

		if (!(pattern->choice & CHOICE_VALUES) || pattern->has_signature)
			continue;
		if (!pattern->matched)
			recorder_say(recorder, MESSAGE_WARNING, "%s '%s' matches no function",
				     option, pattern->text);
		else if (!pattern->types)
			recorder_say(
				recorder, MESSAGE_WARNING,
				"%s '%s': the types are not known; build with -g, or give them as in '%s@%sretval/x'",
				option, pattern->text, pattern->text,
				has_arguments ? "arg1/s,arg2," : "");
	}
}
