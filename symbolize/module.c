/* A module's code, and the tables that are read from its file. */
#include "support/lock.h"
#include "symbolize/elf/stubs.h"
#include "symbolize/internal.h"
#include "symbolize/inventory.h"

static const char *open_code(struct module_state *module)
{
	const char *problem;

	if (!module->is_raw)
		return module->module.flags & MODULE_ANONYMOUS
			       ? "the code was made at run time"
			       : locate_code(&module->origin, &module->file);
	problem = elf_file_open_bytes(&module->file, module->module.path);
	return problem ? problem
		       : elf_file_take_as_code(&module->file, module->raw_offset, module->raw_size);
}

struct module_state *module_lock(struct module *module)
{
	struct module_state *state = state_of(module);

	lock_briefly(&state->lock);
	if (!state->is_open) {
		state->problem = open_code(state);
		state->is_open = true;
	}
	return state;
}

void module_use_file(struct module *module, int fd)
{
	struct module_state *state = state_of(module);

	pthread_mutex_lock(&state->lock);
	if (!state->is_open)
		state->problem = elf_file_read(&state->file, fd, state->origin.path);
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
	if (module->jit)
		jit_free(module->jit);
	debug_info_free(module->debug_info);
	map_free(&module->source_paths);
	map_free(&module->inlined);
	layout_free(&module->layout);
	map_free(&module->holes);
	map_free(&module->hole_functions);
	map_free(&module->slots);
	vec_free(&module->pointer_tables);
	vec_free(&module->startup.constructors);
	vec_free(&module->late_symbols);
	elf_file_close(&module->debug_file);
	elf_file_close(&module->embedded_file);
	elf_file_close(&module->symbol_file);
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

bool module_offset(struct module *module, uint64_t address, uint64_t *offset)
{
	const struct segment *segment = elf_file_code_segment(&opened(module)->file, address);

	if (segment)
		*offset = segment->offset + (address - segment->address);
	return segment;
}

bool module_code(struct module *module, uint64_t address, struct code *code)
{
	const struct elf_file *file = &opened(module)->file;
	const struct segment *segment = elf_file_code_segment(file, address);

	if (segment)
		*code = (struct code){ file->bytes + segment->offset, segment->address,
				       segment->address + segment->size };
	return segment;
}

const struct elf_file *module_debug_file(struct module_state *module, bool ask_server)
{
	if (!module->file.is_elf)
		return NULL;
	if (!module->searched_disk)
		locate_debug_file(&module->origin, &module->debug_file);
	module->searched_disk = true;
	if (ask_server && !module->asked_server && !module->debug_file.elf)
		download_debug_file(&module->origin, &module->debug_file);
	module->asked_server |= ask_server;
	return module->debug_file.elf ? &module->debug_file : NULL;
}

/* NULL if there is no full symbol table with the names that the code had when it was recorded. */
static const struct elf_file *find_symbol_table(struct module_state *module)
{
	struct origin *origin = &module->origin;
	const struct elf_file *debug;

	origin->symbols = recorded_version(origin->packed, origin->path, origin->build_id);
	if (has_symbols_version(&module->file, origin->symbols))
		return &module->file;
	if (origin->symbols.checksum &&
	    (module->symbol_file.elf || locate_symbol_file(origin, &module->symbol_file)))
		return &module->symbol_file;
	/* System libraries are mostly folded, so they are not worth waiting for a server. */
	debug = module_debug_file(module, !(module->module.flags & MODULE_SYSTEM));
	return debug && has_symbols_version(debug, origin->symbols) ? debug : NULL;
}

static bool read_symbols(struct module_state *module, symbol_list *symbols)
{
	const struct elf_file *file = find_symbol_table(module);

	module->has_symbol_table = file;
	if (file)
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
	symbol_list symbols = { 0 };

	if (module->has_layout || !module->file.is_elf)
		return layout;
	if (read_symbols(module, &symbols))
		module->has_layout =
			layout_build(layout, &module->file, symbols) && startup_read(module);
	else
		vec_free(&symbols);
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

uint64_t module_stub_slot(struct module *module, uint64_t address)
{
	const struct elf_file *file = &opened(module)->file;

	return file->is_32_bit ? 0 : stub_slot(elf_file_code(file, address, UINT64_MAX));
}

bool module_has_stub_at(struct module *module, uint64_t address)
{
	const struct elf_file *file = &opened(module)->file;

	return !file->is_32_bit && is_stub_code(elf_file_code(file, address, UINT64_MAX));
}
