/* Files, lines and inlined functions. */
#include "support/text.h"
#include "symbolize/dwarf/units.h"
#include "symbolize/elf/demangle.h"
#include "symbolize/internal.h"

#include <dwarf.h>
#include <libiberty/hashtab.h>
#include <string.h>

struct debug_info *module_debug_info(struct module_state *module)
{
	/* The layout comes first, so that it is the same whether or not a server was asked. */
	if (!module->debug_info && module_layout(module))
		module->debug_info = debug_info_new(&module->file,
						    elf_file_has_dwarf(&module->file)
							    ? &module->file
							    : module_debug_file(module, true),
						    dwarf_finder_for(&module->origin),
						    module->symbolizer->options.reads_locations);
	return module->debug_info && module->debug_info->file ? module->debug_info : NULL;
}

static struct unit *module_unit_at(struct module_state *module, uint64_t address)
{
	struct debug_info *info = module_debug_info(module);

	return info ? unit_at(info, address) : NULL;
}

/* libdw leaves a path relative unless the file is in the compiler's folder itself. */
static const char *whole_path(struct module_state *module, struct unit *unit, const char *file)
{
	struct map *paths = &module->source_paths;
	Dwarf_Attribute attribute;
	const char *folder;
	char *path;

	if (!file || *file == '/')
		return file;
	path = map_get(paths, (uintptr_t)file);
	if (path)
		return path;
	folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
	if (!folder || !*folder || (starts_with(file, folder) && file[strlen(folder)] == '/'))
		return file;
	path = arena_printf(&module->arena, "%s/%s", folder, file);
	return path && map_put(paths, (uintptr_t)file, path) ? path : file;
}

static const char *file_numbered(struct module_state *module, struct unit *unit, uint64_t number)
{
	Dwarf_Files *files;

	if (dwarf_getsrcfiles(&unit->die, &files, NULL) != 0)
		return NULL;
	return whole_path(module, unit, dwarf_filesrc(files, number, NULL, NULL));
}

static struct source_frame line_at(struct module_state *module, struct unit *unit, uint64_t address)
{
	const struct line_row *row = unit_row_at(module->debug_info, unit, address);

	if (!row)
		return (struct source_frame){ 0 };
	return (struct source_frame){ NULL, file_numbered(module, unit, row->file), row->line };
}

bool module_line(struct module *module, uint64_t address, struct source_frame *frame)
{
	struct module_state *state = module_lock(module);
	struct unit *unit = module_unit_at(state, address);

	*frame = unit ? line_at(state, unit, address) : (struct source_frame){ 0 };
	module_unlock(state);
	return frame->file;
}

static struct source_frame call_site_of(struct module_state *module, struct unit *unit,
					Dwarf_Die die)
{
	struct source_frame frame = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr(&die, DW_AT_call_line, &attribute), &number) == 0)
		frame.line = number;
	if (dwarf_formudata(dwarf_attr(&die, DW_AT_call_file, &attribute), &number) == 0)
		frame.file = file_numbered(module, unit, number);
	return frame;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	const char *text = dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));

	return text && *text ? text : NULL;
}

static const char *symbol_of(struct module_state *module, Dwarf_Die die)
{
	const char *name = string_of(&die, DW_AT_linkage_name);
	char *simple;

	name = name ? name : string_of(&die, DW_AT_MIPS_linkage_name);
	if (name)
		return name;
	/* A C++ function with internal linkage has only a plain name, such as max<int>. */
	name = string_of(&die, DW_AT_name);
	if (!name || !strchr(name + 1, '<') ||
	    module->symbolizer->options.demangle != PTTRACE_DEMANGLE_SIMPLE)
		return name;
	simple = arena_alloc(&module->arena, strlen(name) + 1);
	if (simple)
		simplify_cpp(simple, name);
	return simple && *simple ? simple : name;
}

/* One for each name, wherever it was inlined. */
static const struct function *inlined_function(struct module_state *module, Dwarf_Die die)
{
	struct map *inlined = &module->inlined;
	const char *name = symbol_of(module, die);
	struct function_state *first, *state;
	uint64_t hash;

	name = name ? name : "(unnamed)";
	hash = htab_hash_string(name);
	first = map_get(inlined, hash);
	for (state = first; state; state = state->next)
		if (strcmp(state->symbol, name) == 0)
			return &state->function;
	state = function_new(module, 0, 0, name);
	if (!state || !map_put(inlined, hash, state))
		return NULL;
	state->next = first;
	return &state->function;
}

static size_t list_frames(struct module_state *module, struct unit *unit, uint64_t address,
			  struct source_frame *frames, size_t capacity)
{
	const struct scope *scope = unit_scope_at(module->debug_info, unit, address);
	size_t count = 1;

	frames[0] = line_at(module, unit, address);
	if (!scope && !frames[0].file)
		return 0;
	for (; scope && scope->caller; scope = scope->caller) {
		frames[count - 1].function = inlined_function(module, scope->die);
		if (count == capacity)
			break;
		frames[count++] = call_site_of(module, unit, scope->die);
	}
	return count;
}

size_t module_source(struct module *module, uint64_t address, struct source_frame *frames,
		     size_t capacity)
{
	struct module_state *state = module_lock(module);
	struct unit *unit = capacity ? module_unit_at(state, address) : NULL;
	size_t count = unit ? list_frames(state, unit, address, frames, capacity) : 0;

	module_unlock(state);
	return count;
}

const struct scope *module_function_scope(struct module_state *module, uint64_t entry)
{
	struct unit *unit = module_unit_at(module, entry);
	const struct scope *scope = unit ? unit_scope_at(module->debug_info, unit, entry) : NULL;

	while (scope && scope->caller)
		scope = scope->caller;
	return scope;
}

const char *module_name_from_dwarf(struct module_state *module, uint64_t entry)
{
	const struct scope *scope = module_function_scope(module, entry);

	return scope ? symbol_of(module, scope->die) : NULL;
}
