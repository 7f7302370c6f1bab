/* A hash table from 64-bit keys to non-NULL pointers. All zeros is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_slot {
	uint64_t key;
	void *value; /* NULL in a free slot */
};

struct map {
	struct map_slot *slots;
	size_t count, capacity;
};

static inline size_t map_home(const struct map *map, uint64_t key)
{
	return ((key ^ key >> 32) * 0x9e3779b97f4a7c15U >> 32) & (map->capacity - 1);
}

/* The slot that holds @key, or the free one where it belongs. The map must have slots. */
static inline struct map_slot *map_find(const struct map *map, uint64_t key)
{
	size_t i = map_home(map, key);

	while (map->slots[i].value && map->slots[i].key != key)
		i = (i + 1) & (map->capacity - 1);
	return &map->slots[i];
}

static inline void *map_get(const struct map *map, uint64_t key)
{
	return map->slots ? map_find(map, key)->value : NULL;
}

/* Adds or replaces; false if memory ran out. */
bool map_put(struct map *map, uint64_t key, void *value) __attribute__((warn_unused_result));

/* Returns the value that was removed, or NULL. */
void *map_remove(struct map *map, uint64_t key);

/* Yields each value, then NULL. Start with *@position at 0, and do not change the map. */
void *map_next(const struct map *map, size_t *position);

void map_free(struct map *map);
