#include "src/view/text.h"

#include <stdio.h>

#define TEN(head, tail)                                                                            \
	head "0" tail, head "1" tail, head "2" tail, head "3" tail, head "4" tail, head "5" tail,  \
		head "6" tail, head "7" tail, head "8" tail, head "9" tail
#define NINETY(head, tail)                                                                         \
	TEN(head "1", tail), TEN(head "2", tail), TEN(head "3", tail), TEN(head "4", tail),        \
		TEN(head "5", tail), TEN(head "6", tail), TEN(head "7", tail),                     \
		TEN(head "8", tail), TEN(head "9", tail)
#define HUNDRED(head, tail) TEN(head "0", tail), NINETY(head, tail)
#define NINE_HUNDRED(tail)                                                                         \
	HUNDRED("1", tail), HUNDRED("2", tail), HUNDRED("3", tail), HUNDRED("4", tail),            \
		HUNDRED("5", tail), HUNDRED("6", tail), HUNDRED("7", tail), HUNDRED("8", tail),    \
		HUNDRED("9", tail)

const char three_digits[1000][4] = { HUNDRED("0", ""), NINE_HUNDRED("") };
const char whole_parts[1000][4] = { TEN("  ", "."), NINETY(" ", "."), NINE_HUNDRED(".") };

const char *duration_color(uint64_t nanoseconds)
{
	if (nanoseconds >= 1000000000)
		return RED;
	if (nanoseconds >= 1000000)
		return YELLOW;
	return nanoseconds >= 1000 ? GREEN : PLAIN;
}

char *put_large(char *at, uint64_t value)
{
	return put_three(put_number(at, value / 1000), value % 1000);
}

char *put_signed(char *at, int64_t value)
{
	return value < 0 ? put_number(PUT(at, "-"), -(uint64_t)value) : put_number(at, value);
}

char *put_spaces(char *at, size_t count)
{
	return (char *)memset(at, ' ', count) + count;
}

char *align_right(char *start, char *end, size_t width)
{
	size_t size = end - start;

	if (size >= width)
		return end;
	memmove(start + width - size, start, size);
	return put_spaces(start, width - size) + size;
}

char *put_seconds(char *at, uint64_t nanoseconds)
{
	at = PUT(put_number(at, nanoseconds / 1000000000), ".");
	at = put_three(at, nanoseconds / 1000000 % 1000);
	return put_three(put_three(at, nanoseconds / 1000 % 1000), nanoseconds % 1000);
}

char *put_long_duration(char *at, uint64_t nanoseconds)
{
	bool seconds = nanoseconds >= 1000000000;
	uint64_t thousandths = nanoseconds / (seconds ? 1000000 : 1000);
	char *end = put_three(PUT(put_number(at, thousandths / 1000), "."), thousandths % 1000);

	return align_right(at, stpcpy(end, seconds ? " s" : " ms"), DURATION_WIDTH);
}

char *put_rounded(char *at, uint64_t nanoseconds)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	uint64_t step = 10,
		 digits; /* a hundredth of the unit, and then what the last digit is worth */
	size_t unit = 1, decimals = 2;

	if (nanoseconds < 1000)
		return PUT(put_number(at, nanoseconds), " ns");
	for (;; step *= 10) {
		digits = nanoseconds / step + (nanoseconds % step >= step / 2);
		if (digits < 1000 || (!decimals && unit + 1 == COUNT_OF(units)))
			break;
		unit += !decimals;
		decimals = decimals ? decimals - 1 : 2;
	}
	at = put_number(at, digits);
	if (decimals) {
		memmove(at + 1 - decimals, at - decimals, decimals);
		*(at++ - decimals) = '.';
	}
	return stpcpy(PUT(at, " "), units[unit]);
}

char *put_notes(char *at, unsigned notes, const char *between)
{
	/* In the order of enum pttrace_note. */
	static const char *const names[] = {
		"tail call",       "signal",    "resumed",      "inherited",
		"entered earlier", "inlined",   "unwound",      "suspended",
		"never returned",  "uncertain", "ended in gap",
	};

	for (notes &= SHOWN_NOTES; notes; notes &= notes - 1) {
		at = stpcpy(at, names[__builtin_ctz(notes)]);
		if (notes & (notes - 1))
			at = stpcpy(at, between);
	}
	return at;
}

const char *marker_kind_name(enum pttrace_marker_kind kind)
{
	static const char *const names[] = {
		[PTTRACE_MARKER_TEXT] = "text",
		[PTTRACE_MARKER_BEGIN] = "begin",
		[PTTRACE_MARKER_END] = "end",
		[PTTRACE_MARKER_COUNTER] = "counter",
		[PTTRACE_MARKER_ASYNC_BEGIN] = "async begin",
		[PTTRACE_MARKER_ASYNC_END] = "async end",
		[PTTRACE_MARKER_CRASH] = "crash",
	};

	return names[kind];
}

int find_word(struct view *view, const char *option, const char *word, size_t size,
	      const char *const *names, size_t stride)
{
	char *list = view->scratch;

	for (int i = 0; *names; i++, names += stride / sizeof(*names)) {
		if (strlen(*names) == size && !strncmp(*names, word, size))
			return i;
		list = stpcpy(i ? PUT(list, ", ") : list, *names);
	}
	return view_fail(view, PTTRACE_EINVAL, "%s does not know '%.*s'; choose from %s", option,
			 (int)size, word, view->scratch);
}

unsigned chosen_fields(struct view *view, const char *const *names, size_t stride,
		       unsigned defaults)
{
	const char *list = view->options->fields;
	unsigned chosen;

	if (!list)
		return defaults;
	if (!strcmp(list, "none"))
		return 0;
	chosen = *list == '+' ? defaults : 0;
	list += *list == '+';
	do {
		size_t size = strcspn(list, ",");
		int index = find_word(view, "-f", list, size, names, stride);

		if (index < 0)
			break;
		chosen |= 1U << index;
		list += size;
	} while (*list++);
	return chosen;
}
