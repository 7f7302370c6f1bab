/* Instruction lengths and kinds against objdump, on libraries with hand-written vector code. */
#include "symbolize/x86/x86.h"
#include "tests/symbolize/common.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *skip_prefixes(const char *assembly)
{
	static const char *const prefixes[] = { "bnd ",    "notrack ", "repz ",   "repnz ",
						"data16 ", "addr32 ",  "addr16 ", "rex.W ",
						"cs ",     "ds " };

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (strncmp(assembly, prefixes[i], strlen(prefixes[i])) == 0)
			return skip_prefixes(assembly + strlen(prefixes[i]));
	return assembly;
}

static enum x86_flow flow_of(const char *assembly)
{
	static const struct {
		const char *glob;
		enum x86_flow flow;
	} kinds[] = {
		{ "call*\\**", X86_CALL_INDIRECT },
		{ "call*", X86_CALL },
		{ "jmp*\\**", X86_JUMP_INDIRECT },
		{ "jmp*", X86_JUMP },
		{ "j*", X86_BRANCH },
		{ "loop*", X86_BRANCH },
		{ "ret*", X86_RETURN },
		{ "syscall*", X86_SYSCALL },
		{ "sysenter*", X86_SYSCALL },
		{ "int*", X86_INTERRUPT },
	};

	assembly = skip_prefixes(assembly);
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (*assembly == *kinds[i].glob && fnmatch(kinds[i].glob, assembly, 0) == 0)
			return kinds[i].flow;
	return X86_NO_BRANCH;
}

static bool is_data(const char *assembly)
{
	return strstr(assembly, "(bad)") || *assembly == '.' ||
	       (strncmp(assembly, "rex", 3) == 0 && !strchr(assembly, ' '));
}

struct comparison {
	struct x86_decoder *decoder;
	struct module *module;
	uint64_t next; /* where the instructions of a function go on; 0 once that is not known */
	size_t count, differing;
};

/* @line is "ADDRESS:\tBYTES\tASSEMBLY". */
static void compare_line(struct comparison *comparison, char *line)
{
	uint64_t address = strtoull(line, &line, 16);
	char *assembly = *line == ':' ? strchr(line + 2, '\t') : NULL;
	struct x86_instruction insn = { 0 };
	struct extent extent;
	struct code code;
	size_t size = 0;

	if (!assembly || !module_code(comparison->module, address, &code))
		return;
	assembly++;
	for (const char *byte = line + 2; *byte != ' ' && *byte != '\t'; byte += 3)
		size++;
	/* Tables lie between functions. objdump shows fwait as part of the next instruction. */
	extent = module_function_at(comparison->module, address);
	if (extent.function->flags & FUNCTION_UNBOUNDED ||
	    (address != extent.start && address != comparison->next))
		return;
	comparison->next = is_data(assembly) ? 0 : address + size;
	if (!comparison->next || code.bytes[address - code.start] == 0x9b)
		return;
	assembly[strcspn(assembly, "<#\n")] = '\0';
	comparison->count++;
	if (x86_decode(comparison->decoder,
		       module_file(comparison->module)->is_32_bit ? X86_32 : X86_64,
		       code.bytes + (address - code.start), code.end - address, &insn) &&
	    insn.size == size && insn.flow == flow_of(assembly))
		return;
	if (comparison->differing++ < 20)
		print_message("%" PRIx64 ": size %u, flow %u for %s\n", address, insn.size,
			      insn.flow, line + 2);
}

static void compare(const char *path)
{
	struct comparison comparison = { 0 };
	char line[4096];
	FILE *listing;

	if (access(path, R_OK) != 0)
		skip_because(text("%s is not installed", path));
	comparison.module = load(path);
	comparison.decoder = x86_decoder_new();
	run_ok("objdump -d -j .text --insn-width=15 %s >listing", path);
	listing = fopen("listing", "r");
	require(listing && comparison.decoder);
	while (fgets(line, sizeof(line), listing))
		compare_line(&comparison, line);
	fclose(listing);
	x86_decoder_free(comparison.decoder);
	assert_int_equal(comparison.differing, 0);
	assert_true(comparison.count > 10000);
}

static void glibc(void **state)
{
	(void)state;
	compare(LIBC);
}

static void glibc_vector_math(void **state)
{
	(void)state;
	compare("/lib/x86_64-linux-gnu/libmvec.so.1");
}

static void glibc_32_bit(void **state)
{
	(void)state;
	compare("/usr/lib32/libc.so.6");
}

static void libcrypto(void **state)
{
	(void)state;
	compare("/usr/lib/x86_64-linux-gnu/libcrypto.so.3");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbolizer_test(glibc),
		symbolizer_test(glibc_vector_math),
		symbolizer_test(glibc_32_bit),
		symbolizer_test(libcrypto),
	};

	return run_in_scratch(tests);
}
