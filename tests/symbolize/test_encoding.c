/* The parser on every opcode against objdump, and its fields on instructions from the manuals. */
#include "support/vec.h"
#include "symbolize/x86/x86.h"
#include "tests/lib/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
	SLOT = 32, /* an instruction, and enough nops for objdump to find its feet again */
	SLOTS = 40000
};

static uint8_t slots[SLOTS][SLOT];

static void generate(uint8_t *slot, unsigned number, enum x86_mode mode, uint64_t *seed)
{
	static const uint8_t prefixes[] = { 0x66, 0x67, 0xf2, 0xf3, 0x64 };
	static const uint8_t evex_maps[] = { 1, 2, 3, 5, 6 };
	unsigned kind = number / 256 % 13;
	uint8_t *next = slot;

	memset(slot, 0x90, SLOT);
	for (int i = 0; i < X86_LONGEST; i++)
		slot[i] = random_below(seed, 256);
	if (kind < 9 && random_below(seed, 3))
		*next++ = prefixes[random_below(seed, COUNT_OF(prefixes))];
	if (kind < 9 && mode == X86_64 && random_below(seed, 2))
		*next++ = 0x40 | random_below(seed, 16);
	if (kind >= 4 && kind < 9)
		*next++ = 0x0f;
	if (kind == 7 || kind == 8) {
		*next++ = kind == 7 ? 0x38 : 0x3a;
	} else if (kind == 9) {
		*next++ = 0xc5;
		*next++ |= 0xf8;
	} else if (kind == 10 || kind == 11) {
		*next++ = kind == 10 ? 0xc4 : 0x8f;
		*next++ = 0xe0 | ((kind == 10 ? 1 : 8) + random_below(seed, 3));
		*next++ |= 0x78;
	} else if (kind == 12) {
		*next++ = 0x62;
		*next++ = 0xf0 | evex_maps[random_below(seed, COUNT_OF(evex_maps))];
		*next++ |= 0x7c;
		*next++ = 0x48;
	}
	*next = number;
}

/* objdump prints fwait with what follows, and a REX that another prefix cancels on its own. */
static bool is_comparable(const uint8_t *slot, size_t size, const char *assembly)
{
	const char *last = strrchr(assembly, ' ');

	return !strstr(assembly, "bad") && *assembly != '.' && !memchr(slot, 0x9b, size) &&
	       strncmp(last ? last + 1 : assembly, "rex", 3) != 0 && !strstr(assembly, "%tr") &&
	       (size > 1 || strncmp(assembly, "rep", 3) != 0); /* a prefix that it could not join */
}

static void compare_opcodes(enum x86_mode mode, const char *machine)
{
	uint64_t seed = 1;
	unsigned compared = 0, differing = 0;
	FILE *file = fopen("code", "w");
	char line[512];

	require(file);
	for (unsigned i = 0; i < SLOTS; i++)
		generate(slots[i], i, mode, &seed);
	fwrite(slots, sizeof(slots), 1, file);
	fclose(file);
	run_ok("objdump -D -b binary -m %s --insn-width=15 code >listing", machine);
	require(file = fopen("listing", "r"));
	while (fgets(line, sizeof(line), file)) {
		char *bytes, *assembly;
		size_t offset = strtoul(line, &bytes, 16), size = 0;
		struct x86_instruction insn;

		if (offset % SLOT || *bytes != ':' || !(assembly = strchr(bytes + 2, '\t')))
			continue;
		for (const char *byte = bytes + 2; *byte != ' ' && *byte != '\t'; byte += 3)
			size++;
		if (!is_comparable(slots[offset / SLOT], size, assembly + 1))
			continue;
		if (!x86_parse(mode, slots[offset / SLOT], SLOT, &insn)) {
			/* objdump lets prefixes pass before VEX, where the CPU faults. */
			uint8_t next = slots[offset / SLOT][insn.prefix_offset + insn.has_rex];

			if ((insn.prefix_offset || insn.has_rex) &&
			    (next == 0xc4 || next == 0xc5 || next == 0x62 || next == 0x8f))
				continue;
			insn.size = 0;
		}
		compared++;
		if ((insn.size != size || insn.rip_relative != (strstr(assembly, "ip)") != NULL)) &&
		    differing++ < 20)
			print_message("size %u for %s", insn.size, line);
	}
	fclose(file);
	assert_int_equal(differing, 0);
	assert_true(compared > SLOTS / 3);
}

static void opcodes_64_bit(void **state)
{
	(void)state;
	compare_opcodes(X86_64, "i386:x86-64 -M intel64");
}

static void opcodes_32_bit(void **state)
{
	(void)state;
	compare_opcodes(X86_32, "i386");
}

static void opcodes_16_bit(void **state)
{
	(void)state;
	compare_opcodes(X86_16, "i8086");
}

static struct x86_instruction parse_whole(const char *bytes, size_t size)
{
	struct x86_instruction insn;

	assert_true(x86_parse(X86_64, (const uint8_t *)bytes, size, &insn));
	assert_int_equal(insn.size, size);
	return insn;
}

#define PARSE(bytes) parse_whole(bytes, sizeof(bytes) - 1)

