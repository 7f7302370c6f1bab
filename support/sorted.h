/* Arrays of structs whose first member is a 64-bit key, such as an address or a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* A stable radix sort; qsort() would take most of a short run. False if memory ran out. */
bool sort_by_key(void *items, size_t count, size_t item_size);

/* How many of the sorted items have a key of at most @key. */
size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t key);

#define vec_sort_by_key(vec) sort_by_key((vec)->items, (vec)->count, sizeof(*(vec)->items))
#define vec_count_up_to(vec, key)                                                                  \
	count_up_to((vec)->items, (vec)->count, sizeof(*(vec)->items), key)
