/* Binary search in arrays that are sorted by a 64-bit member. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The index of the last of @count keys, @stride bytes apart, that is at most @value; 0 if none is.
 */
static inline size_t last_key_up_to(const uint64_t *first, size_t count, size_t stride,
				    uint64_t value)
{
	size_t low = 0, high = count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (*(const uint64_t *)((const char *)first + middle * stride) <= value)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* The same for the @member of a VEC's items. It must not be empty. */
#define vec_last_up_to(vec, member, value)                                                         \
	last_key_up_to(&(vec)->items->member, (vec)->count, sizeof(*(vec)->items), value)
