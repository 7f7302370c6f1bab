#include "src/record/engines/uprobe/insn.h"

#include "support/vec.h"
#include "symbolize/x86/capstone.h"

#include <stdlib.h>

struct insn_reader {
	struct x86_decoder *decoder;
	csh capstone;
	cs_insn *detailed;
};

struct insn_reader *insn_reader_new(void)
{
	struct insn_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return NULL;
	reader->decoder = x86_decoder_new();
	if (reader->decoder &&
	    CAPSTONE(cs_open)(CS_ARCH_X86, CS_MODE_64, &reader->capstone) == CS_ERR_OK) {
		CAPSTONE(cs_option)(reader->capstone, CS_OPT_DETAIL, CS_OPT_ON);
		reader->detailed = CAPSTONE(cs_malloc)(reader->capstone);
	}
	if (reader->decoder && reader->detailed)
		return reader;
	insn_reader_free(reader);
	return NULL;
}

void insn_reader_free(struct insn_reader *reader)
{
	if (!reader)
		return;
	if (reader->detailed)
		CAPSTONE(cs_free)(reader->detailed, 1);
	if (reader->capstone)
		CAPSTONE(cs_close)(&reader->capstone);
	x86_decoder_free(reader->decoder);
	free(reader);
}

bool insn_read(struct insn_reader *reader, const struct code *code, uint64_t address,
	       struct insn *insn)
{
	struct x86_instruction decoded;
	const uint8_t *bytes;

	if (address < code->start || address >= code->end)
		return false;
	bytes = code->bytes + (address - code->start);
	if (!x86_decode(reader->decoder, X86_64, bytes, code->end - address, &decoded))
		return false;
	*insn = (struct insn){
		.bytes = bytes,
		.address = address,
		.end = address + decoded.size,
		.target = address + decoded.size + decoded.displacement,
		.flow = decoded.flow,
		.through_slot = decoded.through_slot,
		.parts = decoded,
	};
	return true;
}

/* The opcode with its map above it, as in 0x11f for 0f 1f. Vector opcodes equal none of these. */
static unsigned opcode_of(const struct insn *insn)
{
	const struct x86_instruction *parts = &insn->parts;

	return parts->encoding << 16 | parts->map << 8 | parts->opcode;
}

static bool has_prefix(const struct insn *insn, unsigned prefixes)
{
	return insn->parts.prefixes & prefixes;
}

static bool is_unsafe_opcode(const struct insn *insn)
{
	/* The kernel takes the opcode behind a vector prefix for a legacy one. */
	if (insn->parts.encoding != X86_LEGACY)
		return true;
	switch (opcode_of(insn)) {
	case 0x8e: /* mov to a segment register */
	case 0x9c: /* pushf would show the program the trap flag */
	case 0x9d:
	case 0x6c ... 0x6f: /* ports, hlt, cli and sti */
	case 0xe4 ... 0xe7:
	case 0xec ... 0xef:
	case 0xf4:
	case 0xfa ... 0xfb:
	case 0x100 ... 0x10b: /* system instructions, and those meant to fault */
	case 0x1b9:
	case 0x1ff:
		return true;
	case 0x90: /* xchg with r8 would be skipped as a nop */
		return insn->parts.rex & X86_REX_B;
	case 0xa4 ... 0xa7: /* A repeated string instruction would fire for each round. */
	case 0xaa ... 0xaf:
		return has_prefix(insn, X86_HAS_REP | X86_HAS_REPNE);
	case 0xc6: /* xabort, xbegin */
	case 0xc7:
		return insn->parts.modrm == 0xf8;
	default:
		return false;
	}
}

/* loop and jrcxz */
static bool is_counting_branch(const struct insn *insn)
{
	return (opcode_of(insn) & ~3U) == 0xe0;
}

/* Newer kernels turn such a nop into a call, which overwrites what lies below the stack pointer. */
static bool is_patchable_nop(const struct insn *insn)
{
	size_t size = insn->end - insn->address;

	return (size == 5 || size == 10) && insn_is_nop(insn);
}

enum handling insn_handling(const struct insn *insn)
{
	const struct x86_instruction *parts = &insn->parts;
	unsigned opcode = opcode_of(insn);

