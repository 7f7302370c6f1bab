#include "src/record/engines/uprobe/loader.h"

#include "src/record/engines/uprobe/memory.h"

#include <link.h>

/* The list lies in the program's memory, so it may be damaged. */
#define LIBRARIES_MAX 10000

static const struct use *loader_of(const use_list *uses)
{
	for (size_t i = 0; i < uses->count; i++)
		if (uses->items[i].image->binary.label->flags & MODULE_LOADER)
			return &uses->items[i];
	return NULL;
}

bool loader_is_hooked(const use_list *uses)
{
	const struct use *loader = loader_of(uses);

	return loader && loader->image->events[ROLE_LOADER].id;
}

/* Moves the uses with this bias to the end of the first @sorted, and returns the new count. */
static size_t bring_forward(use_list *uses, size_t sorted, uint64_t bias)
{
	for (size_t i = sorted; i < uses->count; i++) {
		struct use use = uses->items[i];

		if (use.bias != bias)
			continue;
		uses->items[i] = uses->items[sorted];
		uses->items[sorted++] = use;
	}
	return sorted;
}

bool loader_has_settled(pid_t tid, use_list *uses)
{
	const struct use *loader = loader_of(uses);
	uint64_t address = loader ? binary_variable(&loader->image->binary, "_r_debug") : 0;
	struct link_map library;
	struct r_debug state;
	size_t sorted = 0;

	if (!address || !read_memory(tid, address + loader->bias, &state, sizeof(state)))
		return true;
	if (state.r_state != RT_CONSISTENT)
		return false;
	library.l_next = state.r_map;
	for (int i = 0; i < LIBRARIES_MAX &&
			read_memory(tid, (uintptr_t)library.l_next, &library, sizeof(library));
	     i++)
		sorted = bring_forward(uses, sorted, library.l_addr);
	return true;
}
