/* A growable array. All zeros is an empty one. Macros evaluate their arguments more than once. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define VEC(type)                                                                                  \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count, capacity;                                                            \
	}

/* Returns the larger array, or the old one with @capacity unchanged if memory ran out. */
void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
	__attribute__((warn_unused_result));

/* Makes room for @wanted items in all; false if memory ran out. */
#define vec_reserve(vec, wanted)                                                                   \
	(((vec)->items && (wanted) <= (vec)->capacity) ||                                          \
	 ((vec)->items = vec_grow((vec)->items, &(vec)->capacity, wanted, sizeof(*(vec)->items)),  \
	  (vec)->items && (wanted) <= (vec)->capacity))

/* Appends a value; false if memory ran out. */
#define vec_push(vec, ...)                                                                         \
	(vec_reserve(vec, (vec)->count + 1) &&                                                     \
	 ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true))

/* Adds zeroed items until there are at least @wanted; false if memory ran out. */
#define vec_extend(vec, wanted)                                                                    \
	((wanted) <= (vec)->count ||                                                               \
	 (vec_reserve(vec, wanted) &&                                                              \
	  ((vec)->count = vec_zero((vec)->items, (vec)->count, wanted, sizeof(*(vec)->items)),     \
	   true)))

/* Clears the items from @from up to @to, and returns @to. */
size_t vec_zero(void *items, size_t from, size_t to, size_t item_size);

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)
