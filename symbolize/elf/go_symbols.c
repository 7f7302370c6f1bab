/* .gopclntab, which the Go runtime needs for its stack traces, so that strip leaves it. */
#include "support/cursor.h"
#include "symbolize/elf/symbols.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

/* In words: after a pointer, six slices, findfunctab, minpc and maxpc. */
#define MODULEDATA_TEXT 22

static struct cursor cursor_from(struct region table, uint64_t offset, uint64_t further)
{
	struct cursor cursor = cursor_over(table.bytes, table.size);

	cursor_take(&cursor, offset);
	cursor_take(&cursor, further);
	return cursor;
}

/* As the loader leaves it in a program at address 0. Some linkers put it only in a relocation. */
static uint64_t pointer_at(const struct elf_file *file, uint64_t address)
{
	struct region relocations = elf_file_region_named(file, ".rela.dyn");
	struct cursor cursor = cursor_from(elf_file_region_at(file, address), 0, 0);
	uint64_t value = cursor_uint(&cursor, file->is_32_bit ? 4 : 8);

	for (cursor = cursor_from(relocations, 0, 0); !value && cursor_left(&cursor);) {
		uint64_t place = cursor_u64(&cursor), type = cursor_u64(&cursor);
		uint64_t addend = cursor_u64(&cursor);

		if (place == address && type == R_X86_64_RELATIVE)
			value = addend;
	}
	return value;
}

/* From Go 1.26 on, only the runtime's moduledata has it, which is in a section of its own. */
static uint64_t text_start(const struct elf_file *file, struct region table, size_t word)
{
	uint64_t start = pointer_at(file, table.address + 8 + 2 * word);
	struct region module = elf_file_region_named(file, ".go.module");

	return start || !module.size ? start
				     : pointer_at(file, module.address + MODULEDATA_TEXT * word);
}

bool symbols_add_go(symbol_list *symbols, const struct elf_file *file)
{
	struct region table = elf_file_region_named(file, ".gopclntab");
	size_t word = file->is_32_bit ? 4 : 8;
	uint64_t count, text, names, functions;
	struct cursor header, index;
	uint32_t magic, start;

	if (!table.size)
		table = elf_file_region_named(file, ".data.rel.ro.gopclntab");
	header = cursor_over(table.bytes, table.size);
	magic = cursor_u32(&header);
	cursor_take(&header, 4);
	count = cursor_uint(&header, word);
	cursor_take(&header, 2 * word); /* the number of files, and the start of the text */
	names = cursor_uint(&header, word);
	cursor_take(&header, 3 * word); /* the tables of units, files and lines */
	functions = cursor_uint(&header, word);
	if (header.failed || (magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20))
		return true;
	text = text_start(file, table, word);
	if (!text)
		return true;

	/* Pairs of a start and the offset of a record, then the end of the last function. */
	index = cursor_from(table, functions, 0);
	start = cursor_u32(&index);
	for (uint64_t i = 0; i < count; i++) {
		struct cursor record = cursor_from(table, functions, cursor_u32(&index) + 4ULL);
		struct cursor name = cursor_from(table, names, cursor_u32(&record));
		uint32_t end = cursor_u32(&index);
		struct symbol symbol = { text + start, cursor_string(&name), end - start };

		if (index.failed || record.failed || name.failed || end < start ||
		    text + end < text)
			break;
		if (symbol.size && !vec_push(symbols, symbol))
			return false;
		start = end;
	}
	return true;
}
