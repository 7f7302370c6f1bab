#include "src/record/engines/uprobe/binary.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>
#include <unistd.h>

#define DWARF_RSP 7

bool binary_open(struct binary *binary, int fd, const char *path)
{
	*binary = (struct binary){ .fd = fd };
	fstat(fd, &binary->identity);
	binary->symbolizer =
		symbolizer_new(&(struct symbolizer_options){ .reads_locations = true });
	binary->module =
		binary->symbolizer ? symbolizer_module(binary->symbolizer, path, NULL) : NULL;
	if (!binary->module)
		return false;
	module_use_file(binary->module, fd);
	binary->file = module_file(binary->module);
	if (binary->file->is_elf)
		binary->frames = dwarf_getcfi_elf(binary->file->elf);
	return true;
}

void binary_close(struct binary *binary)
{
	if (binary->frames)
		dwarf_cfi_end(binary->frames);
	symbolizer_free(binary->symbolizer);
	close(binary->fd);
}

bool binary_is_x86_64(const struct binary *binary)
{
	return binary->file->is_x86 && !binary->file->is_32_bit;
}

static Elf_Data *section_data(const struct binary *binary, uint32_t type, struct section *section)
{
	return elf_file_section_of_type(binary->file, type, section)
		       ? elf_getdata(section->scn, NULL)
		       : NULL;
}

/* The kernel steps the instruction that is in the file, not the one that the loader made of it. */
static bool has_text_relocations(const struct binary *binary)
{
	struct section section;
	Elf_Data *data = section_data(binary, SHT_DYNAMIC, &section);
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_TEXTREL ||
		    (entry.d_tag == DT_FLAGS && entry.d_un.d_val & DF_TEXTREL))
			return true;
	return false;
}

const char *binary_problem(const struct binary *binary)
{
	if (!binary_is_x86_64(binary))
		return "it is not x86-64 code";
	return has_text_relocations(binary) ? "it has text relocations" : NULL;
}

bool binary_bias(const struct binary *binary, uint64_t start, uint64_t offset, uint64_t *bias)
{
	for (size_t i = 0; i < binary->file->segments.count; i++) {
		const struct segment *segment = &binary->file->segments.items[i];

		*bias = start - offset + segment->offset - segment->address;
		if (segment->executable && offset >= (segment->offset & -(uint64_t)getpagesize()) &&
		    offset < segment->offset + segment->size)
			return true;
	}
	return false;
}

uint64_t binary_variable(const struct binary *binary, const char *name)
{
	struct section section;
	Elf_Data *data = section_data(binary, SHT_DYNSYM, &section);
	GElf_Sym symbol;

	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		const char *found =
			elf_strptr(binary->file->elf, section.header.sh_link, symbol.st_name);

		if (found && !strcmp(found, name))
			return symbol.st_value;
	}
	return 0;
}

bool binary_has_frame(const struct binary *binary, uint64_t address)
{
	Dwarf_Frame *frame;
	Dwarf_Op *rule;
	size_t count;
	bool framed;

	if (!binary->frames || dwarf_cfi_addrframe(binary->frames, address, &frame))
		return false;
	framed = !dwarf_frame_cfa(frame, &rule, &count) && count &&
		 (rule->atom != DW_OP_bregx || rule->number != DWARF_RSP || rule->number2 != 8);
	free(frame);
	return framed;
}
