#include "symbolize/inventory.h"

#include "support/sorted.h"
#include "symbolize/internal.h"

#include <string.h>

const struct elf_file *module_file(struct module *module)
{
	module_problem(module);
	return &state_of(module)->file;
}

bool module_extents(struct module *module, extent_list *extents)
{
	struct module_state *state = module_lock(module);
	struct layout *layout = module_layout(state);
	bool listed = layout;

	for (size_t i = 0; listed && i < layout->chunks.count; i++) {
		struct chunk *chunk = &layout->chunks.items[i];
		struct extent extent = { module_function_of(state, chunk), chunk->start,
					 chunk->end };

		listed = extent.function && vec_push(extents, extent);
	}
	module_unlock(state);
	return listed;
}

static bool add_landing_pads(const struct module_state *module, address_list *pads)
{
	const struct unwind_table *table = &module->layout.unwind;
	struct call_site site;

	for (size_t i = 0; i < table->ranges.count; i++) {
		struct call_sites sites = module_call_sites(module, &table->ranges.items[i]);

		while (call_sites_next(&sites, &site))
			if (site.landing_pad && !vec_push(pads, site.landing_pad))
				return false;
	}
	return true;
}

bool module_landing_pads(struct module *module, address_list *pads)
{
	struct module_state *state = module_lock(module);
	bool listed =
		module_layout(state) && add_landing_pads(state, pads) && vec_sort_by_key(pads);
	size_t kept = 0;

	module_unlock(state);
	for (size_t i = 0; i < pads->count; i++)
		if (!kept || pads->items[i] != pads->items[kept - 1])
			pads->items[kept++] = pads->items[i];
	pads->count = kept;
	return listed;
}

struct definition module_definition(struct module *module, const char *symbol)
{
	struct module_state *state = module_lock(module);
	struct layout *layout = module_layout(state);
	const struct symbol *best = NULL;
	const struct symbol_link *entry =
		layout ? layout_symbols_named(layout, symbol, strlen(symbol)) : NULL;

	for (; entry; entry = entry->next)
		if (!best || symbol_rank(entry->symbol) < symbol_rank(best))
			best = entry->symbol;
	module_unlock(state);
	if (!best)
		return (struct definition){ 0 };
	return (struct definition){ best->start, !(best->flags & SYMBOL_LOCAL),
				    best->flags & SYMBOL_IFUNC };
}
