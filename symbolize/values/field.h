/* One field of a template. */
#pragma once

#include "symbolize/values/template.h"

/* The letters that begin a field. A size in bytes follows those in the first group. */
enum field_kind {
	FIELD_SIGNED = 'i',
	FIELD_UNSIGNED = 'u',
	FIELD_HEX = 'x',
	FIELD_OCTAL = 'o',
	FIELD_BOOL = 'b',
	FIELD_CHARACTER = 'c',
	FIELD_FLOAT = 'f',
	FIELD_POINTER = 'p',
	FIELD_FLAGS = 'm',
	FIELD_ERRNO = 'E', /* shown if the value before it says that the call failed */

	FIELD_STRING = 's',
	FIELD_COUNTED = 'n', /* a pointer and a length */
	FIELD_IF = '?', /* ends the text, unless the value before it has one of the named flags */
};

struct field {
	char kind;     /* 0 if the field is not understood, or has no room among the captures */
	uint8_t size;  /* of the value */
	uint8_t shift; /* bytes below it in its register */
	unsigned capture_count;
	struct capture captures[3];
	const char *rest; /* up to the '>': the names of values */
	const char *end;  /* past the '>' */
};

/* @text is at a '<', and @used captures come before it. */
struct field field_parse(const char *text, unsigned used);
