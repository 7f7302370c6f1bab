#include "support/vec.h"

#include <stdint.h>
#include <string.h>

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t larger = *capacity * 2 > wanted ? *capacity * 2 : wanted;
	void *grown;

	if (larger < 8)
		larger = 8;
	grown = larger > PTRDIFF_MAX / item_size ? NULL : realloc(items, larger * item_size);
	if (!grown)
		return items;
	*capacity = larger;
	return grown;
}

size_t vec_zero(void *items, size_t from, size_t to, size_t item_size)
{
	memset((char *)items + from * item_size, 0, (to - from) * item_size);
	return to;
}
