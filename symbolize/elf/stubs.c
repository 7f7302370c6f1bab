#include "symbolize/elf/stubs.h"

#include "symbolize/x86/encoding.h"

enum {
	PUSH_NUMBER = 0x68,
	LOAD = 0x8b,
	MOV_TO_REGISTER = 0xb8,
	GROUP_FF = 0xff,
	FF_PUSH = 6,
	R11 = 11, /* the one register that the ABI leaves to stubs */
};

/* Steps over an instruction, and any endbr64 before it. */
static bool take(struct region *code, struct x86_instruction *insn)
{
	do {
		if (!code->size || !x86_parse(X86_64, code->bytes, code->size, insn))
			return false;
		*code = (struct region){ code->bytes + insn->size, code->address + insn->size,
					 code->size - insn->size };
	} while (x86_is_endbr(insn));
	return true;
}

static bool is_opcode(const struct x86_instruction *insn, uint8_t opcode)
{
	return insn->map == X86_MAP_ONE_BYTE && insn->opcode == opcode;
}

uint64_t stub_slot(struct region code)
{
	struct x86_instruction first, second;
	uint64_t slot;

	if (!take(&code, &first))
		return 0;
	slot = code.address + first.displacement;
	if (first.flow == X86_JUMP_INDIRECT)
		return first.through_slot ? slot : 0;
	if (!take(&code, &second))
		return 0;
	/* lld's -z retpolineplt hands the target to a thunk. */
	if (is_opcode(&first, LOAD) && first.rip_relative && x86_reg_field(&first) == R11)
		return second.flow == X86_CALL || second.flow == X86_JUMP ? slot : 0;
	/* mold first puts the number of the import there. */
	if (is_opcode(&first, MOV_TO_REGISTER + R11 % 8) && first.rex & X86_REX_B &&
	    second.flow == X86_JUMP_INDIRECT && second.through_slot)
		return code.address + second.displacement;
	return 0;
}

bool is_stub_code(struct region code)
{
	struct x86_instruction first, second;

	if (stub_slot(code))
		return true;
	if (!take(&code, &first) || !take(&code, &second))
		return false;
	if (is_opcode(&first, PUSH_NUMBER))
		return second.flow == X86_JUMP;
	return is_opcode(&first, GROUP_FF) && x86_reg_field(&first) == FF_PUSH &&
	       first.rip_relative && second.flow == X86_JUMP_INDIRECT && second.through_slot;
}
