/* What the translator has to know of an instruction besides its flow. */
#include "src/record/engines/translate/runtime/instructions.h"

bool is_xbegin(const struct x86_instruction *x86)
{
	return x86->encoding == X86_LEGACY && x86->map == X86_MAP_ONE_BYTE && x86->opcode == 0xc7 &&
	       x86->modrm == 0xf8;
}

enum obstacle obstacle_in(const struct instruction *insn)
{
	const struct x86_instruction *x86 = &insn->x86;
	unsigned reg = x86->modrm >> 3 & 7;
	unsigned opcode = x86->encoding <= X86_REX2 ? x86->map << 8 | x86->opcode : 0;

	/* mov gs, pop gs and lgs; rdgsbase and wrgsbase. */
	if ((x86->prefixes & X86_HAS_GS && x86->flow != X86_BRANCH) ||
	    (opcode == 0x8e && reg == 5) || opcode == 0x1a9 || opcode == 0x1b5 ||
	    (opcode == 0x1ae && x86->prefixes & X86_HAS_REP && x86->modrm >= 0xc0 &&
	     (reg == 1 || reg == 3)))
		return OBSTACLE_GS;
	if (x86->flow == X86_FAR || (x86->flow == X86_SYSCALL && x86->opcode != 0x05) ||
	    (opcode == 0xcd && insn->bytes[x86->immediate_offset] == 0x80))
		return OBSTACLE_32_BIT;
	if ((x86->flow == X86_JUMP_INDIRECT && !x86->modrm_offset) ||
	    (x86->flow != X86_NO_BRANCH && x86->prefixes & X86_HAS_LOCK))
		return OBSTACLE_INSTRUCTION;
	return OBSTACLE_NONE;
}

bool is_slow(const struct x86_instruction *x86)
{
	unsigned opcode = x86->map << 8 | x86->opcode;

	if (x86->flow == X86_INTERRUPT || x86->prefixes & X86_HAS_LOCK)
		return true;
	if (x86->encoding != X86_LEGACY)
		return false;
	if (x86->map == X86_MAP_ONE_BYTE) /* strings and pause; division; xchg; x87 */
		return x86->prefixes & (X86_HAS_REP | X86_HAS_REPNE) ||
		       ((opcode & 0xfe) == 0xf6 && (x86->modrm & 0x30) == 0x30) ||
		       (opcode & 0xfe) == 0x86 || (opcode & 0xf8) == 0xd8;
	/* System instructions, rdtsc, cpuid, fences and xsave, rdrand. */
	return opcode == 0x101 || opcode == 0x131 || opcode == 0x1a2 || opcode == 0x1ae ||
	       opcode == 0x1c7;
}

bool switches_stack(const struct x86_instruction *x86)
{
	unsigned reg = x86_reg_field(x86),
		 other = (x86->modrm & 7) | (x86->rex & X86_REX_B ? 8 : 0);
	bool has_register = x86->modrm >= 0xc0;

	if (x86->encoding != X86_LEGACY || x86->map != X86_MAP_ONE_BYTE)
		return false;
	if (x86->opcode == OP_LOAD_32)
		return reg == RSP && !(has_register && other == RBP);
	return x86->opcode == OP_STORE_32 && has_register && other == RSP && reg != RBP;
}
