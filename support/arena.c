#include "support/arena.h"

#include <libiberty/objalloc.h>
#include <stdarg.h>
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

char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vsnprintf(NULL, 0, format, args);
	va_end(args);
	text = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1);
	if (!text)
		return NULL;
	va_start(args, format);
	vsnprintf(text, (size_t)length + 1, format, args);
	va_end(args);
	return text;
}

void arena_free(struct arena *arena)
{
	if (arena->pool)
		objalloc_free(arena->pool);
	arena->pool = NULL;
}
