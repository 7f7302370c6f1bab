#include "support/arena.h"

#include <libiberty/objalloc.h>
#include <stdio.h>
#include <string.h>

void *arena_alloc(struct arena *arena, size_t size)
{
	void *memory;

	if (!arena->pool)
		arena->pool = objalloc_create();
	memory = arena->pool ? objalloc_alloc(arena->pool, size) : NULL;
	return memory ? memset(memory, 0, size) : NULL;
}

char *arena_strndup(struct arena *arena, const char *text, size_t most)
{
	size_t length = strnlen(text, most);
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
	if (arena->pool)
		objalloc_free(arena->pool);
	arena->pool = NULL;
}
