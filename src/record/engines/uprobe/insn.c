#include "src/record/engines/uprobe/insn.h"

#include "support/vec.h"

#include <capstone/capstone.h>
#include <stdlib.h>
#include <string.h>

struct insn_reader {
	struct x86_decoder *decoder;
	csh capstone;
	cs_insn *detailed;
};

struct opcode {
	const uint8_t *at;
	uint8_t rex;
	bool short_operand, short_address, repeats, thread_segment;
	bool refused_prefix;
};

struct insn_reader *insn_reader_new(void)
{
	struct insn_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return NULL;
	reader->decoder = x86_decoder_new();
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &reader->capstone) == CS_ERR_OK) {
		cs_option(reader->capstone, CS_OPT_DETAIL, CS_OPT_ON);
		reader->detailed = cs_malloc(reader->capstone);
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
		cs_free(reader->detailed, 1);
	if (reader->capstone)
		cs_close(&reader->capstone);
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
	};
	return true;
}

static struct opcode opcode_of(const struct insn *insn)
{
	const uint8_t *last = insn->bytes + (insn->end - insn->address) - 1;
	struct opcode opcode = { insn->bytes };

	for (; opcode.at < last; opcode.at++) {
		uint8_t byte = *opcode.at;

		if ((byte & 0xf0) == 0x40)
			opcode.rex = byte;
		else if (byte == 0x66)
			opcode.short_operand = true;
		else if (byte == 0x67)
			opcode.short_address = true;
		else if (byte == 0xf2 || byte == 0xf3)
			opcode.repeats = true;
		else if (byte == 0x64 || byte == 0x65)
			opcode.thread_segment = true;
		else if (byte == 0xf0 || (byte & 0xe7) == 0x26) /* lock, es, cs, ss, ds */
			opcode.refused_prefix = true;
		else
			break;
	}
	return opcode;
}

static bool is_unsafe_one_byte(const struct opcode *opcode)
{
	switch (opcode->at[0]) {
	case 0x62: /* Vector prefixes: the kernel takes the opcode behind them for a one-byte
		      opcode. */
	case 0xc4:
	case 0xc5:
	case 0xd5:
	case 0x8e: /* mov to a segment register */
	case 0x9c: /* pushf would show the program the trap flag */
	case 0x9d:
	case 0x6c ... 0x6f: /* ports, hlt, cli and sti */
	case 0xe4 ... 0xe7:
	case 0xec ... 0xef:
	case 0xf4:
	case 0xfa ... 0xfb:
		return true;
	case 0x8f: /* XOP */
		return opcode->at[1] & 0x18;
	case 0x90: /* xchg with r8 would be skipped as a nop */
		return opcode->rex & 1;
	case 0xa4 ... 0xa7: /* A repeated string instruction would fire for each round. */
	case 0xaa ... 0xaf:
		return opcode->repeats;
	case 0xc6: /* xabort, xbegin */
	case 0xc7:
		return opcode->at[1] == 0xf8;
	case 0x0f: /* system instructions, and those meant to fault */
		return opcode->at[1] <= 0x0b || opcode->at[1] == 0xb9 || opcode->at[1] == 0xff;
	default:
		return false;
	}
}

/* Newer kernels turn such a nop into a call, which overwrites what lies below the stack pointer. */
static bool is_patchable_nop(const struct insn *insn)
{
	size_t size = insn->end - insn->address;

	return (size == 5 || size == 10) && insn_is_nop(insn);
}

enum handling insn_handling(const struct insn *insn)
{
	struct opcode opcode = opcode_of(insn);
	uint8_t first = opcode.at[0];

	if (opcode.refused_prefix || is_unsafe_one_byte(&opcode) || is_patchable_nop(insn))
		return HANDLING_UNSAFE;
	switch (insn->flow) {
	case X86_NO_BRANCH:
		/* A push is emulated only in its shortest form. */
		if ((first & 0xf8) == 0x50)
			return opcode.at == insn->bytes ||
					       (opcode.at == insn->bytes + 1 && opcode.rex == 0x41)
				       ? HANDLING_EMULATED
				       : HANDLING_STEPPED;
		return first == 0x90 ? HANDLING_EMULATED : HANDLING_STEPPED;
	case X86_BRANCH:
	case X86_JUMP:
	case X86_CALL:
		if (opcode.short_operand)
			return HANDLING_UNSAFE;
		return (first & 0xfc) == 0xe0 ? HANDLING_STEPPED : HANDLING_EMULATED;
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

	return cs_disasm_iter(reader->capstone, &bytes, &size, &address, reader->detailed)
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

	if (!found || !is_simple(found->id) || opcode_of(insn).at[0] == 0x8e)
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
		effect.harmless = !opcode_of(insn).short_operand;
		effect.stores |= found->id == X86_INS_PUSH;
		effect.stack = found->id == X86_INS_PUSH ? -8 : 8;
	}
	return effect;
}

