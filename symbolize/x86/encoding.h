/* The encoding of an x86 instruction: its length, its parts, and how it changes the flow of
 * control. This also runs inside traced programs, so it uses no library, and no static data that
 * would need relocating. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define X86_LONGEST 15

enum x86_mode {
	X86_64,
	X86_32,
	X86_16,
	X86_MODE_COUNT,
};

enum x86_flow {
	X86_NO_BRANCH,
	X86_BRANCH, /* conditional: jcc, loop, jcxz */
	X86_JUMP,
	X86_CALL,
	X86_JUMP_INDIRECT, /* also APX's jmpabs, which has no ModRM and is traced like one */
	X86_CALL_INDIRECT,
	X86_RETURN,
	X86_SYSCALL,   /* syscall, sysenter */
	X86_INTERRUPT, /* int n, int1, int3 */
	X86_FAR,       /* far call, jump and return; iret, sysret, VM entry */
};

enum x86_prefixes {
	X86_HAS_OPERAND_SIZE = 1,
	X86_HAS_ADDRESS_SIZE = 2,
	X86_HAS_REPNE = 4,
	X86_HAS_REP = 8,
	X86_HAS_LOCK = 16,
	X86_HAS_FS = 32,
	X86_HAS_GS = 64,
	X86_HAS_SEGMENT = 128, /* es, cs, ss or ds; also branch hints and notrack */
};

enum x86_encoding {
	X86_LEGACY, /* with or without REX */
	X86_REX2,
	X86_VEX2,
	X86_VEX3,
	X86_EVEX,
	X86_XOP,
};

/* The bits that widen operands and extend register numbers. VEX stores them inverted; these are
 * not. */
enum x86_rex {
	X86_REX_B = 1,
	X86_REX_X = 2,
	X86_REX_R = 4,
	X86_REX_W = 8,
	X86_REX_B4 = 16, /* REX2 and EVEX reach 32 registers */
	X86_REX_X4 = 32,
	X86_REX_R4 = 64,
};

/* Numbered as VEX numbers them. Higher maps have no escape bytes. */
enum x86_map {
	X86_MAP_ONE_BYTE,
	X86_MAP_0F,
	X86_MAP_0F38,
	X86_MAP_0F3A,
};

/* Offsets count from the first byte. */
struct x86_instruction {
	uint8_t size;
	uint8_t flow;      /* enum x86_flow */
	bool through_slot; /* an indirect branch whose target is read from RIP + @displacement */
	bool rip_relative; /* the memory operand; relative to EIP under an address-size prefix */
	/* From the end of the instruction to the target of a direct branch or of xbegin, or to a
	 * RIP-relative operand; otherwise 0. */
	int32_t displacement;

	uint8_t prefixes; /* enum x86_prefixes */
	uint8_t encoding; /* enum x86_encoding */
	/* Where the legacy prefixes end: at REX, REX2, VEX, EVEX or XOP, if there is one. */
	uint8_t prefix_offset;
	bool has_rex; /* a plain REX prefix, even one with no bit set */
	uint8_t rex;  /* enum x86_rex, from any of these prefixes */
	uint8_t vvvv; /* the register that VEX, EVEX or XOP names, 0 to 31; also 0 if unused */
	uint8_t map;  /* enum x86_map */
	uint8_t opcode, opcode_offset;
	uint8_t modrm, modrm_offset; /* both 0 without ModRM; a SIB byte follows it directly */
	/* Of the memory operand. This includes the absolute address of mov with moffs. */
	uint8_t displacement_offset, displacement_size;
	/* All that follows, so also the distance of a direct branch, and both operands of enter. */
	uint8_t immediate_offset, immediate_size;
};

/* False if the instruction is longer than @size, or if no CPU gives its opcode a length. One that
 * parses may still be undefined: x86_decode() can tell. Reads no byte past the instruction. */
bool x86_parse(enum x86_mode mode, const uint8_t *bytes, size_t size, struct x86_instruction *insn);

/* The GOT slot that the 64-bit PLT stub at @address jumps through at once; 0 if it does not. */
uint64_t x86_stub_slot(const uint8_t *bytes, size_t size, uint64_t address);

/* The signed little-endian number in @size bytes, such as an immediate; 0 if @size is 0. */
static inline int64_t x86_signed(const uint8_t *bytes, unsigned size)
{
	uint64_t value = size && bytes[size - 1] & 0x80 ? UINT64_MAX : 0;

	while (size--)
		value = value << 8 | bytes[size];
	return (int64_t)value;
}

/* Numbered as in machine code; r8 is 8. */
enum x86_register {
	X86_AX,
	X86_CX,
	X86_DX,
	X86_BX,
	X86_SP,
	X86_BP,
	X86_SI,
	X86_DI,
	X86_NO_REGISTER = 32,
};

/* The rest is for an instruction with ModRM, and with 32-bit or 64-bit addresses. */

static inline bool x86_has_memory_operand(const struct x86_instruction *insn)
{
	return insn->modrm_offset && insn->modrm < 0xc0;
}

static inline unsigned x86_extend(const struct x86_instruction *insn, unsigned field, unsigned bit)
{
	return (field & 7) | (insn->rex & bit ? 8 : 0) | (insn->rex & bit << 4 ? 16 : 0);
}

/* The register in the reg field. */
static inline unsigned x86_reg_field(const struct x86_instruction *insn)
{
	return x86_extend(insn, insn->modrm >> 3, X86_REX_R);
}

/* The register in the r/m field, or the base of the memory operand: X86_NO_REGISTER if that is
 * absolute or RIP-relative. */
static inline unsigned x86_base(const struct x86_instruction *insn, const uint8_t *bytes)
{
	bool has_sib = insn->modrm < 0xc0 && (insn->modrm & 7) == X86_SP;
	unsigned base = (has_sib ? bytes[insn->modrm_offset + 1] : insn->modrm) & 7;

	return insn->modrm < 0x40 && base == X86_BP ? X86_NO_REGISTER
						    : x86_extend(insn, base, X86_REX_B);
}

/* The general register that indexes the memory operand, or X86_NO_REGISTER. */
static inline unsigned x86_index(const struct x86_instruction *insn, const uint8_t *bytes)
{
	unsigned index = X86_SP;

	if (insn->modrm < 0xc0 && (insn->modrm & 7) == X86_SP)
		index = x86_extend(insn, bytes[insn->modrm_offset + 1] >> 3, X86_REX_X);
	return index == X86_SP ? X86_NO_REGISTER : index;
}

static inline bool x86_is_endbr(const struct x86_instruction *insn)
{
	return insn->map == X86_MAP_0F && insn->opcode == 0x1e && insn->prefixes & X86_HAS_REP &&
	       (insn->modrm == 0xfa || insn->modrm == 0xfb);
}

/* What a retpoline does between its call and its ret. One kind is `lea 8(%rsp), %rsp` or the like,
 * and so returns. The other is `mov %REG, (%rsp)`, and jumps to the register that this gives; else
 * X86_NO_REGISTER. */
bool x86_drops_return_address(const struct x86_instruction *insn, const uint8_t *bytes);
unsigned x86_new_return_address(const struct x86_instruction *insn, const uint8_t *bytes);
