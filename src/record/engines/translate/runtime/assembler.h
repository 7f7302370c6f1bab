/* Writes the few instructions that the cache's own code sequences use. None changes the flags. */
#pragma once

#include "src/record/engines/translate/protocol.h"

#define SLOT(field) ((int32_t)offsetof(struct thread_slot, field))
#define SCRATCH(reg) (SLOT(scratch) + 8 * (reg))

enum {
	WIDE = 1 << 16, /* a 64-bit operand */
	OP_STORE_8 = 0x88,
	OP_STORE_32 = 0x89,
	OP_STORE = OP_STORE_32 | WIDE,
	OP_LOAD_32 = 0x8b,
	OP_LOAD = OP_LOAD_32 | WIDE,
	OP_LOAD_8 = 0x0fb6, /* movzx */
	OP_LOAD_16 = 0x0fb7,
	OP_LEA = 0x8d | WIDE,
	OP_STORE_IMMEDIATE_8 = 0xc6,
	OP_STORE_IMMEDIATE = 0xc7,
	OP_GROUP_5 = 0xff,
	GROUP_5_JUMP = 4,

	OP_JRCXZ = 0xe3,
	OP_CALL = 0xe8,
	OP_JUMP = 0xe9,
	OP_JUMP_SHORT = 0xeb,
	OP_BRANCH = 0x0f80, /* plus the condition */
	OP_BRANCH_UNEQUAL = OP_BRANCH | 5,
	OP_COMPARE = 0x39 | WIDE,
	OP_NOP = 0x90,

	PREFIX_FS = 0x64,
	PREFIX_GS = 0x65,
	PREFIX_ADDRESS_SIZE = 0x67,
	PREFIX_REX = 0x40,
	PREFIX_REX_W = 0x48,

	REG_AH = 4, /* as a byte operand without REX */
};

static inline void put_8(uint8_t **at, unsigned byte)
{
	*(*at)++ = (uint8_t)byte;
}

static inline void put_32(uint8_t **at, uint32_t word)
{
	__builtin_memcpy(*at, &word, sizeof(word));
	*at += sizeof(word);
}

static inline void put_64(uint8_t **at, uint64_t word)
{
	__builtin_memcpy(*at, &word, sizeof(word));
	*at += sizeof(word);
}

#define put_bytes(at, text)                                                                        \
	(__builtin_memcpy(*(at), text, sizeof(text) - 1), (void)(*(at) += sizeof(text) - 1))

static inline void put_opcode(uint8_t **at, unsigned op)
{
	if (op & WIDE)
		put_8(at, PREFIX_REX_W);
	if (op & 0xff00)
		put_8(at, op >> 8);
	put_8(at, op);
}

static inline bool fits_32(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

/* op reg, [base + displacement]. Both registers are among the first eight. */
static inline void put_operand(uint8_t **at, unsigned op, unsigned reg, enum reg base,
			       int32_t displacement)
{
	bool is_short = displacement == (int8_t)displacement;

	put_opcode(at, op);
	put_8(at, (is_short ? 0x40 : 0x80) | reg << 3 | base);
	if (base == RSP)
		put_8(at, 0x24);
	if (is_short)
		put_8(at, displacement);
	else
		put_32(at, displacement);
}

/* op reg, gs:[offset] */
static inline void put_slot_operand(uint8_t **at, unsigned op, unsigned reg, int32_t offset)
{
	put_8(at, PREFIX_GS);
	put_opcode(at, op);
	put_8(at, reg << 3 | 4);
	put_8(at, 0x25);
	put_32(at, offset);
}

/* op reg, gs:[index + offset] */
static inline void put_slot_element(uint8_t **at, unsigned op, unsigned reg, enum reg index,
				    int32_t offset)
{
	put_8(at, PREFIX_GS);
	put_operand(at, op, reg, index, offset);
}

/* mov reg, value */
static inline void put_constant(uint8_t **at, enum reg reg, uint64_t value)
{
	bool is_wide = value > UINT32_MAX;

	if (is_wide || reg >= R8)
		put_8(at, (is_wide ? PREFIX_REX_W : PREFIX_REX) | (reg >= R8));
	put_8(at, 0xb8 | (reg & 7));
	if (is_wide)
		put_64(at, value);
	else
		put_32(at, (uint32_t)value);
}

/* A call, jump or conditional branch with a 32-bit displacement. */
static inline void put_branch(uint8_t **at, unsigned op, const uint8_t *target)
{
	put_opcode(at, op);
	put_32(at, (uint32_t)(target - *at - 4));
}

/* A short jump forward. Give the result to short_jump_ends(). */
static inline uint8_t *put_short_jump(uint8_t **at, unsigned op)
{
	put_8(at, op);
	put_8(at, 0);
	return *at;
}

static inline void short_jump_ends(uint8_t *after, const uint8_t *target)
{
	after[-1] = (uint8_t)(target - after);
}
