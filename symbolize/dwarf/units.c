#include "symbolize/dwarf/units.h"

#include "support/cursor.h"
#include "symbolize/elf/build_id.h"

#include <dwarf.h>

#define DEPTH_MAX 1024

struct walk {
	struct debug_info *info;
	const struct split_unit *split; /* or NULL */
	span_list *spans;
};

bool is_kept_code(const struct debug_info *info, uint64_t start, uint64_t end)
{
	return start > 1 && start < end && elf_file_code(info->code, start, end).size;
}

static bool add_ranges(const struct walk *walk, Dwarf_Die *die, size_t priority, const void *value)
{
	uint64_t base = 0, start = 0, end = 0;
	ptrdiff_t at = 0;

	for (;;) {
		at = walk->split ? split_unit_ranges(walk->split, die, at, &base, &start, &end)
				 : dwarf_ranges(die, at, &base, &start, &end);
		if (at <= 0)
			return true;
		if (is_kept_code(walk->info, start, end) &&
		    !spans_add(walk->spans, start, end, priority, value))
			return false;
	}
}

static bool list_units(struct debug_info *info)
{
	struct walk walk = { info, NULL, &info->units_by_address };
	Dwarf_CU *cu = NULL;
	Dwarf_Die die;
	uint8_t type;

	while (dwarf_get_units(info->dwarf.dwarf, cu, &cu, NULL, &type, &die, NULL) == 0) {
		struct unit *unit;

		if (type != DW_UT_compile && type != DW_UT_skeleton)
			continue;
		unit = arena_alloc(&info->arena, sizeof(*unit));
		if (!unit || !vec_push(&info->units, unit))
			return false;
		*unit = (struct unit){ die, type == DW_UT_skeleton };
		/* Of the copies of an inline function, the linker keeps the first. */
		if (!add_ranges(&walk, &unit->die, SIZE_MAX - info->units.count, unit))
			return false;
	}
	return spans_sort(&info->units_by_address);
}

static void read_debug_info(struct debug_info *info, const struct elf_file *file)
{
	struct region link = elf_file_region_named(file, ".gnu_debugaltlink");
	struct cursor cursor;
	const char *name;

	if (!dwarf_file_open(&info->dwarf, file))
		return;
	cursor = cursor_over(link.bytes, link.size);
	name = cursor_string(&cursor);
	if (cursor_left(&cursor)) {
		struct build_id id = build_id_from(cursor.at, cursor_left(&cursor));

		if (info->finder.find_shared(info->finder.context, file, name, &id,
					     &info->shared_file) &&
		    dwarf_file_open(&info->shared_dwarf, &info->shared_file))
			dwarf_setalt(info->dwarf.dwarf, info->shared_dwarf.dwarf);
	}
	if (list_units(info))
		info->file = file;
}

struct debug_info *debug_info_new(const struct elf_file *code, const struct elf_file *file,
				  struct dwarf_finder finder, bool reads_locations)
{
	struct debug_info *info = malloc(sizeof(*info));

	if (!info)
		return NULL;
	*info = (struct debug_info){ code, .finder = finder,
				     .dwarf.reads_locations = reads_locations };
	if (file && elf_file_has_dwarf(file))
		read_debug_info(info, file);
	return info;
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	for (size_t i = 0; i < info->split_units.count; i++)
		split_unit_close(info->split_units.items[i]);
	for (size_t i = 0; i < info->units.count; i++) {
		vec_free(&info->units.items[i]->scopes);
		vec_free(&info->units.items[i]->sequences);
		vec_free(&info->units.items[i]->rows);
	}
	vec_free(&info->split_units);
	vec_free(&info->units);
	vec_free(&info->units_by_address);
	dwarf_file_close(&info->dwarf);
	dwarf_file_close(&info->shared_dwarf);
	elf_file_close(&info->shared_file);
	arena_free(&info->arena);
	free(info);
}

struct unit *unit_at(struct debug_info *info, uint64_t address)
{
	return (struct unit *)spans_find(&info->units_by_address, address);
}

/* Returns the scope that the entry's children are in, or sets @failed. */
static const struct scope *add_scope(const struct walk *walk, Dwarf_Die *die,
				     const struct scope *outer, bool *failed)
{
	int tag = dwarf_tag(die);
	struct scope *scope;

	if ((tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine) ||
	    !(dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges) ||
	      tag == DW_TAG_inlined_subroutine))
		return outer;
	scope = arena_alloc(&walk->info->arena, sizeof(*scope));
	if (scope)
		*scope = (struct scope){ *die, tag == DW_TAG_subprogram ? NULL : outer };
	*failed = !scope || !add_ranges(walk, die, walk->spans->count, scope);
	return scope;
}

/* Moves to the next entry in file order, and keeps @depth. Asking for a parent's sibling instead
 * would read each subtree again, since clang does not say where one ends. */
static bool next_entry(Dwarf_Die *die, size_t *depth)
{
	Dwarf_Die next = { 0 };
	int status;

	if (*depth + 1 < DEPTH_MAX && dwarf_child(die, &next) == 0) {
		++*depth;
		*die = next;
		return true;
	}
	status = dwarf_siblingof(die, &next);
	/* Where there is no sibling, next.addr is at the zero byte that ends the list. */
	for (; status == 1 && next.addr && *depth > 1; --*depth) {
		if (!dwarf_die_addr_die(dwarf_cu_getdwarf(die->cu), (char *)next.addr + 1, &next) ||
		    next.cu != die->cu)
			return false;
		status = *(const uint8_t *)next.addr == 0;
	}
	*die = next;
	return status == 0;
}

static bool list_scopes(const struct walk *walk, Dwarf_Die die)
{
	const struct scope *inside[DEPTH_MAX] = { NULL };
	bool failed = false;
	size_t depth = 0;

	while (!failed && next_entry(&die, &depth) && depth)
		inside[depth] = add_scope(walk, &die, inside[depth - 1], &failed);
	return !failed;
}

static const struct split_unit *split_of(struct debug_info *info, struct unit *unit)
{
	struct split_unit *split = arena_alloc(&info->arena, sizeof(*split));

	if (!split || !vec_push(&info->split_units, split))
		return NULL;
	return split_unit_open(split, info, unit) ? split : NULL;
}

const struct scope *unit_scope_at(struct debug_info *info, struct unit *unit, uint64_t address)
{
	if (!unit->has_scopes) {
		struct walk walk = { info, unit->is_skeleton ? split_of(info, unit) : NULL,
				     &unit->scopes };

		if (!list_scopes(&walk, walk.split ? walk.split->die : unit->die) ||
		    !spans_sort(&unit->scopes))
			vec_free(&unit->scopes);
		unit->has_scopes = true;
	}
	return spans_find(&unit->scopes, address);
}
