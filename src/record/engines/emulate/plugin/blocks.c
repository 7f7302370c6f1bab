/* What a block's instructions say of how it can end. */
#include "src/record/engines/emulate/plugin/plugin.h"
#include "symbolize/x86/encoding.h"

static enum block_kind kind_in_file(const struct x86_instruction *last, uint64_t target)
{
	switch (last->flow) {
	case X86_BRANCH:
		return BLOCK_BRANCH;
	case X86_JUMP: /* reading the time at the short ones of loops is not worth its cost */
		return last->size > 2 || target % 16 == 0 ? BLOCK_JUMP : BLOCK_SILENT;
	case X86_CALL:
		return last->displacement ? BLOCK_CALL : BLOCK_SILENT;
	case X86_CALL_INDIRECT:
		return BLOCK_CALL_INDIRECT;
	case X86_JUMP_INDIRECT:
	case X86_FAR:
		return BLOCK_JUMP_INDIRECT;
	case X86_RETURN:
		return BLOCK_RETURN;
	case X86_SYSCALL:
		return BLOCK_SYSCALL;
	case X86_INTERRUPT:
		return BLOCK_TRAP;
	default:
		return BLOCK_SILENT;
	}
}

/* Hardware is free to leave a return uncompressed, and to be interrupted anywhere. That is used to
 * give an address at each way back to code that a decoder can read. */
static enum block_kind kind_in_generated_code(const struct x86_instruction *last, uint64_t target)
{
	switch (last->flow) {
	case X86_JUMP:
	case X86_CALL:
		return code_flags(target) & CODE_IN_FILE ? BLOCK_ESCAPE : BLOCK_SILENT;
	case X86_CALL_INDIRECT:
	case X86_JUMP_INDIRECT:
	case X86_RETURN:
		return BLOCK_ESCAPE_INDIRECT;
	default:
		return kind_in_file(last, target);
	}
}

/* An instruction that crosses a page may be listed in part, and is then left to the next block. */
block_t block_describe(const struct qemu_plugin_tb *tb, bool in_file)
{
	size_t count = qemu_plugin_tb_n_insns(tb);
	const struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, count - 1);
	uint64_t start = qemu_plugin_tb_vaddr(tb), end = qemu_plugin_insn_vaddr(insn);
	size_t size = qemu_plugin_insn_size(insn);
	struct x86_instruction last;
	enum block_kind kind;

	if (!x86_parse(X86_64, (const uint8_t *)end, size, &last))
		last = (struct x86_instruction){ .size = size, .flow = X86_NO_BRANCH };
	if (last.flow != X86_INTERRUPT)
		end += last.size;
	kind = (in_file ? kind_in_file : kind_in_generated_code)(&last, end + last.displacement);
	return block_make(start, end - start, kind);
}

bool is_atomic_instruction(uint64_t address)
{
	struct x86_instruction insn;

	return x86_parse(X86_64, (const uint8_t *)address, X86_LONGEST, &insn) &&
	       (insn.prefixes & X86_HAS_LOCK ||
		(insn.map == X86_MAP_ONE_BYTE && (insn.opcode & 0xfe) == 0x86)); /* xchg */
}

/* The displacement is the block's last byte, or its last four. */
static bool branches_to(block_t block, uint64_t address)
{
	const int8_t *end = (const int8_t *)block_end(block);
	int32_t distance = (int32_t)(address - block_end(block));

	return block_kind(block) == BLOCK_BRANCH &&
	       (end[-1] == distance || (distance <= -6 && !memcmp(end - 4, &distance, 4)));
}

bool block_was_left_at(block_t block, uint64_t address)
{
	return block_holds(block, address) && is_atomic_instruction(address) &&
	       !branches_to(block, address);
}
