#include "decoder/model/place.h"

#include "support/arena.h"
#include "support/lock.h"
#include "support/map.h"
#include "support/vec.h"
#include "symbolize/inventory.h"

#include <stdarg.h>
#include <stdio.h>

struct module_places {
	struct map by_address;
	struct extent recent; /* neighbours come together, and this spares them a search */
};

struct places {
	pthread_mutex_t lock;
	struct symbolizer *symbolizer;
	struct arena arena;
	VEC(struct module_places) modules; /* by module id */
	struct map by_function;
	atomic_bool have_switch;
};

struct places *places_new(struct symbolizer *symbolizer)
{
	struct places *places = calloc(1, sizeof(*places));

	if (!places)
		return NULL;
	pthread_mutex_init(&places->lock, NULL);
	places->symbolizer = symbolizer;
	return places;
}

void places_free(struct places *places)
{
	if (!places)
		return;
	for (size_t i = 0; i < places->modules.count; i++)
		map_free(&places->modules.items[i].by_address);
	vec_free(&places->modules);
	map_free(&places->by_function);
	arena_free(&places->arena);
	pthread_mutex_destroy(&places->lock);
	free(places);
}

static place_t *add(struct places *places, struct map *map, uint64_t key,
		    const struct function *function, uint64_t address)
{
	place_t *place = function ? arena_alloc(&places->arena, sizeof(*place)) : NULL;

	if (!place)
		return NULL;
	place->function = function;
	place->address = address;
	place->function_id = function->id;
	place->flags = function->flags;
	if (address == function->entry &&
	    !(function->flags & (FUNCTION_FRAGMENT | FUNCTION_UNBOUNDED)))
		place->flags |= PLACE_ENTRY;
	if (function->flags & FUNCTION_UNBOUNDED && module_has_stub_at(function->module, address))
		place->flags |= FUNCTION_THUNK;
	if (place->flags & PLACE_SWITCHES)
		places->have_switch = true;
	return map_put(map, key, place) ? place : NULL;
}

static place_t *find_or_add(struct places *places, struct module *module, uint64_t address)
{
	struct module_places *known;
	place_t *place;

	if (!vec_extend(&places->modules, (size_t)module->id + 1))
		return NULL;
	known = &places->modules.items[module->id];
	place = map_get(&known->by_address, address);
	if (place)
		return place;
	if (!known->recent.function || address < known->recent.start ||
	    address >= known->recent.end)
		known->recent = module_function_at(module, address);
	return add(places, &known->by_address, address, known->recent.function, address);
}

const place_t *place_after(struct places *places, struct module *module, uint64_t address,
			   uint8_t size)
{
	place_t *place;

	lock_briefly(&places->lock);
	place = find_or_add(places, module, address + size);
	if (place && size)
		atomic_store_explicit(&place->branch_size, size, memory_order_relaxed);
	pthread_mutex_unlock(&places->lock);
	return place;
}

bool places_have_switch(const struct places *places)
{
	return places->have_switch;
}

const place_t *place_at(struct places *places, struct module *module, uint64_t address)
{
	return place_after(places, module, address, 0);
}

const place_t *place_of(struct places *places, const struct function *function)
{
	const place_t *place;

	if (!function)
		return NULL;
	lock_briefly(&places->lock);
	place = map_get(&places->by_function, function->id);
	if (!place)
		place = add(places, &places->by_function, function->id, function, function->entry);
	pthread_mutex_unlock(&places->lock);
	return place;
}

const place_t *place_printf(struct places *places, const char *format, ...)
{
	const place_t *place;
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		return NULL;
	place = place_of(places, symbolizer_named(places->symbolizer, text, "", NULL, 0));
	free(text);
	return place;
}
