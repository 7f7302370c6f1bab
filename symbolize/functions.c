/* Makes a module's functions, each when it is first asked for. */
#include "support/sorted.h"
#include "support/text.h"
#include "symbolize/elf/flags.h"
#include "symbolize/internal.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* Code that the layout does not know, divided around the thunks in it. */
typedef VEC(struct chunk) hole_parts;

const char *module_name_of(struct module_state *module, struct aliases aliases, bool ifunc)
{
	const struct symbol *best = aliases_best(aliases, ifunc);
	size_t length = best ? symbol_length(best) : 0;

	if (!length)
		return NULL;
	return best->name[length] ? arena_strndup(&module->arena, best->name, length) : best->name;
}

static const char *function_name(struct module_state *module, struct aliases aliases)
{
	const char *name = module_name_of(module, aliases, false);

	if (name)
		return name;
	name = module_name_of(module, aliases, true);
	return name ? arena_printf(&module->arena, "%s.resolver", name) : NULL;
}

/* A private implementation of strlen is strlen, whether it is called by name or through a pointer.
 * NULL for other functions. */
static const char *name_by_ifunc(struct module_state *module, uint64_t entry,
				 struct aliases aliases)
{
	const struct symbol *ifunc = layout_ifunc_of(&module->layout, &module->file, entry);
	const struct symbol *own = ifunc ? aliases_best(aliases, false) : NULL;

	/* In a static program, only their names show that the C library's are private. */
	if (!ifunc || (own && !(own->flags & SYMBOL_LOCAL) && !starts_with(own->name, "__")))
		return NULL;
	return module_name_of(module, (struct aliases){ ifunc, 1 }, true);
}

static const struct function *make(struct module_state *module, uint64_t entry, uint32_t flags,
				   const char *symbol)
{
	struct function_state *state = function_new(module, entry, flags, symbol);

	return state ? &state->function : NULL;
}

static bool starts_in_frame(const struct module_state *module, uint64_t entry)
{
	enum unwind_start start = layout_start_state(&module->layout, entry);

	return start == UNWIND_IN_FRAME ||
	       (start == UNWIND_FROM_PLT && !(module->module.flags & MODULE_LOADER));
}

static const struct function *make_whole(struct module_state *module, const struct chunk *chunk,
					 uint32_t flags)
{
	const struct plt_section *plt = layout_plt_at(&module->layout, chunk->entry);
	struct aliases aliases = symbols_at(&module->layout.symbols, chunk->entry);
	const char *name = name_by_ifunc(module, chunk->entry, aliases);

	if (plt)
		return make(module, chunk->entry, FUNCTION_PLT, plt->name);
	if (!aliases.count && starts_in_frame(module, chunk->entry))
		flags |= FUNCTION_FRAGMENT;
	flags |= startup_flags(module, chunk->entry);
	flags |= flags_of_function(aliases, elf_file_code(&module->file, chunk->start, chunk->end),
				   module->file.is_32_bit);
	return make(module, chunk->entry, flags, name ? name : function_name(module, aliases));
}

const struct function *module_function_of(struct module_state *module, struct chunk *chunk)
{
	struct chunk *first;
	bool is_fragment;

	if (chunk->function)
		return chunk->function;
	first = layout_owner(&module->layout, &module->file, chunk, &is_fragment);
	if (!first->function)
		first->function = make_whole(module, first, is_fragment ? FUNCTION_FRAGMENT : 0);
	chunk->function = first->function;
	return chunk->function;
}

/* The addresses around @address that are in no chunk, and in one segment or none. */
static struct chunk hole_around(const struct module_state *module, uint64_t address)
{
	const struct layout *layout = &module->layout;
	size_t before = vec_count_up_to(&layout->chunks, address);
	struct chunk hole = { 0, UINT64_MAX };

	if (before)
		hole.start = layout->chunks.items[before - 1].end;
	if (before < layout->chunks.count)
		hole.end = layout->chunks.items[before].start;
	for (size_t i = 0; i < module->file.segments.count; i++) {
		const struct segment *segment = &module->file.segments.items[i];
		uint64_t edges[] = { segment->address, segment->address + segment->size };

		for (size_t edge = 0; edge < COUNT_OF(edges); edge++) {
			if (edges[edge] <= address)
				hole.start = MAX(hole.start, edges[edge]);
			else
				hole.end = MIN(hole.end, edges[edge]);
		}
	}
	return hole;
}

