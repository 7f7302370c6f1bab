/* Numbers, notes and colours as text. The inline ones run for each event, and may overwrite a
 * few bytes past the position that they return. */
#pragma once

#include "src/view/view.h"

#define PUT(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

#define PLAIN "\033[0m"
#define BOLD "\033[1m"
#define DIM "\033[2m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define CYAN "\033[36m"

static inline char *paint(const struct view *view, char *at, const char *color)
{
	return view->options->color ? stpcpy(at, color) : at;
}

/* Long times stand out. */
const char *duration_color(uint64_t nanoseconds);

/* "000" to "999". */
extern const char three_digits[1000][4];

static inline char *put_three(char *at, unsigned value)
{
	memcpy(at, three_digits[value], 4);
	return at + 3;
}

char *put_large(char *at, uint64_t value);

static inline char *put_number(char *at, uint64_t value)
{
	unsigned zeros = (value < 10) + (value < 100);

	if (value >= 1000)
		return put_large(at, value);
	memcpy(at, (const char *)three_digits + value * 4 + zeros, 4);
	return at + 3 - zeros;
}

char *put_signed(char *at, int64_t value);

/* Moves the text from @start to @end to the right of a column. */
char *align_right(char *start, char *end, size_t width);

char *put_spaces(char *at, size_t count);

/* A clock changes little from one event to the next, so its upper digits are kept. */
struct clock_text {
	uint64_t millions;
	size_t size;
	char text[24];
};

/* Nanoseconds, or with @in_microseconds those and three decimals. */
static inline char *put_clock(char *at, struct clock_text *clock, uint64_t time,
			      bool in_microseconds)
{
	uint64_t millions = time / 1000000;
	unsigned rest = time % 1000000;

	if (millions != clock->millions) {
		clock->millions = millions;
		clock->size = put_number(clock->text, millions) - clock->text;
	}
	if (millions) {
		memcpy(at, clock->text, 16);
		at = put_three(at + clock->size, rest / 1000);
	} else if (in_microseconds) {
		at = put_number(at, rest / 1000);
	} else {
		return put_number(at, rest);
	}
	if (in_microseconds)
		*at++ = '.';
	return put_three(at, rest % 1000);
}

/* Seconds with nine decimals. */
char *put_seconds(char *at, uint64_t nanoseconds);

#define DURATION_WIDTH 10

char *put_long_duration(char *at, uint64_t nanoseconds);

#define SHORT_DURATION_END 1000000

/* "  0." to "999.". */
extern const char whole_parts[1000][4];

static inline char *put_short_duration(char *at, uint32_t nanoseconds)
{
	static const struct {
		uint32_t scale;
		char name[4];
	} units[] = { { 1000, " ns" }, { 1, " us" } };
	size_t unit = nanoseconds >= 1000;
	uint32_t thousandths = nanoseconds * units[unit].scale;

	memcpy(at, whole_parts[thousandths / 1000], 4);
	put_three(at + 4, thousandths % 1000);
	memcpy(at + 7, units[unit].name, 4);
	return at + DURATION_WIDTH;
}

/* As a column: "310.000 ns", "  1.204 us". */
static inline char *put_duration(char *at, uint64_t nanoseconds)
{
	return nanoseconds < SHORT_DURATION_END ? put_short_duration(at, nanoseconds)
						: put_long_duration(at, nanoseconds);
}

static inline char *put_colored_duration(const struct view *view, char *at, uint64_t nanoseconds)
{
	return paint(view, put_duration(paint(view, at, duration_color(nanoseconds)), nanoseconds),
		     PLAIN);
}

/* In running text, to three digits: "41.2 us". */
char *put_rounded(char *at, uint64_t nanoseconds);

/* The notes that are shown, with @between between them. */
#define SHOWN_NOTES (PTTRACE_SPANS_GAP - 1)
char *put_notes(char *at, unsigned notes, const char *between);

/* How a frame began, for an enter event; how it ended, for a leave event. */
static inline unsigned own_notes(const struct pttrace_event *event)
{
	return event->notes & (event->kind == PTTRACE_ENTER ? PTTRACE_HOW_BEGUN
							    : SHOWN_NOTES & ~PTTRACE_HOW_BEGUN);
}

/* "text", "begin", "counter" and so on. */
const char *marker_kind_name(enum pttrace_marker_kind kind);

static inline bool marker_has_value(enum pttrace_marker_kind kind)
{
	return kind >= PTTRACE_MARKER_COUNTER && kind <= PTTRACE_MARKER_ASYNC_END;
}

/* Finds the word of @size bytes among @names, which lie @stride bytes apart and end with NULL.
 * Otherwise fails the view with a message about @option, and returns -1. */
int find_word(struct view *view, const char *option, const char *word, size_t size,
	      const char *const *names, size_t stride);

/* The bit for each of @names that options->fields asks for. */
unsigned chosen_fields(struct view *view, const char *const *names, size_t stride,
		       unsigned defaults);
