#include "symbolize/elf/unwind.h"

#include "support/sorted.h"

#include <dwarf.h>
#include <sys/param.h>

/* What a CIE says of its FDEs. */
struct cie {
	const uint8_t *record; /* NULL before the first is read */
	bool is_valid, has_augmentation, is_signal_frame;
	uint8_t address_encoding, table_encoding;
	uint64_t return_register;
	struct cursor instructions;
};

struct fde {
	uint64_t start, size, exception_table;
	struct cursor instructions;
};

static uint64_t read_number(struct cursor *cursor, uint8_t encoding, bool is_32_bit)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return cursor_uint(cursor, is_32_bit ? 4 : 8);
	case DW_EH_PE_uleb128:
		return cursor_uleb(cursor);
	case DW_EH_PE_sleb128:
		return cursor_sleb(cursor);
	case DW_EH_PE_udata2:
		return cursor_u16(cursor);
	case DW_EH_PE_sdata2:
		return (int16_t)cursor_u16(cursor);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return (int32_t)cursor_u32(cursor);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

/* @cursor is within @region. Zero stands for no address, whatever the encoding. */
static uint64_t read_address(struct cursor *cursor, const struct region *region, uint8_t encoding,
			     bool is_32_bit)
{
	uint64_t here = region->address + (uint64_t)(cursor->at - region->bytes);
	uint64_t value = read_number(cursor, encoding, is_32_bit);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		value += value ? here : 0;
	else if (encoding & 0xf0)
		cursor->failed = true;
	return is_32_bit ? (uint32_t)value : value;
}

static struct cursor record_at(const struct unwind_table *table, uint64_t offset)
{
	struct cursor cursor = cursor_over(table->eh_frame.bytes, table->eh_frame.size);

	cursor_take(&cursor, offset);
	return cursor_part(&cursor, cursor_u32(&cursor));
}

static void read_augmentation(struct cie *cie, const char *letters, struct cursor data,
			      bool is_32_bit)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			cie->address_encoding = cursor_u8(&data);
		else if (*letters == 'L')
			cie->table_encoding = cursor_u8(&data);
		else if (*letters == 'P')
			read_number(&data, cursor_u8(&data), is_32_bit);
		else if (*letters == 'S')
			cie->is_signal_frame = true;
	}
}

/* Leaves @cie as it is if it is that one already, as it mostly is. */
static void read_cie(const struct unwind_table *table, uint64_t offset, struct cie *cie)
{
	struct cursor cursor = record_at(table, offset);
	const char *letters;
	uint8_t version;

	if (cie->record == cursor.at)
		return;
	*cie = (struct cie){ .record = cursor.at, .table_encoding = DW_EH_PE_omit };
	if (cursor_u32(&cursor) != 0)
		return;
	version = cursor_u8(&cursor);
	/* Real ones have a few letters. A long one would be read again for each FDE. */
	if (cursor.failed || !memchr(cursor.at, 0, MIN(cursor_left(&cursor), 16)))
		return;
	letters = cursor_string(&cursor);
	cursor_uleb(&cursor); /* code alignment */
	cursor_sleb(&cursor); /* data alignment */
	cie->return_register = version == 1 ? cursor_u8(&cursor) : cursor_uleb(&cursor);
	cie->has_augmentation = *letters == 'z';
	if (cie->has_augmentation)
		read_augmentation(cie, letters, cursor_part(&cursor, cursor_uleb(&cursor)),
				  table->is_32_bit);
	cie->instructions = cursor;
	cie->is_valid = !cursor.failed && (cie->has_augmentation || !*letters);
}

/* False if the record is a CIE, or is damaged. */
static bool read_fde(const struct unwind_table *table, uint64_t offset, struct cie *cie,
		     struct fde *fde)
{
	struct cursor cursor = record_at(table, offset), data;
	uint32_t back_to_cie = cursor_u32(&cursor);

	if (!back_to_cie)
		return false;
	read_cie(table, offset + 4 - back_to_cie, cie);
	if (!cie->is_valid)
		return false;
	fde->start =
		read_address(&cursor, &table->eh_frame, cie->address_encoding, table->is_32_bit);
	fde->size = read_number(&cursor, cie->address_encoding, table->is_32_bit);
	data = cursor_part(&cursor, cie->has_augmentation ? cursor_uleb(&cursor) : 0);
	fde->exception_table = 0;
	if (cie->table_encoding != DW_EH_PE_omit)
		fde->exception_table = read_address(&data, &table->eh_frame, cie->table_encoding,
						    table->is_32_bit);
	fde->instructions = cursor;
	/* Unwinders look one byte before a return address, so a restorer's FDE starts early. */
	if (cie->is_signal_frame && fde->size > 1) {
		fde->start++;
		fde->size--;
	}
	return !cursor.failed && !data.failed && fde->start && fde->size &&
	       fde->size <= UINT32_MAX && fde->start + fde->size > fde->start;
}

uint64_t unwind_find_eh_frame(struct region header, bool is_32_bit)
{
	struct cursor cursor = cursor_over(header.bytes, header.size);
	uint8_t version = cursor_u8(&cursor), encoding = cursor_u8(&cursor);
	uint64_t address;

	if (!cursor_take(&cursor, 2) || version != 1)
		return 0;
	address = read_address(&cursor, &header, encoding, is_32_bit);
	return cursor.failed ? 0 : address;
}

