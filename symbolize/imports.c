/* The functions whose addresses the loader stores in a module's GOT. */
#include "support/cursor.h"
#include "support/text.h"
#include "symbolize/internal.h"
#include "symbolize/inventory.h"
#include "symbolize/x86/encoding.h"

#include <string.h>

/* What a relocation puts in a slot. It is neither where that is not known. */
struct slot {
	const char *import;
	uint64_t target;
};

uint64_t module_word_at(const struct module_state *module, uint64_t address)
{
	struct region region = elf_file_region_at(&module->file, address);
	struct cursor cursor = cursor_over(region.bytes, region.size);

	return cursor_uint(&cursor, module->file.is_32_bit ? 4 : 8);
}

static bool is_pointer_table(const struct section *section)
{
	return section->header.sh_type == SHT_PREINIT_ARRAY ||
	       section->header.sh_type == SHT_INIT_ARRAY ||
	       section->header.sh_type == SHT_FINI_ARRAY || starts_with(section->name, ".got");
}

static bool is_in_pointer_table(const struct module_state *module, uint64_t address)
{
	for (size_t i = 0; i < module->pointer_tables.count; i++)
		if (address - module->pointer_tables.items[i].address <
		    module->pointer_tables.items[i].size)
			return true;
	return false;
}

/* i386 has the same numbers for JUMP_SLOT, GLOB_DAT and RELATIVE. */
static bool is_irelative(const struct module_state *module, uint32_t type)
{
	return type == (module->file.is_32_bit ? R_386_IRELATIVE : R_X86_64_IRELATIVE);
}

/* Without explicit addends, each is in its slot. */
static bool read_relocation(const struct module_state *module, Elf_Data *data, int index,
			    GElf_Rela *relocation)
{
	GElf_Rel plain;

	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, relocation);
	if (!gelf_getrel(data, index, &plain))
		return false;
	*relocation =
		(GElf_Rela){ plain.r_offset, plain.r_info, module_word_at(module, plain.r_offset) };
	return true;
}

static const char *function_symbol(Elf *elf, Elf_Scn *table, size_t index)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	int type;

	if (!gelf_getshdr(table, &header) ||
	    !gelf_getsym(elf_getdata(table, NULL), (int)index, &symbol))
		return NULL;
	type = GELF_ST_TYPE(symbol.st_info);
	if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static bool add_slots(struct module_state *module, const struct section *section)
{
	Elf_Scn *symbols = elf_getscn(module->file.elf, section->header.sh_link);
	Elf_Data *data = elf_getdata(section->scn, NULL);
	GElf_Rela relocation;

	for (int i = 0; data && read_relocation(module, data, i, &relocation); i++) {
		uint32_t type = GELF_R_TYPE(relocation.r_info);
		struct slot slot = { 0 }, *kept;

		if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT)
			slot.import = function_symbol(module->file.elf, symbols,
						      GELF_R_SYM(relocation.r_info));
		else if (!is_in_pointer_table(module, relocation.r_offset))
			continue;
		else if (type == R_X86_64_RELATIVE)
			slot.target = relocation.r_addend;
		else if (is_irelative(module, type))
			slot.import = module_name_of(
				module, symbols_at(&module->layout.symbols, relocation.r_addend),
				true);
		kept = arena_alloc(&module->arena, sizeof(slot));
		if (!kept || !map_put(&module->slots, relocation.r_offset, kept))
			return false;
		*kept = slot;
	}
	return true;
}

static bool read_slots(struct module_state *module)
{
	struct section section = { 0 };

	while (elf_file_next_section(&module->file, &section))
		if (is_pointer_table(&section) &&
		    !vec_push(&module->pointer_tables,
			      (struct region){ NULL, section.header.sh_addr,
					       section.header.sh_size }))
			return false;
	for (section.scn = NULL; elf_file_next_section(&module->file, &section);)
		if ((section.header.sh_type == SHT_RELA || section.header.sh_type == SHT_REL) &&
		    section.header.sh_flags & SHF_ALLOC && !add_slots(module, &section))
			return false;
	return true;
}

/* The module's symbols must have been read. */
static const struct slot *slot_at(struct module_state *module, uint64_t address)
{
	if (!module->has_slots)
		module->has_slots = read_slots(module);
	return map_get(&module->slots, address);
}

const char *module_import(struct module *module, uint64_t slot)
{
	struct module_state *state = module_lock(module);
	const struct slot *found = module_layout(state) ? slot_at(state, slot) : NULL;

	module_unlock(state);
	return found && found->import && *found->import ? found->import : NULL;
}

const char *module_stub_import(struct module *module, uint64_t stub)
{
	struct code code;

	if (!module_code(module, stub, &code))
		return NULL;
	return module_import(
		module, x86_stub_slot(code.bytes + (stub - code.start), code.end - stub, stub));
}

uint64_t module_slot_target(struct module_state *module, uint64_t slot)
{
	const struct slot *found = slot_at(module, slot);

	if (found)
		return found->target;
	return is_in_pointer_table(module, slot) ? module_word_at(module, slot) : 0;
}

bool module_pointer(struct module *module, uint64_t slot, uint64_t *address)
{
	struct module_state *state = module_lock(module);

	*address = module_layout(state) ? module_slot_target(state, slot) : 0;
	module_unlock(state);
	return *address;
}
