/* The compilation units of a module's DWARF, each read when it is first needed.
 * All of it needs the module's lock. */
#pragma once

#include "support/spans.h"
#include "symbolize/dwarf/dwarf_file.h"
#include "symbolize/internal.h"

/* A function, or one place where it was inlined. */
struct scope {
	Dwarf_Die die;
	const struct scope *caller; /* NULL if it is not inlined */
};

/* With split DWARF, a unit's lines and addresses are in the module, and the rest is here. */
struct split_unit {
	struct elf_file file;
	struct dwarf_file dwarf;
	Dwarf_Die die;
	uint64_t id, base_address;
	uint16_t version;
	uint8_t address_size, offset_size;
	bool is_package;
	struct region entries, addresses, range_lists;
};

struct line_row {
	uint64_t address;
	uint32_t file, line;
};

struct unit {
	Dwarf_Die die;
	bool is_skeleton, has_scopes, has_rows;
	span_list scopes, sequences;
	VEC(struct line_row) rows;
};

struct debug_info {
	const struct elf_file *file; /* NULL if the module has no DWARF */
	struct dwarf_file dwarf;
	struct elf_file shared_file; /* what dwz moved out, to share it among modules */
	struct dwarf_file shared_dwarf;
	VEC(struct unit *) units;
	span_list units_by_address;
	VEC(struct split_unit *) split_units;
	struct map paths;   /* by libdw's pointer */
	struct map inlined; /* by the hash of the name */
};

/* units.c */

/* NULL if the module has no DWARF. */
struct debug_info *module_debug_info(struct module_state *module);

/* Both return NULL if there is none. */
struct unit *module_unit_at(struct module_state *module, uint64_t address);
const struct scope *unit_scope_at(struct module_state *module, struct unit *unit, uint64_t address);

/* Linkers give the code that they drop an address near 0 or -1. */
bool module_kept_code(const struct module_state *module, uint64_t start, uint64_t end);

/* lines.c */

/* NULL if there is none. */
const struct line_row *unit_row_at(struct module_state *module, struct unit *unit,
				   uint64_t address);

/* split.c */

/* False if the unit's .dwo or .dwp file is not found. */
bool split_unit_open(struct split_unit *split, struct module_state *module, struct unit *skeleton);
void split_unit_close(struct split_unit *split);

/* Like dwarf_ranges(), for the entries of a split unit. */
ptrdiff_t split_unit_ranges(const struct split_unit *split, Dwarf_Die *die, ptrdiff_t position,
			    uint64_t *base, uint64_t *start, uint64_t *end);