static bool add_part(struct module_state *module, hole_parts *parts, uint64_t start, uint64_t end,
		     uint32_t flags)
{
	struct chunk part = { start, end, start };

	if (start == end)
		return true;
	part.function =
		make(module, start, flags | startup_flags_in_hole(module, start, end), NULL);
	return part.function && vec_push(parts, part);
}

/* Clang's thunks have no unwind information, so in a stripped file they lie in holes. */
static bool divide_hole(struct module_state *module, struct chunk hole, hole_parts *parts)
{
	/* The only code on a stack is the trampolines that GCC puts there for nested functions. */
	if (starts_with(module->module.path, "[stack"))
		return add_part(module, parts, hole.start, hole.end, FUNCTION_THUNK);
	for (;;) {
		struct region thunk =
			find_thunk(elf_file_code(&module->file, hole.start, hole.end));

		if (!thunk.size)
			return add_part(module, parts, hole.start, hole.end, FUNCTION_UNBOUNDED);
		if (!add_part(module, parts, hole.start, thunk.address, FUNCTION_UNBOUNDED))
			return false;
		hole.start = thunk.address + thunk.size;
		if (!add_part(module, parts, thunk.address, hole.start, FUNCTION_THUNK))
			return false;
	}
}

static const hole_parts *parts_of_hole(struct module_state *module, struct chunk hole)
{
	hole_parts *kept = map_get(&module->holes, hole.start), parts = { 0 };

	if (kept)
		return kept;
	if (divide_hole(module, hole, &parts) && parts.count)
		kept = arena_alloc(&module->arena,
				   sizeof(parts) + parts.count * sizeof(*parts.items));
	if (kept) {
		kept->items = memcpy(kept + 1, parts.items, parts.count * sizeof(*parts.items));
		kept->count = parts.count;
	}
	vec_free(&parts);
	return kept && map_put(&module->holes, hole.start, kept) ? kept : NULL;
}

static struct extent extent_in_file(struct module_state *module, uint64_t address)
{
	struct chunk *chunk = layout_chunk_at(&module->layout, address);
	const hole_parts *parts;

	if (chunk)
		return (struct extent){ module_function_of(module, chunk), chunk->start,
					chunk->end };
	parts = parts_of_hole(module, hole_around(module, address));
	if (!parts)
		return (struct extent){ 0 };
	chunk = &parts->items[vec_count_up_to(parts, address) - 1];
	return (struct extent){ chunk->function, chunk->start, chunk->end };
}

static struct extent extent_at(struct module_state *module, uint64_t address)
{
	struct extent extent = { module->jit ? jit_function_at(module->jit, address) : NULL };

	if (!extent.function)
		extent = extent_in_file(module, address);
	/* The lines of a perf map overlap in any way. */
	return module->jit ? (struct extent){ extent.function, address, address + 1 } : extent;
}

struct extent module_function_at(struct module *module, uint64_t address)
{
	struct module_state *state = module_lock(module);
	struct extent extent = { 0 };

	if (module_layout(state))
		extent = extent_at(state, MIN(address, UINT64_MAX - 1));
	module_unlock(state);
	return extent;
}

const struct function *module_function_from(struct module *module, uint64_t address)
{
	struct module_state *state = module_lock(module);
	const struct function *function = map_get(&state->hole_functions, address);

	if (!function && module_layout(state)) {
		uint32_t flags = startup_flags(state, address) |
				 startup_flags_in_hole(state, address, address + 1) |
				 flags_of_unbounded(elf_file_code(&state->file, address,
								  hole_around(state, address).end),
						    state->file.is_32_bit);

		function = make(state, address, flags, NULL);
		if (function && !map_put(&state->hole_functions, address, (void *)function))
			function = NULL;
	}
	module_unlock(state);
	return function;
}

static void read_late_symbols(struct module_state *module)
{
	const struct elf_file *debug = module_debug_file(module, true);

	if (debug && has_symbols_version(debug, module->origin.symbols) &&
	    !(symbols_add_elf(&module->late_symbols, debug, SHT_SYMTAB) &&
	      vec_sort_by_key(&module->late_symbols)))
		vec_free(&module->late_symbols);
	module->has_late_symbols = true;
}

const char *module_late_name(struct module_state *module, const struct function *function)
{
	if (module->has_symbol_table || function->flags & FUNCTION_UNBOUNDED)
		return NULL;
	if (!module->has_late_symbols)
		read_late_symbols(module);
	if (module->late_symbols.count)
		return function_name(module, symbols_at(&module->late_symbols, function->entry));
	return module_name_from_dwarf(module, function->entry);
}
