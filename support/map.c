#include "support/map.h"

#include <stdlib.h>

static bool grow(struct map *map)
{
	struct map larger = { .count = map->count };

	larger.capacity = map->capacity ? map->capacity * 2 : 16;
	larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
	if (!larger.slots)
		return false;
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value)
			*map_find(&larger, map->slots[i].key) = map->slots[i];
	free(map->slots);
	*map = larger;
	return true;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
	struct map_slot *slot;

	if (map->count * 3 >= map->capacity * 2 && !grow(map))
		return false;
	slot = map_find(map, key);
	map->count += !slot->value;
	*slot = (struct map_slot){ key, value };
	return true;
}

void *map_remove(struct map *map, uint64_t key)
{
	void *value = map_get(map, key);
	size_t mask = map->capacity - 1, hole;

	if (!value)
		return NULL;
	/* Later entries of the cluster move back, so that no search stops short at the hole. */
	hole = map_find(map, key) - map->slots;
	for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
		if (((i - map_home(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole].value = NULL;
	map->count--;
	return value;
}

void *map_next(const struct map *map, size_t *position)
{
	while (*position < map->capacity) {
		void *value = map->slots[(*position)++].value;

		if (value)
			return value;
	}
	return NULL;
}

void map_free(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}