static int32_t signed_at(const uint8_t *bytes)
{
	int32_t value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

struct operand insn_operand(const struct insn *insn)
{
	struct opcode opcode = opcode_of(insn);
	const uint8_t *next = opcode.at + 2;
	unsigned mod = opcode.at[1] >> 6, base = opcode.at[1] & 7;
	struct operand operand = { mod == 3 ? OPERAND_REGISTER : OPERAND_MEMORY };

	if (opcode.at[0] != 0xff || opcode.thread_segment || opcode.short_address)
		return (struct operand){ OPERAND_UNKNOWN };
	if (insn->through_slot)
		return (struct operand){ OPERAND_ABSOLUTE, .offset = insn->target };
	if (mod != 3 && base == 4) {
		bool indexed = (*next & 0x38) != 0x20 || opcode.rex & 2;

		base = *next++ & 7;
		if (indexed || (mod == 0 && base == 5))
			return (struct operand){ OPERAND_UNKNOWN };
	}
	operand.reg = base | (opcode.rex & 1) << 3;
	operand.offset = mod == 1 ? (int8_t)*next : mod == 2 ? signed_at(next) : 0;
	return operand;
}

uint8_t insn_condition(const struct insn *insn)
{
	const uint8_t *opcode = opcode_of(insn).at;

	if (insn->flow != X86_BRANCH || (opcode[0] & 0xfc) == 0xe0)
		return CONDITION_ALWAYS;
	return opcode[opcode[0] == 0x0f] & 15;
}

bool condition_holds(uint8_t condition, uint64_t flags)
{
	bool carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
	bool sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign != overflow;
	bool tests[] = { overflow, carry, zero, carry || zero, sign, parity, less, less || zero };

	return condition == CONDITION_ALWAYS || tests[condition / 2] != (condition & 1);
}

/* Capstone is slow, so it is only asked where the last bytes could be such an address. */
static bool may_refer(const struct insn *insn, uint64_t start, uint64_t end)
{
	static const unsigned tails[] = { 4, 5, 6, 8 };
	size_t size = insn->end - insn->address;

	for (size_t i = 0; i < COUNT_OF(tails) && tails[i] < size; i++) {
		int64_t value = signed_at(insn->bytes + size - tails[i]);

		if (insn->end + value - start < end - start || value - start < end - start)
			return true;
	}
	return false;
}

uint64_t insn_reference(struct insn_reader *reader, const struct insn *insn, uint64_t start,
			uint64_t end)
{
	const cs_insn *found = may_refer(insn, start, end) ? detail_of(reader, insn) : NULL;

	for (int i = 0; found && i < found->detail->x86.op_count; i++) {
		const cs_x86_op *operand = &found->detail->x86.operands[i];
		uint64_t address = 0;

		if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP)
			address = insn->end + operand->mem.disp;
		/* Only code at a fixed place, which starts at 4 MiB, has absolute addresses. */
		else if (operand->type == X86_OP_MEM && start >= 0x400000)
			address = operand->mem.disp;
		else if (operand->type == X86_OP_IMM && start >= 0x400000 &&
			 (found->id == X86_INS_MOV || found->id == X86_INS_MOVABS))
			address = operand->imm;
		if (address >= start && address < end)
			return address;
	}
	return 0;
}

bool insn_traps(const struct insn *insn)
{
	const uint8_t *opcode = opcode_of(insn).at;

	return opcode[0] == 0xf4 || opcode[0] == 0xcc ||
	       (opcode[0] == 0x0f && (opcode[1] == 0x0b || opcode[1] == 0xb9));
}

bool insn_can_be_passed(const struct insn *insn)
{
	return insn->flow == X86_NO_BRANCH && !insn_traps(insn) &&
	       (opcode_of(insn).at[0] & 0xfe) != 0x9c;
}

bool insn_is_nop(const struct insn *insn)
{
	const uint8_t *opcode = opcode_of(insn).at;

	return opcode[0] == 0x90 || (opcode[0] == 0x0f && opcode[1] == 0x1f);
}

bool is_signal_restorer(uint64_t code)
{
	/* The number of rt_sigreturn goes to rax or eax, and a system call follows. */
	return code == UINT64_C(0x0f0000000fc0c748) ||
	       (code & UINT64_MAX >> 8) == UINT64_C(0x050f0000000fb8);
}
