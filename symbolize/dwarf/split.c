/* Split DWARF. libdw joins the halves only if it finds the .dwo file by itself, so the addresses
 * of a split unit are looked up here. */
#include "support/cursor.h"
#include "symbolize/dwarf/units.h"

#include <dwarf.h>

/* The attribute as DWARF 5 has it, or else as the GNU extension to DWARF 4 does. */
static Dwarf_Attribute *either(Dwarf_Die *die, unsigned name, unsigned gnu_name,
			       Dwarf_Attribute *attribute)
{
	return dwarf_attr(die, name, attribute) ? attribute : dwarf_attr(die, gnu_name, attribute);
}

/* Without libdw's checks and additions, which need the other half. */
static uint64_t plain_offset(const Dwarf_Attribute *attribute, const struct split_unit *split,
			     struct region info)
{
	struct cursor cursor = cursor_over(info.bytes, info.size);

	if (!attribute || attribute->form != DW_FORM_sec_offset)
		return 0;
	cursor_take(&cursor, (uintptr_t)attribute->valp - (uintptr_t)info.bytes);
	return cursor_uint(&cursor, split->offset_size);
}

static struct region from_offset(struct region region, uint64_t offset)
{
	if (offset >= region.size)
		return (struct region){ 0 };
	return (struct region){ region.bytes + offset, 0, region.size - offset };
}

/* Takes .file if it holds the unit, as a .dwo file or as a package. */
static bool holds_unit(void *context)
{
	struct split_unit *split = context;
	Dwarf_CU *cu = NULL;
	uint64_t id;
	uint8_t type;

	split->is_package = dwarf_section(&split->file, ".debug_cu_index").size;
	if (!elf_file_has_dwarf(&split->file) ||
	    (split->is_package && !dwarf_package_select(&split->file, split->id)))
		return false;
	dwarf_file_open(&split->dwarf, &split->file);
	while (dwarf_get_units(split->dwarf.dwarf, cu, &cu, NULL, &type, &split->die, NULL) == 0)
		if (type == DW_UT_split_compile &&
		    dwarf_cu_info(cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0 &&
		    id == split->id)
			return true;
	dwarf_file_close(&split->dwarf);
	return false;
}

static void find_tables(struct split_unit *split, const struct elf_file *file, Dwarf_Die *skeleton)
{
	struct region info = dwarf_section(file, ".debug_info");
	Dwarf_Attribute attribute;
	uint64_t base;

	dwarf_lowpc(skeleton, &split->base_address);
	base = plain_offset(either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &attribute),
			    split, info);
	split->addresses = from_offset(dwarf_section(file, ".debug_addr"), base);
	split->entries = dwarf_section(&split->file, ".debug_info.dwo");
	if (split->version >= 5) {
		/* Past the header, to the table of offsets. */
		split->range_lists = from_offset(dwarf_section(&split->file, ".debug_rnglists.dwo"),
						 split->offset_size == 8 ? 20 : 12);
	} else {
		base = plain_offset(dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &attribute), split,
				    info);
		split->range_lists = from_offset(dwarf_section(file, ".debug_ranges"), base);
	}
}

bool split_unit_open(struct split_unit *split, struct debug_info *info, struct unit *skeleton)
{
	struct split_search search = { .file = &split->file,
				       .accepts = holds_unit,
				       .context = split };
	Dwarf_Attribute attribute;

	if (dwarf_cu_info(skeleton->die.cu, &split->version, NULL, NULL, NULL, &split->id,
			  &split->address_size, &split->offset_size) != 0 ||
	    split->address_size > 8)
		return false;
	search.id = split->id;
	search.name = dwarf_formstring(
		either(&skeleton->die, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
	search.folder = dwarf_formstring(dwarf_attr(&skeleton->die, DW_AT_comp_dir, &attribute));
	if (!search.name || !info->finder.find_split(info->finder.context, &search))
		return false;
	find_tables(split, info->file, &skeleton->die);
	return true;
}

void split_unit_close(struct split_unit *split)
{
	dwarf_file_close(&split->dwarf);
	elf_file_close(&split->file);
}

static uint64_t entry_of(struct region table, uint64_t index, uint8_t size)
{
	struct cursor cursor = cursor_over(table.bytes, table.size);

	cursor_take(&cursor, index < table.size ? index * size : UINT64_MAX);
	return cursor_uint(&cursor, size);
}

static uint64_t address_at(const struct split_unit *split, uint64_t index)
{
	return entry_of(split->addresses, index, split->address_size);
}

static bool next_range_4(const struct split_unit *split, struct cursor *list, uint64_t *base,
			 uint64_t *start, uint64_t *end)
{
	uint64_t base_mark = split->address_size == 4 ? UINT32_MAX : UINT64_MAX;

	for (;;) {
		*start = cursor_uint(list, split->address_size);
		*end = cursor_uint(list, split->address_size);
		if (*start != base_mark)
			break;
		*base = *end;
	}
	if (!*start && !*end)
		return false;
	*start += *base;
	*end += *base;
	return true;
}

static bool next_range_5(const struct split_unit *split, struct cursor *list, uint64_t *base,
			 uint64_t *start, uint64_t *end)
{
	uint8_t kind;

	while ((kind = cursor_u8(list)) == DW_RLE_base_addressx)
		*base = address_at(split, cursor_uleb(list));
	*start = cursor_uleb(list);
	*end = cursor_uleb(list);
	switch (kind) {
	case DW_RLE_offset_pair:
		*start += *base;
		*end += *base;
		return true;
	case DW_RLE_startx_endx:
		*start = address_at(split, *start);
		*end = address_at(split, *end);
		return true;
	case DW_RLE_startx_length:
		*start = address_at(split, *start);
		*end += *start;
		return true;
	default:
		return false;
	}
}

static bool single_range(const struct split_unit *split, Dwarf_Die *die, uint64_t *start,
			 uint64_t *end)
{
	Dwarf_Attribute low, high;
	uint64_t index, size;

	if (dwarf_formudata(dwarf_attr(die, DW_AT_low_pc, &low), &index) != 0 ||
	    dwarf_formudata(dwarf_attr(die, DW_AT_high_pc, &high), &size) != 0)
		return false;
	*start = address_at(split, index);
	*end = *start + size;
	return true;
}

ptrdiff_t split_unit_ranges(const struct split_unit *split, Dwarf_Die *die, ptrdiff_t position,
			    uint64_t *base, uint64_t *start, uint64_t *end)
{
	struct cursor list = cursor_over(split->range_lists.bytes, split->range_lists.size);
	Dwarf_Attribute ranges;
	uint64_t offset = position;

	if (!dwarf_attr(die, DW_AT_ranges, &ranges))
		return !position && single_range(split, die, start, end);
	if (!position) {
		*base = split->base_address;
		if (ranges.form != DW_FORM_rnglistx)
			offset = plain_offset(&ranges, split, split->entries);
		else if (dwarf_formudata(&ranges, &offset) == 0)
			offset = entry_of(split->range_lists, offset, split->offset_size);
	}
	cursor_take(&list, offset);
	if (!(split->version >= 5 ? next_range_5 : next_range_4)(split, &list, base, start, end) ||
	    list.failed)
		return 0;
	return list.at - split->range_lists.bytes;
}
