/* A module's code, and the tables that are read from its file. */
#include "symbolize/internal.h"
#include "symbolize/inventory.h"

#include <sys/param.h>

struct module_state *module_lock(struct module *module)
{
	struct module_state *state = state_of(module);

	pthread_mutex_lock(&state->lock);
	if (!state->is_open) {
		state->problem = locate_code(state);
		state->is_open = true;
	}
	return state;
}

void module_use_file(struct module *module, int fd)
{
	struct module_state *state = state_of(module);

	pthread_mutex_lock(&state->lock);
	if (!state->is_open)
		state->problem = elf_file_read(&state->file, fd, state->file_path);
	state->is_open = true;
	pthread_mutex_unlock(&state->lock);
}

void module_unlock(struct module_state *module)
{
	pthread_mutex_unlock(&module->lock);
}

static const struct module_state *opened(struct module *module)
{
	if (!state_of(module)->is_open)
		module_unlock(module_lock(module));
	return state_of(module);
}

void module_state_free(struct module_state *module)
{
	debug_info_free(module->debug_info);
	layout_free(&module->layout);
	map_free(&module->holes);
	map_free(&module->hole_functions);
	map_free(&module->slots);
	vec_free(&module->pointer_tables);
	vec_free(&module->startup.constructors);
	vec_free(&module->late_symbols);
	elf_file_close(&module->debug_file);
	elf_file_close(&module->embedded_file);
	elf_file_close(&module->file);
	arena_free(&module->arena);
	pthread_mutex_destroy(&module->lock);
}

const char *module_problem(struct module *module)
{
	return opened(module)->problem;
}

bool module_address(struct module *module, uint64_t offset, uint64_t *address)
{
	const struct elf_file *file = &opened(module)->file;

	for (size_t i = 0; i < file->segments.count; i++) {
		const struct segment *segment = &file->segments.items[i];

		if (segment->executable && offset - segment->offset < segment->size) {
			*address = segment->address + (offset - segment->offset);
			return true;
		}
	}
	return false;
}

static const struct segment *code_segment_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segments.count; i++) {
		const struct segment *segment = &file->segments.items[i];

		if (segment->executable && address - segment->address < segment->size)
			return segment;
	}
	return NULL;
}

bool module_offset(struct module *module, uint64_t address, uint64_t *offset)
{
	const struct segment *segment = code_segment_at(&opened(module)->file, address);

	if (segment)
		*offset = segment->offset + (address - segment->address);
	return segment;
}

bool module_code(struct module *module, uint64_t address, struct code *code)
{
	const struct elf_file *file = &opened(module)->file;
	const struct segment *segment = code_segment_at(file, address);

	if (segment)
		*code = (struct code){ file->bytes + segment->offset, segment->address,
				       segment->address + segment->size };
	return segment;
}

struct region module_region(const struct module_state *module, uint64_t start, uint64_t end)
{
	struct region region = { 0 };

	if (code_segment_at(&module->file, start))
		region = elf_file_region_at(&module->file, start);
	region.size = MIN(region.size, end - start);
	return region;
}

static bool read_symbols(struct module_state *module, symbol_list *symbols)
{
	const struct elf_file *file = &module->file;

	/* System libraries are mostly folded, so they are not worth waiting for a server. */
	if (!elf_file_has_symbol_table(file))
		file = locate_debug_file(module, !(module->module.flags & MODULE_SYSTEM));
	module->has_symbol_table = file && elf_file_has_symbol_table(file);
	if (module->has_symbol_table)
		return symbols_add_elf(symbols, file, SHT_SYMTAB);
	if ((module->embedded_file.elf ||
	     open_embedded_file(&module->file, &module->embedded_file)) &&
	    !symbols_add_elf(symbols, &module->embedded_file, SHT_SYMTAB))
		return false;
	return symbols_add_elf(symbols, &module->file, SHT_DYNSYM) &&
	       symbols_add_go(symbols, &module->file);
}

struct layout *module_layout(struct module_state *module)
{
	struct layout *layout = &module->layout;

	if (!module->has_layout)
		module->has_layout = !module->file.is_elf ||
				     (read_symbols(module, &layout->symbols) &&
				      layout_build(layout, &module->file) && startup_read(module));
	if (module->has_layout)
		return layout;
	layout_free(layout);
	return NULL;
}

struct call_sites module_call_sites(const struct module_state *module,
				    const struct unwind_range *range)
{
	uint64_t address = unwind_details(&module->layout.unwind, range).exception_table;
	struct region table = { 0 };

	if (address)
		table = elf_file_region_at(&module->file, address);
	return call_sites_begin(table, range->start, module->file.is_32_bit);
}

static uint64_t landing_pad_of(const struct module_state *module, uint64_t call)
{
	const struct unwind_range *range = unwind_range_at(&module->layout.unwind, call);
	struct call_sites sites;
	struct call_site site;

	if (!range)
		return 0;
	for (sites = module_call_sites(module, range); call_sites_next(&sites, &site);)
		if (site.start <= call && call < site.end)
			return site.landing_pad;
	return 0;
}

uint64_t module_landing_pad(struct module *module, uint64_t return_address)
{
	struct module_state *state = module_lock(module);
	uint64_t pad = module_layout(state) ? landing_pad_of(state, return_address - 1) : 0;

	module_unlock(state);
	return pad;
}
