/* The compilation units of a module's DWARF, each read when it is first needed.
 * For one thread at a time. */
#pragma once

#include "support/arena.h"
#include "support/spans.h"
#include "symbolize/dwarf/dwarf_file.h"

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

struct split_search {
	uint64_t id;
	const char *name, *folder; /* as the compiler wrote them; @folder may be NULL */
	struct elf_file *file;     /* receives each candidate */
	bool (*accepts)(void *context);
	void *context;
};

/* Opens the other files that DWARF names. Both give false if there is none. */
struct dwarf_finder {
	const void *context;
	/* The one in the .gnu_debugaltlink of @debug_file. */
	bool (*find_shared)(const void *context, const struct elf_file *debug_file,
			    const char *name, const struct build_id *id, struct elf_file *file);
	bool (*find_split)(const void *context, const struct split_search *search);
};

struct debug_info {
	const struct elf_file *code;
	const struct elf_file *file; /* that holds the DWARF; NULL if there is none to read */
	struct dwarf_finder finder;
	struct arena arena;
	struct dwarf_file dwarf;
	struct elf_file shared_file; /* what dwz moved out, to share it among modules */
	struct dwarf_file shared_dwarf;
	VEC(struct unit *) units;
	span_list units_by_address;
	VEC(struct split_unit *) split_units;
};

/* units.c */

/* @file may be NULL. It and @code must outlast the result, which is NULL if memory ran out. */
struct debug_info *debug_info_new(const struct elf_file *code, const struct elf_file *file,
				  struct dwarf_finder finder, bool reads_locations);
void debug_info_free(struct debug_info *info);

/* Both return NULL if there is none. */
struct unit *unit_at(struct debug_info *info, uint64_t address);
const struct scope *unit_scope_at(struct debug_info *info, struct unit *unit, uint64_t address);

/* Linkers give the code that they drop an address near 0 or -1. */
bool is_kept_code(const struct debug_info *info, uint64_t start, uint64_t end);

/* lines.c */

/* NULL if there is none. */
const struct line_row *unit_row_at(struct debug_info *info, struct unit *unit, uint64_t address);

/* split.c */

/* False if the unit's .dwo or .dwp file is not found. */
bool split_unit_open(struct split_unit *split, struct debug_info *info, struct unit *skeleton);
void split_unit_close(struct split_unit *split);

/* Like dwarf_ranges(), for the entries of a split unit. */
ptrdiff_t split_unit_ranges(const struct split_unit *split, Dwarf_Die *die, ptrdiff_t position,
			    uint64_t *base, uint64_t *start, uint64_t *end);
