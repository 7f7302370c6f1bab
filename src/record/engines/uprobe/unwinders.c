#include "src/record/engines/uprobe/unwinders.h"

#include "support/glob.h"

#include <string.h>

enum {
	RDX = 2,
	RSP = 4,
	RDI = 7
};

/* A jmp_buf's contents are scrambled, and the code that reads one has no symbol. So the probe goes
 * on its last jump, which comes after it has loaded the stack pointer. */
static const struct {
	const char *code;
	unsigned jump; /* its offset there */
	struct operand target;
} longjmp_endings[] = {
	/* glibc: mov %r8,%rsp; mov %r9,%rbp; with or without a nop; jmp *%rdx */
	{ "\x4c\x89\xc4\x4c\x89\xcd\xff\xe2", 6, { OPERAND_REGISTER, RDX } },
	{ "\x4c\x89\xc4\x4c\x89\xcd\x90\xff\xe2", 7, { OPERAND_REGISTER, RDX } },
	/* musl: mov 0x30(%rdi),%rsp; jmp *0x38(%rdi) */
	{ "\x48\x8b\x67\x30\xff\x67\x38", 4, { OPERAND_MEMORY, RDI, 0x38 } },
};

bool is_language_runtime(const struct binary *binary)
{
	static const char *const names[] = { "libc.so*",    "libm.so*",     "libstdc++.so*",
					     "libc++*.so*", "libgcc_s.so*", NULL };

	return binary->module->flags & MODULE_LOADER ||
	       glob_matches_any(names, binary->module->name);
}

static struct probe unwind_probe(uint64_t address, struct operand target, int32_t shift)
{
	return (struct probe){ .address = address,
			       .stepped = true,
			       .arrival = ARRIVAL_UNWIND,
			       .arrival_shift = shift,
			       .condition = CONDITION_ALWAYS,
			       .operand = target };
}

size_t unwinders_find(const struct binary *binary, struct probe probes[UNWINDERS_MAX])
{
	uint64_t longjmp = module_definition(binary->module, "longjmp").address;
	uint64_t catch = module_definition(binary->module, "__cxa_begin_catch").address;
	size_t count = 0;
	struct code code;

	if (catch)
		probes[count++] = unwind_probe(catch, (struct operand){ OPERAND_MEMORY, RSP }, 8);
	if (!longjmp || !module_code(binary->module, longjmp, &code))
		return count;
	for (size_t i = 0; i < COUNT_OF(longjmp_endings); i++) {
		const uint8_t *at = code.bytes, *end = code.bytes + (code.end - code.start);
		const char *wanted = longjmp_endings[i].code;

		for (; count < UNWINDERS_MAX && (at = memmem(at, end - at, wanted, strlen(wanted)));
		     at++)
			probes[count++] = unwind_probe(code.start + (at - code.bytes) +
							       longjmp_endings[i].jump,
						       longjmp_endings[i].target, 0);
	}
	return count;
}
