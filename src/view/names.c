#include "src/view/names.h"

#include "src/view/text.h"
#include "support/glob.h"
#include "support/lazy.h"
#include "support/printable.h"
#include "support/suggest.h"

#include <jansson.h>

static char *put_escaping(char *at, const char *text, const char *unwanted, const char *format)
{
	for (; *text; text++) {
		if (strchr(unwanted, *text))
			at += sprintf(at, format, *text);
		else
			*at++ = *text;
	}
	return at;
}

/* In ASCII, since JSON allows controls above it that a terminal would obey. */
static char *json_quoted(struct view *view, const char *name)
{
	static struct lazy_library jansson = { "libjansson.so.4", "write JSON" };
	struct pttrace_error error;
	char *valid, *quoted;
	json_t *string;

	if (lazy_load(&jansson, &error) < 0) {
		view_fail(view, error.code, "%s", error.message);
		return NULL;
	}
	valid = valid_utf8(name);
	string = LAZY(&jansson, json_string)(valid);
	quoted = LAZY(&jansson, json_dumps)(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
	LAZY(&jansson, json_delete)(string);
	free(valid);
	return quoted;
}

/* A spreadsheet would take it for a formula, or for the start of a quoted cell. */
static bool upsets_spreadsheets(const char *text)
{
	return strspn(text + strspn(text, " "), "=+-@\"");
}

char *put_name(struct view *view, char *at, const char *name, enum quoting quoting)
{
	char *cut = strndup(name, view->longest_name), *safe = NULL;

	if (cut)
		safe = quoting == QUOTE_JSON ? json_quoted(view, cut) : printable(cut);
	free(cut);
	if (!view_got(view, safe))
		return at;
	if (quoting == QUOTE_TSV && upsets_spreadsheets(safe))
		*at++ = '\'';
	if (quoting == QUOTE_JSON)
		at = put_escaping(at, safe, "<\177", "\\u%04x");
	else if (quoting == QUOTE_FOLDED)
		at = put_escaping(at, safe, ";", "\\x%02x");
	else
		at = stpcpy(at, safe);
	free(safe);
	return at;
}

char *put_place(struct view *view, char *at, const char *file, uint32_t line, enum quoting quoting)
{
	const char *place = arena_printf(&view->arena, "%s:%u", file, line);

	return view_got(view, place) ? put_name(view, at, place, quoting) : at;
}

struct engine_text describe_engine(struct pttrace *trace)
{
	const struct pttrace_info *info = pttrace_info(trace);
	struct engine_text engine;

	if (info->timed && info->slowed)
		snprintf(engine.text, sizeof(engine.text), "%s (times are slowed: %s)",
			 info->engine, info->slowed);
	else
		snprintf(engine.text, sizeof(engine.text), "%s%s", info->engine,
			 info->timed ? "" : " (no timing)");
	return engine;
}

void view_print_engine(struct view *view)
{
	char *at = PUT(paint(view, view->at, DIM), "# engine: ");

	at = put_name(view, at, describe_engine(view->trace).text, QUOTE_TEXT);
	view_commit(view, PUT(paint(view, at, PLAIN), "\n"));
}

int compare_functions(const struct pttrace_function *a, const struct pttrace_function *b)
{
	int order = strcmp(a->name, b->name);

	if (!order)
		order = strcmp(a->module, b->module);
	if (!order)
		order = strcmp(a->file ? a->file : "", b->file ? b->file : "");
	return order ? order : COMPARE(a->line, b->line);
}

static bool same_symbol(const struct symbol *a, const struct symbol *b)
{
	return !compare_functions(&a->function, &b->function) &&
	       !strcmp(a->kernel_stack ? a->kernel_stack : "",
		       b->kernel_stack ? b->kernel_stack : "");
}

/* FNV-1a. */
static uint64_t add_to_hash(uint64_t hash, const char *text)
{
	for (; text && *text; text++)
		hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
	return hash;
}

static const struct symbol *intern(struct view *view, struct symbol key)
{
	static const struct symbol placeholder = { { "", "" } };
	const struct pttrace_function *function = &key.function;
	uint64_t hash = add_to_hash(add_to_hash(function->line, function->name), function->module);
	struct symbol *symbol;

	hash = add_to_hash(add_to_hash(hash, function->file), key.kernel_stack);
	/* Symbols with the same hash take the keys that follow. */
	for (; (symbol = map_get(&view->symbol_by_hash, hash)); hash++)
		if (same_symbol(symbol, &key))
			return symbol;
	symbol = arena_alloc(&view->arena, sizeof(*symbol));
	if (!view_got(view, symbol && vec_push(&view->symbols, symbol)))
		return &placeholder;
	*symbol = key;
	symbol->index = view->symbols.count - 1;
	view_got(view, map_put(&view->symbol_by_hash, hash, symbol));
	return symbol;
}

const struct symbol *view_intern(struct view *view, struct pttrace_function function)
{
	return intern(view, (struct symbol){ function, .id = NO_FUNCTION,
					     .kind = PTTRACE_FUNCTION_LABEL });
}

const struct symbol *view_learn(struct view *view, uint32_t id)
{
	const struct pttrace_function_details *details = pttrace_function_details(view->trace, id);
	struct symbol key = { pttrace_function(view->trace, id), .id = id };
	const struct symbol *symbol;

	if (view_got(view, details)) {
		key.kind = details->kind;
		key.lacks_symbol = details->kind == PTTRACE_FUNCTION_NATIVE && details->address &&
				   !details->symbol;
		key.kernel_stack = details->kernel_stack;
	}
	symbol = intern(view, key);
	if (view_reach(view, &view->symbol_by_id, id))
		view->symbol_by_id.items[id] = symbol;
	return symbol;
}

const struct symbol *view_adopt(struct view *view, const struct symbol *symbol)
{
	return symbol->id == NO_FUNCTION ? intern(view, *symbol) : view_symbol(view, symbol->id);
}

const struct symbol *view_gap_symbol(struct view *view)
{
	return view_intern(view, (struct pttrace_function){ "[gap]", "" });
}

bool view_is_chosen(const struct view *view, const struct symbol *symbol)
{
	return glob_matches_any(view->options->functions, symbol->function.name);
}

void view_none_chosen(struct view *view)
{
	struct suggestions near = suggestions_for(view->options->functions[0]);

	for (size_t i = 0; i < view->symbols.count; i++)
		suggest_offer(&near, view->symbols.items[i]->function.name);
	view_fail(view, PTTRACE_EUNAVAILABLE, "no function matches '%s'%s", near.wanted,
		  suggest_text(&near));
}

const struct label *label_keep(struct view *view, const char *end)
{
	static const struct label placeholder;
	size_t size = end - view->scratch;
	struct label *label =
		arena_alloc(&view->arena, sizeof(*label) + size / LABEL_STRIDE * LABEL_STRIDE);

	if (!view_got(view, label))
		return &placeholder;
	label->size = size;
	memcpy((char *)label + offsetof(struct label, text), view->scratch, size);
	return label;
}

char *compose_name(struct view *view, char *at, const struct pttrace_function *function)
{
	return put_name(view, at, function->name, QUOTE_TEXT);
}

static const struct label *add_label(struct view *view, struct labels *labels, uint32_t index,
				     struct pttrace_function function)
{
	const struct label *label =
		label_keep(view, labels->compose(view, view->scratch, &function));

	if (view_reach(view, &labels->by_id, index))
		labels->by_id.items[index] = label;
	return label;
}

const struct label *labels_add(struct view *view, struct labels *labels, uint32_t id)
{
	return add_label(view, labels, id, pttrace_function(view->trace, id));
}

const struct label *labels_of_symbol(struct view *view, struct labels *labels, uint32_t index)
{
	if (index < labels->by_id.count && labels->by_id.items[index])
		return labels->by_id.items[index];
	return add_label(view, labels, index, view->symbols.items[index]->function);
}

const struct label *site_labels_add(struct view *view, struct site_labels *labels,
				    const struct pttrace_site *site)
{
	struct pttrace_location location =
		pttrace_locate(view->trace, site, view->options->srcline);
	const struct label *label =
		label_keep(view, labels->compose(view, view->scratch, &location));

	view_got(view, map_put(&labels->by_site, (uintptr_t)site, (void *)label));
	return label;
}