bool unwind_table_read(struct unwind_table *table, struct region eh_frame, bool is_32_bit)
{
	struct cie cie = { 0 };
	uint64_t offset = 0;

	*table = (struct unwind_table){ eh_frame, is_32_bit };
	while (offset <= UINT32_MAX) {
		struct cursor record = record_at(table, offset);
		struct fde fde;

		if (!cursor_left(&record))
			break;
		if (read_fde(table, offset, &cie, &fde) &&
		    !vec_push(&table->ranges, (struct unwind_range){ fde.start, fde.size, offset }))
			return false;
		offset += 4 + cursor_left(&record);
	}
	return vec_sort_by_key(&table->ranges);
}

void unwind_table_free(struct unwind_table *table)
{
	vec_free(&table->ranges);
}

const struct unwind_range *unwind_range_at(const struct unwind_table *table, uint64_t address)
{
	size_t count = vec_count_up_to(&table->ranges, address);
	const struct unwind_range *range = count ? &table->ranges.items[count - 1] : NULL;

	return range && address - range->start < range->size ? range : NULL;
}

/* As much of a row of the unwind table as tells how its code is entered. */
struct row {
	uint64_t cfa_register, cfa_offset;
	bool has_frame, has_no_caller;
};

/* Follows the instructions that apply before the first byte of code. */
static void follow_first_row(struct row *row, struct cursor cursor, uint64_t return_register)
{
	while (cursor_left(&cursor)) {
		uint8_t operation = cursor_u8(&cursor);
		uint8_t operand = operation & 0x3f;

		switch (operation & 0xc0 ? operation & 0xc0 : operation) {
		case DW_CFA_nop:
			break;
		case DW_CFA_def_cfa:
			row->cfa_register = cursor_uleb(&cursor);
			row->cfa_offset = cursor_uleb(&cursor);
			break;
		case DW_CFA_def_cfa_register:
			row->cfa_register = cursor_uleb(&cursor);
			break;
		case DW_CFA_def_cfa_offset:
			row->cfa_offset = cursor_uleb(&cursor);
			break;
		case DW_CFA_offset:
			cursor_uleb(&cursor);
			row->has_frame |= operand != return_register;
			break;
		case DW_CFA_undefined:
			row->has_no_caller |= cursor_uleb(&cursor) == return_register;
			break;
		case DW_CFA_def_cfa_expression:
		case DW_CFA_expression:
			row->has_frame = true;
			return;
		default:
			return;
		}
	}
}

static enum unwind_start start_of(const struct cie *cie, const struct fde *fde)
{
	bool is_i386 = cie->return_register == 8;
	uint64_t stack_pointer = is_i386 ? 4 : 7, word = is_i386 ? 4 : 8;
	struct row row = { stack_pointer, word };

	follow_first_row(&row, cie->instructions, cie->return_register);
	follow_first_row(&row, fde->instructions, cie->return_register);
	if (row.has_no_caller || cie->is_signal_frame)
		return UNWIND_NO_CALLER;
	if (row.has_frame || row.cfa_register != stack_pointer)
		return UNWIND_IN_FRAME;
	if (row.cfa_offset <= word)
		return UNWIND_CALLED;
	return row.cfa_offset == 3 * word ? UNWIND_FROM_PLT : UNWIND_IN_FRAME;
}

struct unwind_details unwind_details(const struct unwind_table *table,
				     const struct unwind_range *range)
{
	struct cie cie = { 0 };
	struct fde fde;

	if (!read_fde(table, range->offset, &cie, &fde))
		return (struct unwind_details){ UNWIND_CALLED, 0 };
	return (struct unwind_details){ start_of(&cie, &fde), fde.exception_table };
}

struct call_sites call_sites_begin(struct region table, uint64_t function, bool is_32_bit)
{
	struct call_sites sites = { .function = function, .is_32_bit = is_32_bit };
	struct cursor cursor = cursor_over(table.bytes, table.size);
	uint8_t base_encoding = cursor_u8(&cursor);

	sites.pad_base = function;
	if (!cursor.failed && base_encoding != DW_EH_PE_omit)
		sites.pad_base = read_address(&cursor, &table, base_encoding, is_32_bit);
	if (cursor_u8(&cursor) != DW_EH_PE_omit)
		cursor_uleb(&cursor); /* where the types are */
	sites.encoding = cursor_u8(&cursor);
	sites.cursor = cursor_part(&cursor, cursor_uleb(&cursor));
	sites.cursor.failed |= cursor.failed;
	return sites;
}

bool call_sites_next(struct call_sites *sites, struct call_site *site)
{
	struct cursor *cursor = &sites->cursor;
	uint64_t pad;

	site->start = sites->function + read_number(cursor, sites->encoding, sites->is_32_bit);
	site->end = site->start + read_number(cursor, sites->encoding, sites->is_32_bit);
	pad = read_number(cursor, sites->encoding, sites->is_32_bit);
	site->landing_pad = pad ? sites->pad_base + pad : 0;
	cursor_uleb(cursor); /* the action */
	return !cursor->failed;
}
