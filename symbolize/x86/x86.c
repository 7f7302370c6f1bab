/* Capstone takes some hundred nanoseconds for an instruction, but length and flow depend only on
 * its shape: the prefixes that matter, the opcode and the ModRM byte. So each shape is asked once.
 */
#include "symbolize/x86/x86.h"

#include "support/map.h"

#include <capstone/capstone.h>
#include <stdlib.h>
#include <string.h>

enum {
	OPERAND_SIZE = 1,
	ADDRESS_SIZE = 2,
	REPNE = 4,
	REP = 8,
	WIDE = 16,
	IGNORED = 32
};

/* Bytes past a cut-off instruction read as zero, so that no step needs a bounds check. */
enum {
	WINDOW = 2 * X86_LONGEST + 2
};

struct x86_decoder {
	csh handles[X86_MODE_COUNT];
	struct map shapes; /* shape to size << 8 | flow, counted from the opcode */
};

static const uint8_t legacy_prefixes[256] = {
	[0x26] = IGNORED, [0x2e] = IGNORED, [0x36] = IGNORED,      [0x3e] = IGNORED,
	[0x64] = IGNORED, [0x65] = IGNORED, [0x66] = OPERAND_SIZE, [0x67] = ADDRESS_SIZE,
	[0xf0] = IGNORED, [0xf2] = REPNE,   [0xf3] = REP,
};

struct x86_decoder *x86_decoder_new(void)
{
	return calloc(1, sizeof(struct x86_decoder));
}

void x86_decoder_free(struct x86_decoder *decoder)
{
	if (!decoder)
		return;
	for (int mode = 0; mode < X86_MODE_COUNT; mode++)
		if (decoder->handles[mode])
			cs_close(&decoder->handles[mode]);
	map_free(&decoder->shapes);
	free(decoder);
}

/* ModRM with its SIB byte and displacement. */
static unsigned operand_size(const uint8_t *modrm, enum x86_mode mode, unsigned prefixes)
{
	unsigned mod = modrm[0] >> 6, rm = modrm[0] & 7;

	if (mod == 3)
		return 1;
	if (mode != X86_64 && (mode == X86_16) != !!(prefixes & ADDRESS_SIZE))
		return 1 + (mod == 0 && rm == 6 ? 2 : mod);
	if (mod == 0 && (rm == 4 ? modrm[1] & 7 : rm) == 5)
		mod = 2;
	return 1 + (rm == 4) + mod * mod;
}

/* VEX and EVEX instructions never branch, and their length follows from the opcode map, so those
 * newer than capstone decode too. Returns 0 for any other instruction. */
static unsigned vector_size(const uint8_t *code, enum x86_mode mode, unsigned prefixes)
{
	unsigned lead, map, opcode, immediate;

	if (code[0] != 0xc4 && code[0] != 0xc5 && code[0] != 0x62)
		return 0;
	if (mode != X86_64 && code[1] < 0xc0)
		return 0; /* les, lds, bound */
	lead = code[0] == 0xc5 ? 2 : code[0] == 0xc4 ? 3 : 4;
	map = code[0] == 0xc5 ? 1 : code[1] & (code[0] == 0xc4 ? 0x1f : 7);
	opcode = code[lead];
	if (map == 1 && opcode == 0x77)
		return lead + 1; /* vzeroupper, vzeroall */
	if (map == 1) {
		immediate = (opcode & 0xfc) == 0x70 || opcode == 0xc2 ||
			    (opcode >= 0xc4 && opcode <= 0xc6);
	} else if (map == 4) { /* APX: legacy instructions with their usual immediates */
		unsigned full = (code[2] & 0x83) == 1 ? 2 : 4;
		bool test = (opcode & 0xfe) == 0xf6 && (code[lead + 1] & 0x30) == 0;

		if (opcode == 0x69 || opcode == 0x81 || (test && opcode == 0xf7))
			immediate = full;
		else
			immediate =
				test || (opcode && strchr("\x24\x2c\x6b\x80\x83\xc0\xc1", opcode));
	} else {
		immediate = map == 3 ? 1 : map == 7 ? 4 : 0;
	}
	return lead + 1 + operand_size(code + lead + 1, mode, prefixes) + immediate;
}