	if (has_prefix(insn, X86_HAS_LOCK | X86_HAS_SEGMENT) || is_unsafe_opcode(insn) ||
	    is_patchable_nop(insn))
		return HANDLING_UNSAFE;
	switch (insn->flow) {
	case X86_NO_BRANCH:
		/* A push is emulated only in its shortest form. */
		if (opcode >= 0x50 && opcode <= 0x57)
			return parts->size == 1 || (parts->size == 2 && parts->rex == X86_REX_B)
				       ? HANDLING_EMULATED
				       : HANDLING_STEPPED;
		return opcode == 0x90 ? HANDLING_EMULATED : HANDLING_STEPPED;
	case X86_BRANCH:
	case X86_JUMP:
	case X86_CALL:
		if (has_prefix(insn, X86_HAS_OPERAND_SIZE))
			return HANDLING_UNSAFE;
		return is_counting_branch(insn) ? HANDLING_STEPPED : HANDLING_EMULATED;
	case X86_JUMP_INDIRECT:
	case X86_CALL_INDIRECT:
	case X86_RETURN:
		return HANDLING_STEPPED;
	default:
		return HANDLING_UNSAFE;
	}
}

static const cs_insn *detail_of(struct insn_reader *reader, const struct insn *insn)
{
	const uint8_t *bytes = insn->bytes;
	size_t size = insn->end - insn->address;
	uint64_t address = insn->address;

	return CAPSTONE(cs_disasm_iter)(reader->capstone, &bytes, &size, &address, reader->detailed)
		       ? reader->detailed
		       : NULL;
}

static bool is_simple(unsigned id)
{
	static const uint16_t simple[] = {
		X86_INS_ADD,     X86_INS_AND,    X86_INS_CDQE, X86_INS_CMP,   X86_INS_DEC,
		X86_INS_IMUL,    X86_INS_INC,    X86_INS_LEA,  X86_INS_MOV,   X86_INS_MOVABS,
		X86_INS_MOVSX,   X86_INS_MOVSXD, X86_INS_NEG,  X86_INS_MOVZX, X86_INS_NOP,
		X86_INS_NOT,     X86_INS_OR,     X86_INS_POP,  X86_INS_PUSH,  X86_INS_PXOR,
		X86_INS_SAR,     X86_INS_SETE,   X86_INS_SHL,  X86_INS_SETNE, X86_INS_SHR,
		X86_INS_SUB,     X86_INS_TEST,   X86_INS_XOR,  X86_INS_CMOVE, X86_INS_CMOVNE,
		X86_INS_ENDBR64,
	};

	for (size_t i = 0; i < COUNT_OF(simple); i++)
		if (simple[i] == id)
			return true;
	return false;
}

/* The stack can be read and written, and the module's own data and the canary can be read. */
static bool may_fault(const x86_op_mem *memory, bool written)
{
	if (memory->index != X86_REG_INVALID)
		return true;
	if (memory->segment != X86_REG_INVALID)
		return written || memory->segment != X86_REG_FS ||
		       memory->base != X86_REG_INVALID || memory->disp != 0x28;
	return memory->base != X86_REG_RSP && (written || memory->base != X86_REG_RIP);
}

static bool is_stack_pointer(const cs_x86_op *operand)
{
	return operand->type == X86_OP_REG &&
	       (operand->reg == X86_REG_RSP || operand->reg == X86_REG_ESP ||
		operand->reg == X86_REG_SP || operand->reg == X86_REG_SPL);
}

static struct effect stack_adjustment(unsigned id, const cs_x86_op *operands)
{
	int64_t amount = operands[1].imm;

	if ((id != X86_INS_ADD && id != X86_INS_SUB) || operands[0].reg != X86_REG_RSP ||
	    operands[1].type != X86_OP_IMM || amount < -65536 || amount > 65536)
		return (struct effect){ 0 };
	return (struct effect){ .harmless = true, .stack = id == X86_INS_ADD ? amount : -amount };
}

struct effect insn_effect(struct insn_reader *reader, const struct insn *insn)
{
	const cs_insn *found = insn->flow == X86_NO_BRANCH ? detail_of(reader, insn) : NULL;
	struct effect effect = { .harmless = true };
	const cs_x86 *x86;
	bool writes;

