/* Instructions whose meaning depends on where they lie. */
#include "src/record/engines/translate/runtime/instructions.h"

enum {
	MODRM_REG = 0x38,
	MODRM_SIB = 4,
	MODRM_DISPLACEMENT_32 = 0x80,
	SIB_ABSOLUTE = 0x25,
	OPCODE_LEA = 0x8d,
};

static uint64_t operand_address(const struct instruction *insn)
{
	return insn->after + insn->x86.displacement;
}

static void put_part(uint8_t **at, const struct instruction *insn, unsigned from, unsigned to)
{
	while (from < to)
		put_8(at, insn->bytes[from++]);
}

/* A RIP-relative operand ignores the bits that extend its base and index. Another form does not. */
static void clear_base_and_index(uint8_t *copy, const struct x86_instruction *x86)
{
	uint8_t *prefix = copy + x86->prefix_offset;

	if (x86->encoding == X86_LEGACY && x86->has_rex)
		prefix[0] &= ~(X86_REX_B | X86_REX_X);
	else if (x86->encoding == X86_REX2)
		prefix[1] &= ~(X86_REX_B | X86_REX_X | X86_REX_B4 | X86_REX_X4);
	else if (x86->encoding != X86_LEGACY && x86->encoding != X86_VEX2)
		prefix[1] |= 0x60; /* inverted */
}

/* Copies the instruction with another ModRM byte, perhaps a SIB byte, and another displacement. */
static void put_with_operand(uint8_t **at, const struct instruction *insn, unsigned mode,
			     uint32_t displacement)
{
	const struct x86_instruction *x86 = &insn->x86;
	uint8_t *copy = *at;

	put_part(at, insn, 0, x86->modrm_offset);
	clear_base_and_index(copy, x86);
	put_8(at, (x86->modrm & MODRM_REG) | mode);
	if (mode == MODRM_SIB)
		put_8(at, SIB_ABSOLUTE);
	put_32(at, displacement);
	put_part(at, insn, x86->displacement_offset + 4, x86->size);
}

/* No instruction with a memory operand uses one of these without naming it. */
static enum reg unused_register(const struct x86_instruction *x86)
{
	unsigned used = BIT(x86->modrm >> 3 & 7) | BIT(x86->vvvv & 7);

	return !(used & BIT(RSI)) ? RSI : !(used & BIT(RDI)) ? RDI : RBP;
}

void emit_relocated(struct code_cache *cache, const struct instruction *insn)
{
	const struct x86_instruction *x86 = &insn->x86;
	uint64_t operand = operand_address(insn);
	uint64_t distance = operand - (uint64_t)cache->at - x86->size;
	enum reg base;

	emit_mark(cache, MARK_AT, insn->address, 0);
	if (fits_32(distance)) {
		put_with_operand(&cache->at, insn, RBP, (uint32_t)distance);
	} else if (x86->encoding == X86_LEGACY && x86->map == X86_MAP_ONE_BYTE &&
		   x86->opcode == OPCODE_LEA && x86->rex & X86_REX_W && !x86->prefixes) {
		put_constant(&cache->at, (x86->modrm >> 3 & 7) | (x86->rex & X86_REX_R ? 8 : 0),
			     operand);
	} else if (fits_32(operand) && x86->size < X86_LONGEST) {
		put_with_operand(&cache->at, insn, MODRM_SIB, (uint32_t)operand);
	} else {
		base = unused_register(x86);
		emit_save(cache, BIT(base));
		put_constant(&cache->at, base, operand);
		emit_mark(cache, MARK_AT, insn->address, BIT(base));
		put_with_operand(&cache->at, insn, MODRM_DISPLACEMENT_32 | base, 0);
		emit_mark(cache, MARK_AT, insn->after, BIT(base));
		emit_restore(cache, BIT(base));
	}
}

void emit_load_target(struct code_cache *cache, const struct instruction *insn)
{
	const struct x86_instruction *x86 = &insn->x86;
	uint8_t **at = &cache->at;

	if (x86->rip_relative)
		put_constant(at, RAX, operand_address(insn));
	if (x86->prefixes & X86_HAS_FS)
		put_8(at, PREFIX_FS);
	if (x86->prefixes & X86_HAS_ADDRESS_SIZE)
		put_8(at, PREFIX_ADDRESS_SIZE);
	if (x86->rip_relative) {
		put_operand(at, OP_LOAD, RAX, RAX, 0);
		return;
	}
	if (x86->encoding == X86_REX2)
		put_8(at, insn->bytes[x86->prefix_offset]);
	put_8(at, (x86->encoding == X86_REX2 ? 0 : PREFIX_REX) | X86_REX_W |
			  (x86->rex & ~(X86_REX_R | X86_REX_R4)));
	put_8(at, OP_LOAD_32);
	put_8(at, x86->modrm & ~MODRM_REG);
	put_part(at, insn, x86->modrm_offset + 1, x86->size);
}
