/* A template is the text of a function's arguments, or of its result, with a field where each value
 * goes: "path=<s rdi>, size=<u8 rsi>". It says both what to capture and how to show that, so a
 * recording needs no debug information to be read. docs/format.md lists the fields. */
#pragma once

#include "symbolize/values/capture.h"

#include <stdbool.h>
#include <stddef.h>

/* The most that a signature's two templates take together. */
#define SIGNATURE_MAX 60000

/* Fills in all of @list but its tag. */
void template_captures(const char *template, struct capture_list *list);

/* Fills in the fields from the @size bytes that were logged for those captures. The text is cut to
 * fit @capacity, which is not 0, and holds no control characters. Returns its length. */
size_t template_format(const char *template, const uint8_t *bytes, size_t size, char *text,
		       size_t capacity);

/* Of a general register or an enum capture_base, as templates have it. */
const char *capture_base_name(unsigned base);
