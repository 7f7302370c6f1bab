/* The functions whose addresses the loader stores in a module's GOT. */
#include "support/cursor.h"
#include "symbolize/internal.h"

/* i386 has the same numbers for JUMP_SLOT and GLOB_DAT. */
static bool is_irelative(const struct module_state *module, uint32_t type)
{
	return type == (module->file.is_32_bit ? R_386_IRELATIVE : R_X86_64_IRELATIVE);
}

/* Without explicit addends, each is in its slot. */
static bool read_relocation(const struct module_state *module, Elf_Data *data, int index,
			    GElf_Rela *relocation)
{
	struct region slot;
	struct cursor cursor;
	GElf_Rel plain;

	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, relocation);
	if (!gelf_getrel(data, index, &plain))
		return false;
	slot = elf_file_region_at(&module->file, plain.r_offset);
	cursor = cursor_over(slot.bytes, slot.size);
	*relocation = (GElf_Rela){ plain.r_offset, plain.r_info, cursor_u32(&cursor) };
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

static bool add_imports(struct module_state *module, const struct section *section)
{
	Elf_Scn *symbols = elf_getscn(module->file.elf, section->header.sh_link);
	Elf_Data *data = elf_getdata(section->scn, NULL);
	GElf_Rela relocation;

	for (int i = 0; data && read_relocation(module, data, i, &relocation); i++) {
		uint32_t type = GELF_R_TYPE(relocation.r_info);
		const char *name = NULL;

		if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT)
			name = function_symbol(module->file.elf, symbols,
					       GELF_R_SYM(relocation.r_info));
		else if (is_irelative(module, type) && module_layout(module))
			name = module_name_of(
				module, symbols_at(&module->layout.symbols, relocation.r_addend),
				true);
		if (name && *name && !map_put(&module->imports, relocation.r_offset, (void *)name))
			return false;
	}
	return true;
}

static bool read_imports(struct module_state *module)
{
	struct section section = { 0 };

	while (elf_file_next_section(&module->file, &section))
		if ((section.header.sh_type == SHT_RELA || section.header.sh_type == SHT_REL) &&
		    section.header.sh_flags & SHF_ALLOC && !add_imports(module, &section))
			return false;
	return true;
}

const char *module_import(struct module *module, uint64_t slot)
{
	struct module_state *state = module_lock(module);
	const char *name;

	if (!state->has_imports)
		state->has_imports = read_imports(state);
	name = map_get(&state->imports, slot);
	module_unlock(state);
	return name;
}
