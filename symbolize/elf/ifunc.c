/* An ifunc, such as strlen, is a resolver that returns one of several implementations. They are
 * taken to be the functions whose addresses the resolver loads. */
#include "support/sorted.h"
#include "symbolize/elf/layout.h"
#include "symbolize/x86/encoding.h"

#include <string.h>

/* 0 if the instruction, which ends at @end, loads no address. */
static uint64_t loaded_address(const struct x86_instruction *insn, const uint8_t *bytes,
			       uint64_t end, bool is_fixed)
{
	enum {
		LEA = 0x8d,
		MOV_TO_REGISTER = 0xb8,
		MOV = 0xc7
	};

	if (insn->map != X86_MAP_ONE_BYTE)
		return 0;
	if (insn->opcode == LEA && insn->rip_relative)
		return end + insn->displacement;
	if (is_fixed && ((insn->opcode & ~7) == MOV_TO_REGISTER || insn->opcode == MOV))
		return x86_signed(bytes + insn->immediate_offset, insn->immediate_size);
	return 0;
}

static bool add_implementations(struct layout *layout, const struct elf_file *file,
				const struct symbol *ifunc)
{
	const struct chunk *resolver = layout_chunk_at(layout, ifunc->start), *chunk;
	struct region code = elf_file_code(file, ifunc->start, resolver ? resolver->end : 0);
	struct x86_instruction insn;

	for (size_t at = 0; resolver && at < code.size &&
			    x86_parse(X86_64, code.bytes + at, code.size - at, &insn);
	     at += insn.size) {
		uint64_t address = loaded_address(&insn, code.bytes + at,
						  code.address + at + insn.size, file->is_fixed);

		chunk = address ? layout_chunk_at(layout, address) : NULL;
		if (chunk && chunk != resolver && chunk->entry == address &&
		    !vec_push(&layout->implementations, (struct implementation){ address, ifunc }))
			return false;
	}
	return true;
}

const implementation_list *layout_implementations(struct layout *layout,
						  const struct elf_file *file)
{
	bool listed = true;

	if (layout->has_implementations || file->is_32_bit)
		return &layout->implementations;
	layout->has_implementations = true;
	for (size_t i = 0; listed && i < layout->symbols.count; i++)
		if (layout->symbols.items[i].flags & SYMBOL_IFUNC)
			listed = add_implementations(layout, file, &layout->symbols.items[i]);
	if (!listed || !vec_sort_by_key(&layout->implementations))
		vec_free(&layout->implementations);
	return &layout->implementations;
}

/* memcpy borrows the code of memmove, so that name goes last. */
static uint64_t rank_of(const struct symbol *ifunc)
{
	return symbol_rank(ifunc) + (strstr(ifunc->name, "memcpy") ? 2 : 0);
}

const struct symbol *layout_ifunc_of(struct layout *layout, const struct elf_file *file,
				     uint64_t entry)
{
	const implementation_list *list = layout_implementations(layout, file);
	const struct symbol *best = NULL;

	if (!list->items)
		return NULL;
	for (size_t i = vec_count_up_to(list, entry); i && list->items[i - 1].entry == entry; i--)
		if (!best || rank_of(list->items[i - 1].ifunc) <= rank_of(best))
			best = list->items[i - 1].ifunc;
	return best;
}
