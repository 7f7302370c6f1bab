/* From function ids to symbols and to text, with the work done once for each. */
#pragma once

#include "src/view/view.h"
#include "support/map.h"

enum quoting {
	QUOTE_TEXT,   /* for terminals */
	QUOTE_TSV,    /* the same, and never a formula */
	QUOTE_FOLDED, /* the same as text, without semicolons */
	QUOTE_JSON,   /* a string in quotes that is also safe in a script element */
};

char *put_name(struct view *view, char *at, const char *name, enum quoting quoting);

/* "file:line", escaped as one name. */
char *put_place(struct view *view, char *at, const char *file, uint32_t line, enum quoting quoting);

/* The header line that names the engine. */
void view_print_engine(struct view *view);

/* None of these returns NULL: if memory runs out, they fail the view and give a placeholder. */
const struct symbol *view_intern(struct view *view, struct pttrace_function function);
const struct symbol *view_learn(struct view *view, uint32_t id);
/* The same symbol as another view's of the same trace. */
const struct symbol *view_adopt(struct view *view, const struct symbol *symbol);

static inline const struct symbol *view_symbol(struct view *view, uint32_t id)
{
	if (id < view->symbol_by_id.count && view->symbol_by_id.items[id])
		return view->symbol_by_id.items[id];
	return view_learn(view, id);
}

/* Stands for the time in gaps, in views that add times up. */
const struct symbol *view_gap_symbol(struct view *view);

int compare_functions(const struct pttrace_function *a, const struct pttrace_function *b);

/* Whether a name matches options->functions. */
bool view_is_chosen(const struct view *view, const struct symbol *symbol);

/* Fails the view, because none of the symbols that it has seen does. */
void view_none_chosen(struct view *view);

/* Finished text, padded so that a short one is copied with a fixed-size move. */
#define LABEL_STRIDE 32

struct label {
	size_t size;
	char text[LABEL_STRIDE]; /* and longer where needed */
};

/* Keeps what was composed from view->scratch up to @end. */
const struct label *label_keep(struct view *view, const char *end);

static inline char *put_label(char *at, const struct label *label)
{
	const char *text = (const char *)label + offsetof(struct label, text);
	size_t size = label->size;

	memcpy(at, text, LABEL_STRIDE);
	for (size_t done = LABEL_STRIDE; done < size; done += LABEL_STRIDE)
		memcpy(at + done, text + done, LABEL_STRIDE);
	return at + size;
}

/* Labels by function id, or by the index of a symbol; one set holds only one kind. */
struct labels {
	char *(*compose)(struct view *view, char *at, const struct pttrace_function *function);
	VEC(const struct label *) by_id;
};

/* The plain name. */
char *compose_name(struct view *view, char *at, const struct pttrace_function *function);

const struct label *labels_add(struct view *view, struct labels *labels, uint32_t id);
const struct label *labels_of_symbol(struct view *view, struct labels *labels, uint32_t index);

static inline const struct label *labels_get(struct view *view, struct labels *labels, uint32_t id)
{
	if (id < labels->by_id.count && labels->by_id.items[id])
		return labels->by_id.items[id];
	return labels_add(view, labels, id);
}

/* Labels by call site. */
struct site_labels {
	char *(*compose)(struct view *view, char *at, const struct pttrace_location *location);
	struct map by_site;
};

const struct label *site_labels_add(struct view *view, struct site_labels *labels,
				    const struct pttrace_site *site);

static inline const struct label *site_labels_get(struct view *view, struct site_labels *labels,
						  const struct pttrace_site *site)
{
	const struct label *label = map_get(&labels->by_site, (uintptr_t)site);

	return label ? label : site_labels_add(view, labels, site);
}
