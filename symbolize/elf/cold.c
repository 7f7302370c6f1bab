/* Compilers move a function's unlikely code elsewhere, under a name such as parse.cold.
 * BOLT also makes parse.warm, and LLVM parse.eh and parse.__part.1. */
#include "symbolize/elf/flags.h"
#include "symbolize/elf/layout.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

static bool has_suffix(const char *name, size_t length, const char *suffix)
{
	size_t size = strlen(suffix);

	return length > size && memcmp(name + length - size, suffix, size) == 0;
}

/* The length of the function's name in that of its part; 0 if @name is no part's. */
static size_t owner_length(const char *name)
{
	static const char *const plain[] = { ".cold", ".warm", ".eh" };
	static const char *const numbered[] = { ".cold.", ".warm.", ".__part." };
	size_t length = strlen(name);

	for (size_t i = 0; i < COUNT_OF(plain); i++)
		if (has_suffix(name, length, plain[i]))
			return length - strlen(plain[i]);
	while (length && isdigit((unsigned char)name[length - 1]))
		length--;
	for (size_t i = 0; i < COUNT_OF(numbered); i++)
		if (has_suffix(name, length, numbered[i]))
			return length - strlen(numbered[i]);
	return 0;
}

static bool jumps_to_part(const struct elf_file *file, const struct symbol *from,
			  const struct chunk *part)
{
	struct region code = elf_file_region_at(file, from->start);

	code.size = MIN(code.size, from->size);
	return jumps_into(code, file->is_32_bit, part->start, part->end);
}

enum evidence {
	SAME_NAME = 1 << 0,
	IN_SCOPE = 1 << 1,
	SAME_SOURCE = 1 << 2,
	JUMPS_THERE = 1 << 3,
};

/* Static functions can share a name. Returns the enum evidence for the likeliest, or 0. */
static int find_owner(struct layout *layout, const struct elf_file *file, const struct chunk *part,
		      const struct symbol *name, bool must_read_code, uint64_t *owner)
{
	const struct symbol_link *entry =
		layout_symbols_named(layout, name->name, owner_length(name->name));
	int best = 0;

	must_read_code |= entry && entry->next;
	for (; entry; entry = entry->next) {
		const struct symbol *symbol = entry->symbol;
		int evidence;

		evidence = SAME_NAME | (symbol->source ? 0 : IN_SCOPE) |
			   (symbol->source == name->source ? SAME_SOURCE : 0) |
			   (must_read_code && jumps_to_part(file, symbol, part) ? JUMPS_THERE : 0);
		if (evidence > best) {
			best = evidence;
			*owner = symbol->start;
		}
	}
	return best;
}

enum part_kind {
	PART_WHOLE,
	PART_COLD,   /* split off from the function at *@owner */
	PART_ORPHAN, /* split off from a function that has no symbol */
};

static enum part_kind part_kind(struct layout *layout, const struct elf_file *file,
				const struct chunk *chunk, uint64_t *owner)
{
	const struct symbol *name = aliases_best(symbols_at(&layout->symbols, chunk->entry), false);
	bool may_be_called;
	int evidence;

	if (!name || !owner_length(name->name))
		return PART_WHOLE;
	/* LLVM's parse.cold.1 is called like any function, and so is Go's main.cold. */
	may_be_called = (layout->is_go || isdigit((unsigned char)strchr(name->name, 0)[-1])) &&
			layout_start_state(layout, chunk->entry) == UNWIND_CALLED;
	evidence = find_owner(layout, file, chunk, name, may_be_called, owner);
	if (may_be_called && !(evidence & JUMPS_THERE))
		return PART_WHOLE;
	return evidence ? PART_COLD : PART_ORPHAN;
}

struct chunk *layout_owner(struct layout *layout, const struct elf_file *file,
			   const struct chunk *chunk, bool *is_fragment)
{
	struct chunk *first = layout_chunk_at(layout, chunk->entry), *whole;
	uint64_t owner, further;
	enum part_kind kind = part_kind(layout, file, first, &owner);

	whole = kind == PART_COLD ? layout_chunk_at(layout, owner) : NULL;
	if (whole && (whole->start != owner || whole->entry != owner ||
		      part_kind(layout, file, whole, &further) != PART_WHOLE))
		whole = NULL;
	*is_fragment = kind != PART_WHOLE && !whole;
	return whole ? whole : first;
}