/* New instructions without VEX go into the escape maps or into old groups, which fix the length. */
static unsigned newer_size(const uint8_t *code, enum x86_mode mode, unsigned prefixes)
{
	if (code[0] != 0x0f)
		return 0;
	if (code[1] == 0x38 || code[1] == 0x3a)
		return 3 + operand_size(code + 3, mode, prefixes) + (code[1] == 0x3a);
	if (code[1] <= 0x01 || code[1] == 0x0d || (code[1] & 0xf8) == 0x18 || code[1] == 0xae ||
	    code[1] == 0xc7)
		return 2 + operand_size(code + 2, mode, prefixes);
	return 0;
}

static enum x86_flow flow_of(const cs_insn *insn, const uint8_t *code)
{
	switch (insn->id) {
	case X86_INS_CALL:
		return code[0] == 0xe8 ? X86_CALL : code[1] & 8 ? X86_FAR : X86_CALL_INDIRECT;
	case X86_INS_JMP:
		return code[0] != 0xff ? X86_JUMP : code[1] & 8 ? X86_FAR : X86_JUMP_INDIRECT;
	case X86_INS_RET:
		return X86_RETURN;
	case X86_INS_SYSCALL:
	case X86_INS_SYSENTER:
		return X86_SYSCALL;
	case X86_INS_INT:
	case X86_INS_INT1:
	case X86_INS_INT3:
		return X86_INTERRUPT;
	case X86_INS_LCALL:
	case X86_INS_LJMP:
	case X86_INS_RETF:
	case X86_INS_RETFQ:
	case X86_INS_IRET:
	case X86_INS_IRETD:
	case X86_INS_IRETQ:
	case X86_INS_SYSRET:
	case X86_INS_SYSEXIT:
	case X86_INS_VMCALL:
	case X86_INS_VMLAUNCH:
	case X86_INS_VMRESUME:
		return X86_FAR;
	default:
		/* jcc, loop and jcxz; xbegin has a target too, but an abort reports it. */
		return (code[0] & 0xf0) == 0x70 || (code[0] & 0xfc) == 0xe0 ||
				       (code[0] == 0x0f && (code[1] & 0xf0) == 0x80)
			       ? X86_BRANCH
			       : X86_NO_BRANCH;
	}
}

static bool is_near_branch(const uint8_t *code)
{
	return code[0] == 0xe8 || code[0] == 0xe9 || (code[0] == 0x0f && (code[1] & 0xf0) == 0x80);
}

/* Returns size << 8 | flow, or 0. Prefixes are put in order first: capstone minds the order. */
static uintptr_t ask_capstone(struct x86_decoder *decoder, enum x86_mode mode, unsigned prefixes,
			      const uint8_t *code)
{
	static const cs_mode modes[X86_MODE_COUNT] = { CS_MODE_64, CS_MODE_32, CS_MODE_16 };
	static const uint8_t prefix_bytes[] = { 0x66, 0x67, 0xf2, 0xf3, 0x48 };
	csh *handle = &decoder->handles[mode];
	uint8_t bytes[sizeof(prefix_bytes) + X86_LONGEST];
	unsigned lead = 0;
	uintptr_t shape;
	cs_insn *insn;

	/* Intel ignores the operand size of a 64-bit branch, as in TLS calls. */
	if (prefixes & WIDE && code[0] != 0x0f)
		prefixes &= ~OPERAND_SIZE;
	if (mode == X86_64 && is_near_branch(code))
		prefixes = 0;
	if (code[0] != 0x0f)
		prefixes &= ~(REP | REPNE);
	if (prefixes & (REP | REPNE) && code[0] == 0x0f && code[1] == 0x01 &&
	    (code[2] == 0xec || code[2] == 0xca))
		return 3 << 8 | X86_FAR; /* uiret, erets, eretu */
	for (unsigned i = 0; i < sizeof(prefix_bytes); i++)
		if (prefixes & 1U << i)
			bytes[lead++] = prefix_bytes[i];
	memcpy(bytes + lead, code, X86_LONGEST);

	if (!*handle && cs_open(CS_ARCH_X86, modes[mode], handle) != CS_ERR_OK)
		return 0;
	if (!cs_disasm(*handle, bytes, lead + X86_LONGEST, 0, 1, &insn))
		return newer_size(code, mode, prefixes) << 8;
	shape = insn->size > lead ? (insn->size - lead) << 8 | flow_of(insn, code) : 0;
	cs_free(insn, 1);
	return shape;
}

/* What of the byte after the opcode can change length or flow. Fewer shapes mean fewer questions.
 */
