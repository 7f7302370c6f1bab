#include "support/printable.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* Format characters count, since they can hide or reorder the text around them. */
static bool is_control(utf8proc_int32_t character)
{
	utf8proc_category_t category = utf8proc_category(character);

	return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
	       category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

static char *escape(const char *name, bool keep_controls)
{
	const utf8proc_uint8_t *in = (const utf8proc_uint8_t *)name;
	char *copy = malloc(strlen(name) * 4 + 1), *out = copy;

	if (!copy)
		return NULL;
	while (*in) {
		utf8proc_int32_t character;
		utf8proc_ssize_t size = utf8proc_iterate(in, -1, &character);

		if (size > 0 && (keep_controls || !is_control(character))) {
			out = mempcpy(out, in, size);
			in += size;
		} else {
			out += sprintf(out, "\\x%02x", *in++);
		}
	}
	*out = '\0';
	return copy;
}

char *printable(const char *name)
{
	return escape(name, false);
}

char *valid_utf8(const char *name)
{
	return escape(name, true);
}
