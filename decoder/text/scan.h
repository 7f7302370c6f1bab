/* Steps through text that is not terminated. What fails to match consumes nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct scan {
	const char *at, *end;
};

static inline bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool is_blank(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline size_t scan_left(const struct scan *scan)
{
	return (size_t)(scan->end - scan->at);
}

/* Returns how many it passed. Text from a web page or a mail has no-break spaces. */
static inline size_t scan_blanks(struct scan *scan)
{
	for (size_t count = 0;; count++) {
		if (scan->at < scan->end && is_blank(*scan->at))
			scan->at++;
		else if (scan_left(scan) >= 2 && scan->at[0] == '\xc2' && scan->at[1] == '\xa0')
			scan->at += 2;
		else
			return count;
	}
}

static inline void scan_trim_end(struct scan *scan)
{
	while (scan->at < scan->end && is_blank(scan->end[-1]))
		scan->end--;
}

static inline bool scan_word(struct scan *scan, const char *word)
{
	size_t size = strlen(word);

	if (scan_left(scan) < size || memcmp(scan->at, word, size) != 0)
		return false;
	scan->at += size;
	return true;
}

static inline bool scan_last_word(struct scan *scan, const char *word)
{
	size_t size = strlen(word);

	if (scan_left(scan) < size || memcmp(scan->end - size, word, size) != 0)
		return false;
	scan->end -= size;
	return true;
}

/* A decimal number of at most @most. */
static inline bool scan_number(struct scan *scan, uint64_t most, uint64_t *number)
{
	const char *at = scan->at;
	uint64_t value = 0;

	for (; at < scan->end && is_digit(*at); at++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *at - '0', &value))
			return false;
	if (at == scan->at || value > most)
		return false;
	scan->at = at;
	*number = value;
	return true;
}

/* Takes what comes before the next @separator, or all that is left, and passes the separator. */
static inline struct scan scan_field(struct scan *scan, char separator)
{
	const char *found = memchr(scan->at, separator, scan_left(scan));
	struct scan field = { scan->at, found ? found : scan->end };

	scan->at = found ? found + 1 : scan->end;
	return field;
}
