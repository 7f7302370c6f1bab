/* Pieces of the text files that people save and edit. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static inline bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Cuts off a byte order mark at the start, and white space such as CR and LF at the end. */
static inline char *trim_line(char *line)
{
	for (size_t length = strlen(line); length && isspace((unsigned char)line[length - 1]);)
		line[--length] = '\0';
	return line + (starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

/* Steps over blanks and a number in @base, which is 10 or 16. False if there is none. */
static inline bool take_number(char **text, int base, uint64_t *value)
{
	char *start = *text + strspn(*text, BLANKS);

	*value = strtoull(start, text, base);
	return *text > start && isxdigit((unsigned char)*start);
}
