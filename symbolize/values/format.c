/* Turns captured bytes into text, as a programmer would write the values. */
#include "support/cursor.h"
#include "support/printable.h"
#include "symbolize/values/field.h"

#include <float.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

struct formatter {
	struct cursor logged;
	char *at, *end;  /* there is room for a NUL at @end */
	uint64_t last;   /* the value before */
	bool has_failed; /* that value is -1, or a null pointer */
};

static void put_bytes(struct formatter *formatter, const char *text, size_t length)
{
	formatter->at =
		mempcpy(formatter->at, text, MIN(length, (size_t)(formatter->end - formatter->at)));
}

__attribute__((format(printf, 2, 3))) static void put(struct formatter *formatter,
						      const char *format, ...)
{
	size_t room = formatter->end - formatter->at, length;
	va_list args;

	va_start(args, format);
	length = vsnprintf(formatter->at, room + 1, format, args);
	va_end(args);
	formatter->at += MIN(length, room);
}

/* The result has failed if the capture could not be read. */
static struct cursor take_capture(struct formatter *formatter)
{
	uint8_t length = cursor_u8(&formatter->logged);

	if (length > CAPTURE_TEXT_MAX || formatter->logged.failed)
		return (struct cursor){ .failed = true };
	return cursor_part(&formatter->logged, length);
}

static bool take_value(struct formatter *formatter, unsigned shift, unsigned size, uint64_t *value)
{
	struct cursor bytes = take_capture(formatter);

	cursor_take(&bytes, shift);
	*value = cursor_uint(&bytes, size);
	return !bytes.failed;
}

static uint64_t all_ones(unsigned size)
{
	return size < 8 ? (UINT64_C(1) << 8 * size) - 1 : UINT64_MAX;
}

static int64_t extend_sign(uint64_t value, unsigned size)
{
	return (int64_t)(value > all_ones(size) / 2 ? value | ~all_ones(size) : value);
}

static void put_quoted(struct formatter *formatter, struct cursor bytes, char quote)
{
	static const char plain[] = "\n\t\r\\", letters[] = "ntr\\";
	char text[4 * CAPTURE_TEXT_MAX + 3], *at = text;

	*at++ = quote;
	while (cursor_left(&bytes)) {
		char byte = (char)cursor_u8(&bytes);
		const char *special = strchr(plain, byte);

		if (!byte)
			at = stpcpy(at, "\\x00");
		else if (special || byte == quote)
			at += sprintf(at, "\\%c", special ? letters[special - plain] : quote);
		else
			*at++ = byte;
	}
	*at++ = quote;
	put_bytes(formatter, text, at - text);
}

static void put_string(struct formatter *formatter, const struct field *field)
{
	uint64_t pointer, length = 0;
	bool is_known = take_value(formatter, 0, 8, &pointer);
	struct cursor bytes;

	if (field->kind == FIELD_COUNTED)
		is_known &= take_value(formatter, 0, 8, &length);
	bytes = take_capture(formatter);
	formatter->has_failed = is_known && !pointer;
	if (field->kind == FIELD_COUNTED && is_known && !length)
		put(formatter, "\"\"");
	else if (formatter->has_failed)
		put(formatter, "NULL");
	else if (!is_known || bytes.failed)
		put(formatter, "?");
	else
		put_quoted(formatter, bytes, '"');
	if (is_known && pointer && !bytes.failed &&
	    (field->kind == FIELD_COUNTED ? length > cursor_left(&bytes)
					  : cursor_left(&bytes) == CAPTURE_TEXT_MAX))
		put(formatter, "...");
}

/* With the fewest digits that give the same number back. */
static void put_float(struct formatter *formatter, uint64_t bits, unsigned size)
{
	char text[32];
	double number;
	float single;

	memcpy(&number, &bits, sizeof(number));
	memcpy(&single, &bits, sizeof(single));
	for (int digits = size == sizeof(single) ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG;
	     digits++) {
		snprintf(text, sizeof(text), "%.*g", digits,
			 size == sizeof(single) ? single : number);
		if (size == sizeof(single) ? strtof(text, NULL) == single
					   : strtod(text, NULL) == number)
			break;
	}
	put(formatter, "%s", text);
}

/* " NAME=VALUE", or " NAME=VALUE/MASK" for a value in several bits of flags. */
struct named_value {
	const char *name;
	size_t length;
	uint64_t value, mask;
};

static bool take_name(const char **text, unsigned size, struct named_value *named)
{
	char *end;

	if (**text != ' ')
		return false;
	named->name = *text + 1;
	named->length = strcspn(named->name, "=>");
	if (named->name[named->length] != '=')
		return false;
	named->value = strtoull(named->name + named->length + 1, &end, 0);
	named->value &= all_ones(size);
	named->mask = *end == '/' ? strtoull(end + 1, &end, 0) : named->value;
	*text = end;
	return true;
}

