/* .gopclntab, which the Go runtime needs for its stack traces, so that strip leaves it. */
#include "support/cursor.h"
#include "symbolize/elf/symbols.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

static struct cursor cursor_from(struct region table, uint64_t offset, uint64_t further)
{
	struct cursor cursor = cursor_over(table.bytes, table.size);

	cursor_take(&cursor, offset);
	cursor_take(&cursor, further);
	return cursor;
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
	cursor_take(&header, word); /* the number of files */
	text = cursor_uint(&header, word);
	names = cursor_uint(&header, word);
	cursor_take(&header, 3 * word); /* the tables of units, files and lines */
	functions = cursor_uint(&header, word);
	if (header.failed || !text || (magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20))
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
