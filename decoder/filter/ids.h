/* A choice of process or thread ids, such as "7,10-12". All zeros chooses every id. */
#pragma once

#include "decoder/filter/stage.h"

struct id_range {
	int32_t first, last;
	bool seen;
};

struct ids {
	const char *noun; /* "thread" or "process" */
	VEC(struct id_range) ranges;
};

/* @list may be NULL. Returns 0 or -1. */
int ids_parse(struct ids *ids, const char *noun, const char *list, struct pttrace_error *error);
void ids_free(struct ids *ids);

bool ids_have(const struct ids *ids, int32_t id);
void ids_note_seen(struct ids *ids, int32_t id);

/* Names each range that no id was seen in. */
void ids_complain(const struct ids *ids, struct complaints *complaints);
