/* Arrays of structs whose first member is a 64-bit address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A stable radix sort; qsort() would take most of a short run. False if memory ran out. */
bool sort_by_address(void *items, size_t count, size_t item_size);

/* How many of the sorted items have an address of at most @address. */
size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t address);

#define vec_sort_by_address(vec) sort_by_address((vec)->items, (vec)->count, sizeof(*(vec)->items))
#define vec_count_up_to(vec, address)                                                              \
	count_up_to((vec)->items, (vec)->count, sizeof(*(vec)->items), address)