static void fields(void **state)
{
	/* lock addq $0x7,%gs:-0x10(%rip) */
	struct x86_instruction insn = PARSE("\x65\xf0\x48\x83\x05\xf0\xff\xff\xff\x07");

	(void)state;
	assert_int_equal(insn.prefixes, X86_HAS_GS | X86_HAS_LOCK);
	assert_int_equal(insn.prefix_offset, 2);
	assert_int_equal(insn.rex, X86_REX_W);
	assert_int_equal(insn.opcode, 0x83);
	assert_int_equal(insn.modrm_offset, 4);
	assert_int_equal(insn.displacement_offset, 5);
	assert_int_equal(insn.displacement, -16);
	assert_int_equal(insn.immediate_offset, 9);

	insn = PARSE("\xc4\x43\x15\x0f\x48\x10\x03"); /* vpalignr $3,0x10(%r8),%ymm13,%ymm9 */
	assert_int_equal(insn.encoding, X86_VEX3);
	assert_int_equal(insn.rex, X86_REX_R | X86_REX_B);
	assert_int_equal(insn.vvvv, 13);
	assert_int_equal(insn.map, X86_MAP_0F3A);
	assert_int_equal(insn.displacement_size, 1);

	insn = PARSE("\x62\xe1\xf5\x40\xd4\xc2"); /* vpaddq %zmm2,%zmm17,%zmm16 */
	assert_int_equal(insn.rex, X86_REX_W | X86_REX_R4);
	assert_int_equal(insn.vvvv, 17);

	assert_true(PARSE("\xff\x25\x00\x01\x00\x00").through_slot);
	assert_false(PARSE("\x64\xff\x25\x00\x01\x00\x00").through_slot);
	assert_int_equal(PARSE("\xc7\xf8\x20\x00\x00\x00").displacement, 0x20); /* xbegin */
	assert_int_equal(PARSE("\x66\x66\x48\xe8\xfb\xff\xff\xff").displacement, -5);
}

/* These are newer than the objdump of some distributions. */
static void apx_and_amx(void **state)
{
	(void)state;
	assert_int_equal(PARSE("\xd5\x18\xb8\x01\x02\x03\x04\x05\x06\x07\x08").rex,
			 X86_REX_W | X86_REX_B4); /* movabs to r16 */
	assert_int_equal(PARSE("\xd5\x10\xff\xd0").flow, X86_CALL_INDIRECT);
	assert_int_equal(PARSE("\xd5\xc8\xaf\xc0").map, X86_MAP_0F); /* imul %rax,%r16 */
	assert_int_equal(PARSE("\xd5\x00\xa1\x01\x02\x03\x04\x05\x06\x07\x08").flow,
			 X86_JUMP_INDIRECT);
	assert_int_equal(PARSE("\x62\xf4\x7d\x18\x81\xc0\x34\x12").immediate_size, 2);
	assert_int_equal(PARSE("\x62\xf4\xfc\x18\x81\xc0\x01\x02\x03\x04").immediate_size, 4);
	assert_int_equal(PARSE("\x62\xf4\x64\x18\xff\xf0").flow, X86_NO_BRANCH); /* push2 */
	assert_int_equal(PARSE("\xc4\xe2\x7b\x4b\x04\x18").opcode, 0x4b);        /* tileloadd */
}

static void nothing_is_read_past_the_end(void **state)
{
	uint8_t *pages =
		mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t seed = 2;

	(void)state;
	require(pages != MAP_FAILED && mprotect(pages + 4096, 4096, PROT_NONE) == 0);
	for (unsigned i = 0; i < SLOTS; i++) {
		struct x86_instruction whole, cut;
		uint8_t slot[SLOT], *end = pages + 4096;

		generate(slot, i, X86_64, &seed);
		if (!x86_parse(X86_64, slot, SLOT, &whole))
			continue;
		for (size_t size = 0; size < whole.size; size++)
			assert_false(x86_parse(X86_64, memcpy(end - size, slot, size), size, &cut));
		assert_true(
			x86_parse(X86_64, memcpy(end - whole.size, slot, whole.size), SLOT, &cut));
	}
	munmap(pages, 8192);
}

static void undefined_instructions(void **state)
{
	static const uint8_t lea_of_register[] = { 0x8d, 0xc0 }, lea[] = { 0x8d, 0x00 };
	struct x86_decoder *decoder = x86_decoder_new();
	struct x86_instruction insn;

	(void)state;
	assert_true(x86_parse(X86_64, lea_of_register, 2, &insn));
	assert_false(x86_decode(decoder, X86_64, lea_of_register, 2, &insn));
	assert_true(x86_decode(decoder, X86_64, lea, 2, &insn));
	x86_decoder_free(decoder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(opcodes_64_bit),
		cmocka_unit_test(opcodes_32_bit),
		cmocka_unit_test(opcodes_16_bit),
		cmocka_unit_test(fields),
		cmocka_unit_test(apx_and_amx),
		cmocka_unit_test(nothing_is_read_past_the_end),
		cmocka_unit_test(undefined_instructions),
	};

	return run_in_scratch(tests);
}
