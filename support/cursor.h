/* Reads untrusted little-endian bytes. A read past the end gives zero and sets @failed, which
 * stays set, so a parser can read a whole record and check once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	return (struct cursor){ bytes, size ? (const uint8_t *)bytes + size : bytes, false };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return (size_t)(cursor->end - cursor->at);
}

/* Steps over @size bytes and returns them, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = cursor->at;

	if (size > cursor_left(cursor)) {
		cursor->at = cursor->end;
		cursor->failed = true;
		return NULL;
	}
	if (size)
		cursor->at += size;
	return bytes;
}

/* The same, but returns a cursor over just those bytes. It has failed if they are not there. */
static inline struct cursor cursor_part(struct cursor *cursor, uint64_t size)
{
	const void *bytes = cursor_take(cursor, size);

	return bytes ? cursor_over(bytes, size) : *cursor;
}

/* @size is at most 8. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
	const void *bytes = cursor_take(cursor, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

#define cursor_u8(cursor) ((uint8_t)cursor_uint(cursor, 1))
#define cursor_u16(cursor) ((uint16_t)cursor_uint(cursor, 2))
#define cursor_u32(cursor) ((uint32_t)cursor_uint(cursor, 4))
#define cursor_u64(cursor) cursor_uint(cursor, 8)

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(cursor);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && byte & 0x40 && shift < 57)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	cursor->failed = true;
	return 0;
}

#define cursor_uleb(cursor) cursor_leb(cursor, false)
#define cursor_sleb(cursor) ((int64_t)cursor_leb(cursor, true))

/* Steps over a NUL-terminated string and returns it; "" if there is no NUL. */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t left = cursor_left(cursor);
	const char *text =
		cursor_take(cursor, (left ? strnlen((const char *)cursor->at, left) : 0) + 1);

	return text ? text : "";
}
