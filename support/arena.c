#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK_SIZE 4064

struct arena_chunk {
	struct arena_chunk *next;
	size_t used, size;
	char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
	struct arena_chunk *chunk = arena->chunks;

	if (size > PTRDIFF_MAX / 2)
		return NULL;
	size = size ? (size + 7) & ~(size_t)7 : 8;
	if (!chunk || size > chunk->size - chunk->used) {
		/* A large object gets a chunk of its own, behind the one that is being filled. */
		bool is_large = size > CHUNK_SIZE / 8;
		struct arena_chunk **link = is_large && chunk ? &chunk->next : &arena->chunks;
		size_t room = is_large ? size : CHUNK_SIZE;

		chunk = calloc(1, sizeof(*chunk) + room);
		if (!chunk)
			return NULL;
		*chunk = (struct arena_chunk){ *link, 0, room };
		*link = chunk;
	}
	chunk->used += size;
	return chunk->bytes + chunk->used - size;
}

char *arena_strndup(struct arena *arena, const char *text, size_t limit)
{
	size_t length = strnlen(text, limit);
	char *copy = arena_alloc(arena, length + 1);

	return copy ? memcpy(copy, text, length) : NULL;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list args)
{
	va_list again;
	char *text;
	int length;

	va_copy(again, args);
	length = vsnprintf(NULL, 0, format, again);
	va_end(again);
	text = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1);
	if (text)
		vsnprintf(text, (size_t)length + 1, format, args);
	return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = arena_vprintf(arena, format, args);
	va_end(args);
	return text;
}

void arena_free(struct arena *arena)
{
	for (struct arena_chunk *chunk; (chunk = arena->chunks);) {
		arena->chunks = chunk->next;
		free(chunk);
	}
}
