#include "decoder/log/addresses.h"

const place_t *address_cache_fill(struct address_cache *cache, struct cached_address *slot,
				  const struct space_view *view, uint64_t address,
				  uint8_t branch_size)
{
	const place_t *place = NULL;
	struct module *module;
	uint64_t own;

	if (space_locate(view, address - branch_size, &module, &own) ||
	    (module && cache->takes_any_code) ||
	    (module && module_jit(module) && jit_name(module_jit(module), own))) {
		place = place_after(cache->places, module, own, branch_size);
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