	if (!found || !is_simple(found->id) || opcode_of(insn) == 0x8e)
		return (struct effect){ 0 };
	x86 = &found->detail->x86;
	writes = found->id != X86_INS_CMP && found->id != X86_INS_TEST && found->id != X86_INS_PUSH;
	if (writes && x86->op_count && is_stack_pointer(&x86->operands[0]))
		return stack_adjustment(found->id, x86->operands);
	for (int i = 0; i < x86->op_count; i++) {
		if (x86->operands[i].type != X86_OP_MEM || found->id == X86_INS_LEA ||
		    found->id == X86_INS_NOP)
			continue;
		if (may_fault(&x86->operands[i].mem, writes && i == 0))
			return (struct effect){ 0 };
		effect.stores |= writes && i == 0;
	}
	if (found->id == X86_INS_PUSH || found->id == X86_INS_POP) {
		effect.harmless = !has_prefix(insn, X86_HAS_OPERAND_SIZE);
		effect.stores |= found->id == X86_INS_PUSH;
		effect.stack = found->id == X86_INS_PUSH ? -8 : 8;
	}
	return effect;
}

static int64_t displacement_of(const struct insn *insn)
{
	return x86_signed(insn->bytes + insn->parts.displacement_offset,
			  insn->parts.displacement_size);
}

struct operand insn_operand(const struct insn *insn)
{
	const struct x86_instruction *parts = &insn->parts;
	unsigned base;

	if (opcode_of(insn) != 0xff ||
	    has_prefix(insn, X86_HAS_FS | X86_HAS_GS | X86_HAS_ADDRESS_SIZE))
		return (struct operand){ OPERAND_UNKNOWN };
	if (insn->through_slot)
		return (struct operand){ OPERAND_ABSOLUTE, .offset = insn->target };
	base = x86_base(parts, insn->bytes);
	if (base == X86_NO_REGISTER || x86_index(parts, insn->bytes) != X86_NO_REGISTER)
		return (struct operand){ OPERAND_UNKNOWN };
	return (struct operand){ x86_has_memory_operand(parts) ? OPERAND_MEMORY : OPERAND_REGISTER,
				 base, displacement_of(insn) };
}

uint8_t insn_condition(const struct insn *insn)
{
	if (insn->flow != X86_BRANCH || is_counting_branch(insn))
		return CONDITION_ALWAYS;
	return insn->parts.opcode & 15;
}

bool condition_holds(uint8_t condition, uint64_t flags)
{
	bool carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
	bool sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign != overflow;
	bool tests[] = { overflow, carry, zero, carry || zero, sign, parity, less, less || zero };

	return condition == CONDITION_ALWAYS || tests[condition / 2] != (condition & 1);
}

uint64_t insn_reference(const struct insn *insn, uint64_t start, uint64_t end)
{
	const struct x86_instruction *parts = &insn->parts;
	unsigned opcode = opcode_of(insn);
	/* Only code at a fixed place, which starts at 4 MiB, has absolute addresses. */
	bool is_fixed = start >= 0x400000;
	uint64_t address = parts->rip_relative ? (int64_t)insn->target
			   : is_fixed          ? displacement_of(insn)
					       : 0;

	if (address - start >= end - start && is_fixed &&
	    (opcode == 0xc7 || (opcode & ~7U) == 0xb8))
		address = x86_signed(insn->bytes + parts->immediate_offset, parts->immediate_size);
	return address - start < end - start ? address : 0;
}

bool insn_traps(const struct insn *insn)
{
	unsigned opcode = opcode_of(insn);

	return opcode == 0xf4 || opcode == 0xcc || opcode == 0x10b || opcode == 0x1b9;
}

bool insn_can_be_passed(const struct insn *insn)
{
	return insn->flow == X86_NO_BRANCH && !insn_traps(insn) &&
	       (opcode_of(insn) & ~1U) != 0x9c; /* pushf, popf */
}

bool insn_adds_register_to(const struct insn *insn, unsigned reg)
{
	const struct x86_instruction *parts = &insn->parts;

	return opcode_of(insn) == 0x01 && parts->rex & X86_REX_W &&
	       !x86_has_memory_operand(parts) && x86_base(parts, insn->bytes) == reg;
}

bool insn_pops(const struct insn *insn)
{
	return (opcode_of(insn) & ~7U) == 0x58 || opcode_of(insn) == 0xc9;
}

bool insn_is_nop(const struct insn *insn)
{
	return opcode_of(insn) == 0x90 || opcode_of(insn) == 0x11f;
}

bool is_signal_restorer(uint64_t code)
{
	/* The number of rt_sigreturn goes to rax or eax, and a system call follows. */
	return code == UINT64_C(0x0f0000000fc0c748) ||
	       (code & UINT64_MAX >> 8) == UINT64_C(0x050f0000000fb8);
}
