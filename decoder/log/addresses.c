#include "decoder/log/addresses.h"

const place_t *address_cache_fill(struct address_cache *cache, struct cached_address *slot,
				  const struct space_view *view, uint64_t address,
				  uint8_t branch_size)
{
	uint64_t start = address - branch_size, own_address;
	const struct mapping *mapping = space_find(view, start);
	const place_t *place = NULL;

	if (mapping && module_address(mapping->module, start - mapping->start + mapping->offset,
				      &own_address)) {
		place = branch_size ? place_after(cache->places, mapping->module, own_address,
						  branch_size)
				    : place_at(cache->places, mapping->module, own_address);
		cache->out_of_memory |= !place;
	}
	*slot = (struct cached_address){ address, place, view->id, branch_size };
	return place;
}

const place_t *address_problem(struct address_cache *cache, const struct space_view *view,
			       uint64_t address)
{
	const struct mapping *mapping = space_find(view, address);

	if (!mapping)
		return place_printf(cache->places, "no code: unmapped address");

	const char *problem = module_problem(mapping->module);

	return place_printf(cache->places, "no code for %s: %s", mapping->module->path,
			    problem ? problem : "address outside its code");
}
