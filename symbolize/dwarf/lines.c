/* A unit's line table. libdw merges all its sequences, among them those of the functions that
 * --gc-sections dropped. These start at address 0, and can reach into the code that is left. */
#include "support/cursor.h"
#include "support/sorted.h"
#include "symbolize/dwarf/units.h"

#include <dwarf.h>

struct sequence {
	size_t first, count; /* of the unit's rows */
};

struct machine {
	struct debug_info *info;
	struct unit *unit;
	struct cursor program;
	int8_t line_base;
	uint8_t line_range, opcode_base;
	const uint8_t *operand_counts;
	struct line_row row;
	size_t first; /* row of the current sequence */
};

static bool read_header(struct machine *machine, struct cursor table)
{
	uint64_t length = cursor_u32(&table);
	size_t offset_size = length == UINT32_MAX ? 8 : 4;
	struct cursor header;
	uint16_t version;

	machine->program = cursor_part(&table, offset_size == 8 ? cursor_u64(&table) : length);
	version = cursor_u16(&machine->program);
	cursor_take(&machine->program, version >= 5 ? 2 : 0); /* sizes of addresses */
	header = cursor_part(&machine->program, cursor_uint(&machine->program, offset_size));
	cursor_take(&header,
		    version >= 4 ? 3 : 2); /* instruction sizes, which are 1 on x86; is_stmt */
	machine->line_base = (int8_t)cursor_u8(&header);
	machine->line_range = cursor_u8(&header);
	machine->opcode_base = cursor_u8(&header);
	machine->operand_counts = cursor_take(&header, machine->opcode_base - 1U);
	return !header.failed && machine->line_range;
}

static bool add_row(struct machine *machine)
{
	return vec_push(&machine->unit->rows, machine->row);
}

static bool end_sequence(struct machine *machine)
{
	struct unit *unit = machine->unit;
	struct sequence rows = { machine->first, unit->rows.count - machine->first }, *kept;
	uint64_t start = rows.count ? unit->rows.items[rows.first].address : 0;
	uint64_t end = machine->row.address;

	machine->row = (struct line_row){ 0, 1, 1 };
	if (!is_kept_code(machine->info, start, end)) {
		unit->rows.count = rows.first;
		return true;
	}
	machine->first = unit->rows.count;
	kept = arena_alloc(&machine->info->arena, sizeof(*kept));
	if (kept)
		*kept = rows;
	return kept && spans_add(&unit->sequences, start, end, SIZE_MAX - 1 - rows.first, kept);
}

static bool run_extended(struct machine *machine)
{
	struct cursor operands = cursor_part(&machine->program, cursor_uleb(&machine->program));
	uint8_t opcode = cursor_u8(&operands);

	if (opcode == DW_LNE_set_address)
		machine->row.address = cursor_uint(&operands, cursor_left(&operands) == 4 ? 4 : 8);
	return opcode != DW_LNE_end_sequence || end_sequence(machine);
}

/* False if memory ran out. */
static bool run_instruction(struct machine *machine)
{
	struct cursor *program = &machine->program;
	struct line_row *row = &machine->row;
	uint8_t opcode = cursor_u8(program);

	if (opcode >= machine->opcode_base) {
		opcode -= machine->opcode_base;
		row->address += opcode / machine->line_range;
		row->line += machine->line_base + opcode % machine->line_range;
		return add_row(machine);
	}
	switch (opcode) {
	case 0:
		return run_extended(machine);
	case DW_LNS_copy:
		return add_row(machine);
	case DW_LNS_advance_pc:
		row->address += cursor_uleb(program);
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)cursor_sleb(program);
		break;
	case DW_LNS_set_file:
		row->file = cursor_uleb(program);
		break;
	case DW_LNS_const_add_pc:
		row->address += (UINT8_MAX - machine->opcode_base) / machine->line_range;
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += cursor_u16(program);
		break;
	default:
		for (int i = 0; i < machine->operand_counts[opcode - 1]; i++)
			cursor_uleb(program);
	}
	return true;
}

static bool read_rows(struct debug_info *info, struct unit *unit)
{
	struct region section = dwarf_section(info->file, ".debug_line");
	struct cursor table = cursor_over(section.bytes, section.size);
	struct machine machine = { info, unit, .row = { 0, 1, 1 } };
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (dwarf_formudata(dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute), &offset) != 0 ||
	    !cursor_take(&table, offset) || !read_header(&machine, table))
		return true;
	while (cursor_left(&machine.program))
		if (!run_instruction(&machine))
			return false;
	return spans_sort(&unit->sequences);
}

const struct line_row *unit_row_at(struct debug_info *info, struct unit *unit, uint64_t address)
{
	const struct sequence *sequence;
	const struct line_row *rows;
	size_t count;

	if (!unit->has_rows && !read_rows(info, unit))
		vec_free(&unit->sequences);
	unit->has_rows = true;
	sequence = spans_find(&unit->sequences, address);
	if (!sequence)
		return NULL;
	rows = unit->rows.items + sequence->first;
	count = count_up_to(rows, sequence->count, sizeof(*rows), address);
	return count ? &rows[count - 1] : NULL;
}
