#include "symbolize/x86/x86.h"

#include "support/map.h"
#include "symbolize/x86/capstone.h"

#include <stdlib.h>
#include <string.h>

#define TEXT(number) #number
#define SONAME(version) "libcapstone.so." TEXT(version)

struct lazy_library libcapstone = { SONAME(CS_API_MAJOR), "disassemble" };

struct x86_decoder {
	csh handles[X86_MODE_COUNT];
	/* Capstone takes some hundred nanoseconds, so it is asked once for each shape_key(). */
	struct map defined;
};

int x86_decoder_check(struct pttrace_error *error)
{
	return lazy_load(&libcapstone, error);
}

struct x86_decoder *x86_decoder_new(void)
{
	return x86_decoder_check(NULL) ? NULL : calloc(1, sizeof(struct x86_decoder));
}

void x86_decoder_free(struct x86_decoder *decoder)
{
	if (!decoder)
		return;
	for (int mode = 0; mode < X86_MODE_COUNT; mode++)
		if (decoder->handles[mode])
			CAPSTONE(cs_close)(&decoder->handles[mode]);
	map_free(&decoder->defined);
	free(decoder);
}

/* New instructions go into the vector encodings, the escape maps and a few old groups. */
static bool may_be_newer_than_capstone(const struct x86_instruction *insn)
{
	uint8_t opcode = insn->opcode;

	if (insn->encoding != X86_LEGACY || insn->map > X86_MAP_0F)
		return true;
	return insn->map == X86_MAP_0F && (opcode <= 0x01 || opcode == 0x0d || opcode == 0xae ||
					   opcode == 0xc7 || (opcode & 0xf8) == 0x18);
}

/* The prefixes that select among the instructions of an opcode. */
static unsigned selecting_prefixes(const struct x86_instruction *insn)
{
	if (insn->map == X86_MAP_ONE_BYTE)
		return 0;
	if (insn->prefixes & (X86_HAS_REP | X86_HAS_REPNE))
		return insn->prefixes & (X86_HAS_REP | X86_HAS_REPNE);
	return insn->prefixes & X86_HAS_OPERAND_SIZE;
}

/* All forms of memory operand are defined, or none. */
static uint8_t simplest_modrm(const struct x86_instruction *insn)
{
	return insn->modrm >= 0xc0 ? insn->modrm : insn->modrm & 0x38;
}

static uint64_t shape_key(enum x86_mode mode, const struct x86_instruction *insn)
{
	return 1U << 31 | mode << 28 | selecting_prefixes(insn) << 24 | insn->map << 16 |
	       insn->opcode << 8 | simplest_modrm(insn);
}

static bool capstone_knows(struct x86_decoder *decoder, enum x86_mode mode,
			   const struct x86_instruction *insn, uint8_t last_byte)
{
	static const cs_mode modes[X86_MODE_COUNT] = { CS_MODE_64, CS_MODE_32, CS_MODE_16 };
	unsigned prefixes = selecting_prefixes(insn);
	csh *handle = &decoder->handles[mode];
	uint8_t bytes[X86_LONGEST], *next = bytes;
	cs_insn *found;

	memset(bytes, last_byte, sizeof(bytes)); /* 3DNow has its opcode there */
	if (prefixes)
		*next++ = prefixes & X86_HAS_REP ? 0xf3 : prefixes & X86_HAS_REPNE ? 0xf2 : 0x66;
	if (mode == X86_64 && insn->map == X86_MAP_ONE_BYTE)
		*next++ = 0x48; /* capstone 5 knows movsxd only with REX.W */
	if (insn->map == X86_MAP_0F)
		*next++ = 0x0f;
	*next++ = insn->opcode;
	*next = simplest_modrm(insn);
	if (!*handle && CAPSTONE(cs_open)(CS_ARCH_X86, modes[mode], handle) != CS_ERR_OK)
		return false;
	if (!CAPSTONE(cs_disasm)(*handle, bytes, sizeof(bytes), 0, 1, &found))
		return false;
	CAPSTONE(cs_free)(found, 1);
	return true;
}

bool x86_decode(struct x86_decoder *decoder, enum x86_mode mode, const uint8_t *bytes, size_t size,
		struct x86_instruction *insn)
{
	uint64_t key;

	if (!x86_parse(mode, bytes, size, insn))
		return false;
	if (!insn->modrm_offset || may_be_newer_than_capstone(insn))
		return true;
	key = shape_key(mode, insn);
	if (map_get(&decoder->defined, key))
		return true;
	return capstone_knows(decoder, mode, insn, bytes[insn->size - 1]) &&
	       map_put(&decoder->defined, key, decoder);
}
