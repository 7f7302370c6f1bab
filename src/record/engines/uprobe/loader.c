#include "src/record/engines/uprobe/loader.h"

#include "src/record/engines/uprobe/memory.h"

#include <link.h>

/* The list lies in the program's memory, so it may be damaged. */
#define LIBRARIES_MAX 10000

static const struct code_mapping *loader_of(const mapping_list *mappings)
{
	for (size_t i = 0; i < mappings->count; i++) {
		const struct code_mapping *mapping = &mappings->items[i];

		/* musl's is its C library, under any name. A static program has the hook too. */
		if (mapping->file->binary.module->flags & MODULE_LOADER ||
		    (mapping->file->events[ROLE_LOADER].id && !mapping->is_executable))
			return mapping;
	}
	return NULL;
}

bool loader_is_hooked(const mapping_list *mappings)
{
	const struct code_mapping *loader = loader_of(mappings);

	return loader && loader->file->events[ROLE_LOADER].id;
}

/* Moves the mappings with this bias to the end of the first @sorted, and returns the new count. */
static size_t bring_forward(mapping_list *mappings, size_t sorted, uint64_t bias)
{
	for (size_t i = sorted; i < mappings->count; i++) {
		struct code_mapping mapping = mappings->items[i];

		if (mapping.bias != bias)
			continue;
		mappings->items[i] = mappings->items[sorted];
		mappings->items[sorted++] = mapping;
	}
	return sorted;
}

/* The address of its struct r_debug, or 0. glibc exports that, and musl a pointer to it. */
static uint64_t find_state(pid_t tid, const struct code_mapping *loader)
{
	uint64_t address = binary_variable(&loader->file->binary, "_r_debug"), pointer;

	if (address)
		return address + loader->bias;
	pointer = binary_variable(&loader->file->binary, "_dl_debug_addr");
	return pointer && read_memory(tid, pointer + loader->bias, &address, sizeof(address))
		       ? address
		       : 0;
}

bool loader_has_settled(pid_t tid, mapping_list *mappings)
{
	const struct code_mapping *loader = loader_of(mappings);
	uint64_t address = loader ? find_state(tid, loader) : 0;
	struct link_map library;
	struct r_debug state;
	size_t sorted = 0;

	if (!address || !read_memory(tid, address, &state, sizeof(state)))
		return true;
	if (state.r_state != RT_CONSISTENT)
		return false;
	library.l_next = state.r_map;
	for (int i = 0; i < LIBRARIES_MAX &&
			read_memory(tid, (uintptr_t)library.l_next, &library, sizeof(library));
	     i++)
		sorted = bring_forward(mappings, sorted, library.l_addr);
	return true;
}