static bool put_exact_name(struct formatter *formatter, const struct field *field, uint64_t value)
{
	struct named_value named;

	for (const char *at = field->rest; take_name(&at, field->size, &named);) {
		if (named.value == value && named.mask == named.value) {
			put_bytes(formatter, named.name, named.length);
			return true;
		}
	}
	return false;
}

static void put_flags(struct formatter *formatter, const struct field *field, uint64_t value)
{
	const char *separator = "";
	struct named_value named;
	uint64_t taken = 0;

	for (const char *at = field->rest; take_name(&at, field->size, &named);) {
		if (!named.mask || named.mask & taken || (value & named.mask) != named.value)
			continue;
		put(formatter, "%s%.*s", separator, (int)named.length, named.name);
		taken |= named.mask;
		separator = "|";
	}
	if (value & ~taken || !taken)
		put(formatter, "%s%#" PRIx64, separator, value & ~taken);
}

static void put_scalar(struct formatter *formatter, const struct field *field, uint64_t value)
{
	switch (field->kind) {
	case FIELD_SIGNED:
		put(formatter, "%" PRId64, extend_sign(value, field->size));
		break;
	case FIELD_POINTER:
		put(formatter, value ? "%#" PRIx64 : "NULL", value);
		break;
	case FIELD_HEX:
		put(formatter, "%#" PRIx64, value);
		break;
	case FIELD_OCTAL:
		put(formatter, "%#" PRIo64, value);
		break;
	case FIELD_BOOL:
		put(formatter, value > 1 ? "%" PRIu64 : value ? "true" : "false", value);
		break;
	case FIELD_CHARACTER:
		put_quoted(formatter, cursor_over(&value, 1), '\'');
		break;
	case FIELD_FLOAT:
		put_float(formatter, value, field->size);
		break;
	case FIELD_FLAGS:
		put_flags(formatter, field, value);
		break;
	default:
		put(formatter, "%" PRIu64, value);
	}
}

static void put_errno(struct formatter *formatter, const struct field *field)
{
	uint64_t number;

	if (take_value(formatter, 0, field->size, &number) && formatter->has_failed && number &&
	    strerrorname_np((int)number))
		put(formatter, " %s", strerrorname_np((int)number));
}

/* False if the text ends here. */
static bool put_field(struct formatter *formatter, const struct field *field)
{
	uint64_t value;

	if (field->kind == FIELD_IF) {
		struct named_value mask;

		for (const char *at = field->rest; take_name(&at, 8, &mask);)
			if ((formatter->last & mask.value) == mask.value)
				return true;
		return false;
	}
	if (field->kind == FIELD_ERRNO) {
		put_errno(formatter, field);
	} else if (field->kind == FIELD_STRING || field->kind == FIELD_COUNTED) {
		put_string(formatter, field);
	} else if (!field->kind || !take_value(formatter, field->shift, field->size, &value)) {
		put(formatter, "?");
		formatter->has_failed = false;
	} else {
		if (!put_exact_name(formatter, field, value))
			put_scalar(formatter, field, value);
		formatter->last = value;
		formatter->has_failed =
			value == all_ones(field->size) || (field->kind == FIELD_POINTER && !value);
	}
	return true;
}

static size_t make_printable(char *text, size_t length, size_t capacity)
{
	size_t plain = 0;
	char *safe;

	while (text[plain] >= ' ' && text[plain] <= '~')
		plain++;
	if (plain == length)
		return length;
	safe = printable(text);
	length = safe ? strlen(safe) : plain;
	if (safe && length >= capacity) /* back to the start of a character */
		for (length = capacity - 1; length && (safe[length] & 0xc0) == 0x80;)
			length--;
	if (safe)
		memcpy(text, safe, length);
	text[length] = '\0';
	free(safe);
	return length;
}

size_t template_format(const char *template, const uint8_t *bytes, size_t size, char *text,
		       size_t capacity)
{
	struct formatter formatter = { cursor_over(bytes, size), text, text + capacity - 1 };

	for (unsigned used = 0;;) {
		const char *open = strchrnul(template, '<');
		struct field field;

		put_bytes(&formatter, template, open - template);
		if (!*open)
			break;
		field = field_parse(open, used);
		if (!put_field(&formatter, &field))
			break;
		used += field.capture_count;
		template = field.end;
	}
	*formatter.at = '\0';
	return make_printable(text, formatter.at - text, capacity);
}
