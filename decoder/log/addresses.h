/* Turns the run-time addresses of event logs into places, and remembers the latest ones. */
#pragma once

#include "decoder/model/place.h"
#include "symbolize/spaces.h"

#define ADDRESS_CACHE_BITS 14

struct cached_address {
	uint64_t address;
	const place_t *place; /* NULL where there is no code */
	uint32_t view_id;
	uint8_t branch_size;
};

struct address_cache {
	struct places *places;
	bool out_of_memory;
	bool takes_any_code; /* whatever is mapped has places, even if it cannot be read */
	struct cached_address slots[1 << ADDRESS_CACHE_BITS];
};

const place_t *address_cache_fill(struct address_cache *cache, struct cached_address *slot,
				  const struct space_view *view, uint64_t address,
				  uint8_t branch_size);

/* The place at @address, where a branch of @branch_size bytes ends if that is not 0.
 * NULL if there is no code there, or if memory ran out. */
static inline const place_t *address_place(struct address_cache *cache,
					   const struct space_view *view, uint64_t address,
					   uint8_t branch_size)
{
	uint64_t key = address + ((uint64_t)view->id << 20) + ((uint64_t)branch_size << 16);
	struct cached_address *slot =
		&cache->slots[key * 0x9e3779b97f4a7c15U >> (64 - ADDRESS_CACHE_BITS)];

	if (slot->address == address && slot->view_id == view->id &&
	    slot->branch_size == branch_size)
		return slot->place;
	return address_cache_fill(cache, slot, view, address, branch_size);
}

/* The reason for the gap at an address that has no place; NULL if memory ran out. */
const place_t *address_problem(struct address_cache *cache, const struct space_view *view,
			       uint64_t address);
