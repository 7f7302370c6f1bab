#include "symbolize/dwarf/dwarf_file.h"

#include "support/cursor.h"
#include "support/text.h"

#include <stdio.h>
#include <string.h>
#include <zstd.h>

#define COMPRESSED_WITH_ZSTD 2

/* Debug information shrinks about fourfold. zlib's own limit is near this one. */
#define COMPRESSION_RATIO_MAX 1000

bool elf_file_has_dwarf(const struct elf_file *file)
{
	struct section section;

	return elf_file_section_named(file, ".debug_info", &section) ||
	       elf_file_section_named(file, ".zdebug_info", &section) ||
	       elf_file_section_named(file, ".debug_info.dwo", &section);
}

static bool is_unwanted(const struct dwarf_file *dwarf, const char *name)
{
	static const char *const starts[] = { ".debug_mac",      ".debug_frame",
					      ".debug_pub",      ".debug_cu_index",
					      ".debug_tu_index", ".gnu_debugaltlink" };

	if (starts_with(name, ".debug_loc") || starts_with(name, ".debug_types"))
		return !dwarf->reads_locations;
	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (starts_with(name, starts[i]))
			return true;
	return false;
}

static void replace_contents(Elf_Scn *scn, const void *bytes, size_t size)
{
	Elf_Data *views[] = { elf_getdata(scn, NULL), elf_rawdata(scn, NULL) };

	for (size_t i = 0; i < COUNT_OF(views); i++) {
		if (views[i]) {
			views[i]->d_buf = (void *)bytes;
			views[i]->d_size = size;
		}
	}
}

/* libelf reads zstd only from 0.189 on. */
static void expand_zstd(struct dwarf_file *dwarf, const struct elf_file *file,
			struct section *section)
{
	size_t skipped = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
	const Elf_Data *data = elf_rawdata(section->scn, NULL);
	GElf_Chdr header;
	void *bytes;

	if (!data || !gelf_getchdr(section->scn, &header) ||
	    header.ch_type != COMPRESSED_WITH_ZSTD ||
	    header.ch_size / COMPRESSION_RATIO_MAX > data->d_size)
		return;
	bytes = malloc(header.ch_size);
	if (!bytes ||
	    ZSTD_decompress(bytes, header.ch_size, (const char *)data->d_buf + skipped,
			    data->d_size - skipped) != header.ch_size ||
	    !vec_push(&dwarf->buffers, bytes)) {
		free(bytes);
		return;
	}
	replace_contents(section->scn, bytes, header.ch_size);
	section->header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	gelf_update_shdr(section->scn, &section->header);
}

bool dwarf_file_open(struct dwarf_file *dwarf, const struct elf_file *file)
{
	struct section section = { 0 };

	while (elf_file_next_section(file, &section)) {
		if (is_unwanted(dwarf, section.name)) {
			section.header.sh_name = 0;
			gelf_update_shdr(section.scn, &section.header);
		} else if (section.header.sh_flags & SHF_COMPRESSED) {
			expand_zstd(dwarf, file, &section);
		}
	}
	dwarf->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	return dwarf->dwarf;
}

void dwarf_file_close(struct dwarf_file *dwarf)
{
	dwarf_end(dwarf->dwarf);
	for (size_t i = 0; i < dwarf->buffers.count; i++)
		free(dwarf->buffers.items[i]);
	vec_free(&dwarf->buffers);
	dwarf->dwarf = NULL;
}

struct region dwarf_section(const struct elf_file *file, const char *name)
{
	const Elf_Data *data = NULL;
	struct section section;
	char compressed[32];

	snprintf(compressed, sizeof(compressed), ".z%s", name + 1);
	if (elf_file_section_named(file, name, &section) ||
	    elf_file_section_named(file, compressed, &section))
		data = elf_getdata(section.scn, NULL);
	return data && data->d_buf ? (struct region){ data->d_buf, 0, data->d_size }
				   : (struct region){ 0 };
}

/* By the numbers in a package's index. The last is something else before DWARF 5. */
static const char *const package_sections[] = { [1] = ".debug_info.dwo",
						[3] = ".debug_abbrev.dwo",
						[6] = ".debug_str_offsets.dwo",
						[8] = ".debug_rnglists.dwo" };

static uint32_t word_at(struct cursor table, uint64_t index)
{
	cursor_take(&table, 4 * index);
	return cursor_u32(&table);
}

static bool narrow(const struct elf_file *package, uint32_t kind, uint64_t offset, uint64_t size)
{
	const char *name = kind < COUNT_OF(package_sections) ? package_sections[kind] : NULL;
	struct section section;
	struct region whole;

	if (!name || !elf_file_section_named(package, name, &section))
		return true;
	whole = dwarf_section(package, name);
	if (!whole.bytes || offset + size > whole.size)
		return false;
	replace_contents(section.scn, whole.bytes + offset, size);
	return true;
}

bool dwarf_package_select(const struct elf_file *package, uint64_t id)
{
	struct region index = dwarf_section(package, ".debug_cu_index");
	struct cursor cursor = cursor_over(index.bytes, index.size);
	uint64_t columns, units, slots, slot, row;

	cursor_take(&cursor, 4); /* the version */
	columns = cursor_u32(&cursor);
	units = cursor_u32(&cursor);
	slots = cursor_u32(&cursor);
	for (slot = 0; slot < slots && !cursor.failed && cursor_u64(&cursor) != id;)
		slot++;
	if (slot == slots || !cursor_take(&cursor, 8 * (slots - slot - 1)))
		return false;
	row = word_at(cursor, slot);
	if (!row || columns > COUNT_OF(package_sections) || !cursor_take(&cursor, 4 * slots))
		return false;
	/* A row of section numbers, a row of offsets for each unit, then the same for sizes. */
	for (uint64_t i = 0; i < columns; i++)
		if (!narrow(package, word_at(cursor, i), word_at(cursor, row * columns + i),
			    word_at(cursor, (units + row) * columns + i)))
			return false;
	return true;
}
