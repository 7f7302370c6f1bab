#include "decoder/text/atrace.h"

#include "decoder/text/scan.h"

static bool read_integer(struct scan field, int64_t *value)
{
	bool negative = scan_word(&field, "-");
	uint64_t number;

	if (!scan_number(&field, UINT64_MAX, &number) || scan_left(&field))
		return false;
	*value = (int64_t)(negative ? 0 - number : number);
	return true;
}

static bool cut_last_field(struct scan *rest, struct scan *field)
{
	const char *bar = memrchr(rest->at, '|', scan_left(rest));

	if (!bar)
		return false;
	*field = (struct scan){ bar + 1, rest->end };
	rest->end = bar;
	return true;
}

/* Names can hold bars, so the number is sought from the end. Chrome adds a category after it. */
static bool cut_number(struct scan *rest, int64_t *value)
{
	struct scan field;

	for (int i = 0; i < 2 && cut_last_field(rest, &field); i++)
		if (read_integer(field, value))
			return true;
	return false;
}

/* Leaves the name in @rest. */
static bool read_form(char letter, struct scan *rest, struct atrace_marker *marker)
{
	switch (letter) {
	case 'B':
		marker->kind = PTTRACE_MARKER_BEGIN;
		return true;
	case 'E':
		marker->kind = PTTRACE_MARKER_END;
		rest->end = rest->at;
		return true;
	case 'I':
		return true;
	case 'C':
		marker->kind = PTTRACE_MARKER_COUNTER;
		return cut_number(rest, &marker->value);
	case 'S':
		marker->kind = PTTRACE_MARKER_ASYNC_BEGIN;
		return cut_number(rest, &marker->value);
	case 'F':
		marker->kind = PTTRACE_MARKER_ASYNC_END;
		return cut_number(rest, &marker->value);
	default:
		return false;
	}
}

struct atrace_marker atrace_parse(const char *text, size_t size)
{
	struct scan rest = { text, text + size };
	struct atrace_marker plain, marker = { 0 };
	uint64_t pid = 0;

	scan_trim_end(&rest);
	plain = (struct atrace_marker){ .text = text, .size = scan_left(&rest) };
	if (!plain.size)
		return plain;
	rest.at++;
	if (scan_left(&rest) && !scan_word(&rest, "|"))
		return plain;
	if (!scan_number(&rest, INT32_MAX, &pid) && text[0] != 'E')
		return plain;
	if (!scan_word(&rest, "|") && text[0] != 'E')
		return plain;
	if (!read_form(text[0], &rest, &marker))
		return plain;
	marker.pid = (int32_t)pid;
	marker.text = rest.at;
	marker.size = scan_left(&rest);
	return marker;
}