static unsigned operand_key(const uint8_t *code, const uint8_t *next)
{
	bool absolute = (next[0] & 0xc7) == 4 && (next[1] & 7) == 5;
	uint8_t opcode = code[0];

	if ((opcode >= 0x50 && opcode <= 0x5f) || (opcode & 0xf0) == 0x70 ||
	    (opcode & 0xf0) == 0xb0 || opcode == 0xc3 || opcode == 0xeb || is_near_branch(code))
		return 0; /* no ModRM */
	if ((opcode < 0x40 && (opcode & 7) < 4) || (opcode >= 0x84 && opcode <= 0x8b))
		return (next[0] & 0xc7) | absolute << 8; /* the reg field only names a register */
	return next[0] | absolute << 8;
}

static uintptr_t shape_of(struct x86_decoder *decoder, enum x86_mode mode, unsigned prefixes,
			  const uint8_t *code)
{
	unsigned length = code[0] != 0x0f ? 1 : code[1] == 0x38 || code[1] == 0x3a ? 3 : 2;
	uint64_t key = mode << 5 | prefixes;
	uintptr_t shape;

	if (code[0] == 0x8f && code[1] & 0x18) /* AMD's XOP: the shape does not fit a key */
		return ask_capstone(decoder, mode, prefixes, code);
	for (unsigned i = 0; i < 3; i++)
		key = key << 8 | (i < length ? code[i] : 0);
	key = key << 9 | operand_key(code, code + length);
	shape = (uintptr_t)map_get(&decoder->shapes, key);
	if (shape)
		return shape;
	shape = ask_capstone(decoder, mode, prefixes, code);
	return shape && map_put(&decoder->shapes, key, (void *)shape) ? shape : 0;
}

/* APX's REX2 prefix stands for REX and the 0f escape. */
static uintptr_t rex2_shape(struct x86_decoder *decoder, unsigned prefixes, const uint8_t *code)
{
	uint8_t legacy[X86_LONGEST + 1] = { 0x0f };
	unsigned escaped = code[1] >> 7;
	uintptr_t shape;

	if (!escaped && code[2] == 0xa1)
		return 11 << 8 | X86_JUMP_INDIRECT; /* jmpabs is traced like an indirect jump */
	memcpy(legacy + escaped, code + 2, X86_LONGEST);
	shape = shape_of(decoder, X86_64, prefixes | (code[1] & 8 ? WIDE : 0), legacy);
	return shape ? shape + ((2 - escaped) << 8) : 0;
}

static int32_t last_signed(const uint8_t *end, unsigned size)
{
	int16_t half;
	int32_t full;

	if (size == 1)
		return (int8_t)end[-1];
	if (size == 2) {
		memcpy(&half, end - 2, 2);
		return half;
	}
	memcpy(&full, end - 4, 4);
	return full;
}

bool x86_decode(struct x86_decoder *decoder, enum x86_mode mode, const uint8_t *bytes, size_t size,
		struct x86_instruction *insn)
{
	uint8_t padded[WINDOW];
	unsigned prefixes = 0, lead, body;
	const uint8_t *code;
	uintptr_t shape;

	if (size < WINDOW) {
		memset(padded, 0, sizeof(padded));
		bytes = memcpy(padded, bytes, size);
	}
	for (lead = 0; lead < X86_LONGEST - 1; lead++) {
		if (mode == X86_64 && (bytes[lead] & 0xf0) == 0x40)
			prefixes = (prefixes & ~WIDE) | (bytes[lead] & 8 ? WIDE : 0);
		else if (legacy_prefixes[bytes[lead]])
			prefixes = (prefixes | legacy_prefixes[bytes[lead]]) & ~(WIDE | IGNORED);
		else
			break;
	}
	code = bytes + lead;
	shape = vector_size(code, mode, prefixes) << 8;
	if (!shape)
		shape = mode == X86_64 && code[0] == 0xd5 ? rex2_shape(decoder, prefixes, code)
							  : shape_of(decoder, mode, prefixes, code);
	body = shape >> 8;
	if (!body || lead + body > X86_LONGEST || lead + body > size)
		return false;

	*insn = (struct x86_instruction){ .size = lead + body, .flow = shape & 0xff };
	if (insn->flow == X86_BRANCH || insn->flow == X86_JUMP || insn->flow == X86_CALL) {
		insn->displacement = last_signed(code + body, body - 1 - (code[0] == 0x0f));
	} else if (insn->flow == X86_JUMP_INDIRECT || insn->flow == X86_CALL_INDIRECT) {
		insn->through_slot = mode == X86_64 && code[0] == 0xff && (code[1] & 0xc7) == 5;
		if (insn->through_slot)
			insn->displacement = last_signed(code + body, 4);
	}
	return true;
}
