/* A growable array that moves to a temporary file once it is large, so that its length takes no
 * memory. Where there is no such file to be had, it stays in memory. All zeros is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct spill {
	size_t bytes; /* that the items have room for */
	int fd;
	bool is_mapped;
};

#define SPILL(type)                                                                                \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count;                                                                      \
		struct spill spill;                                                                \
	}

/* So many items are read or written between two releases of their pages. */
#define SPILL_STRETCH 8192

/* Returns the larger array, or the old one with @spill unchanged if memory or the disk ran out. */
void *spill_grow(struct spill *spill, void *items);
void spill_release(const struct spill *spill, void *items);
void spill_destroy(struct spill *spill, void *items);
bool spill_sort(const struct spill *spill, void *items, size_t count, size_t item_size);

/* Whoever goes through the items says so for each, from any thread. That keeps few in memory. */
#define spill_visit(vec, index)                                                                    \
	((index) % SPILL_STRETCH == SPILL_STRETCH - 1 ? spill_release(&(vec)->spill, (vec)->items) \
						      : (void)0)

#define spill_has_room(vec) (((vec)->count + 1) * sizeof(*(vec)->items) <= (vec)->spill.bytes)

/* Appends a value; false if there is no room. */
#define spill_push(vec, ...)                                                                       \
	((spill_has_room(vec) ||                                                                   \
	  ((vec)->items = spill_grow(&(vec)->spill, (vec)->items), spill_has_room(vec))) &&        \
	 ((vec)->items[(vec)->count] = (__VA_ARGS__), spill_visit(vec, (vec)->count),              \
	  (vec)->count++, true))

/* As vec_sort_by_key(). */
#define spill_sort_by_key(vec)                                                                     \
	spill_sort(&(vec)->spill, (vec)->items, (vec)->count, sizeof(*(vec)->items))

#define spill_free(vec)                                                                            \
	(spill_destroy(&(vec)->spill, (vec)->items), (vec)->items = NULL, (vec)->count = 0)
