/* The choice of probes, against objdump and the processor. Needs no root. */
#include "src/record/engines/uprobe/plan.h"
#include "tests/uprobe/common.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static void conditions_agree_with_the_processor(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (int i = 0; i < 2000; i++) {
		uint8_t a = random_below(&seed, 256), b = i % 8 ? random_below(&seed, 256) : a;
		uint8_t held[16] = { 0 }, *at = held;
		uint64_t flags;

		__asm__ volatile(
			"cmp %[a], %[b]\n"
			".irp code, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g\n"
			"set\\code (%[at]); lea 1(%[at]), %[at]\n"
			".endr\n"
			"lea -128(%%rsp), %%rsp; pushf; pop %[flags]; lea 128(%%rsp), %%rsp"
			: [flags] "=r"(flags), [at] "+r"(at)
			: [a] "q"(a), [b] "q"(b)
			: "memory", "cc");
		for (int condition = 0; condition < 16; condition++)
			assert_int_equal(condition_holds(condition, flags), held[condition]);
	}
}

/* The text of each instruction, by its address. */
static struct map disassemble(const char *program)
{
	char *listing, *position;
	struct map texts = { 0 };

	run_ok("objdump -d --no-show-raw-insn %s > listing", program);
	listing = read_file("listing", NULL);
	for (char *line = strtok_r(listing, "\n", &position); line;
	     line = strtok_r(NULL, "\n", &position)) {
		char *rest;
		uint64_t address = strtoull(line, &rest, 16);

		if (!strncmp(rest, ":\t", 2))
			require(map_put(&texts, address, rest + 2));
	}
	return texts;
}

static bool starts(const char *instruction, const char *prefix)
{
	return !strncmp(instruction, prefix, strlen(prefix));
}

static const char *operand_text(const struct operand *operand)
{
	static const char *const names[] = {
		"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
		"r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"
	};
	long offset = operand->offset;

	if (operand->kind == OPERAND_ABSOLUTE)
		return text("%lx", offset);
	if (operand->kind == OPERAND_REGISTER)
		return text("*%%%s", names[operand->reg]);
	if (!offset)
		return text("(%%%s)", names[operand->reg]);
	return text("*%s%#lx(%%%s)", offset < 0 ? "-" : "", labs(offset), names[operand->reg]);
}

static void check_probe(const struct probe *probe, const char *instruction)
{
	static const char *const unsafe[] = { "v",   "lock", "rep ",    "notrack", "cs ",
					      "ud2", "hlt",  "syscall", "pushf",   "data16" };

	if (!instruction)
		give_up("no instruction begins at %#lx", probe->address);
	for (size_t i = 0; i < COUNT_OF(unsafe); i++)
		if (starts(instruction, unsafe[i]))
			give_up("a probe on %s", instruction);
	if (probe->operand.kind)
		assert_contains(instruction, operand_text(&probe->operand));
	if (starts(instruction, "ret"))
		assert_int_equal(probe->departure, DEPARTURE_RETURN);
}

static void check_program(const char *program, size_t probes_min)
{
	struct selection selection = { 0 };
	struct map texts = disassemble(program);
	struct probe_plan plan = { 0 };
	struct binary binary;
	struct flow *flow;
	size_t left_out = 0;

	require(binary_open(&binary, open(program, O_RDONLY), program));
	flow = flow_new(&binary);
	require(flow && survey_select(flow, NULL, &selection, true, &plan) > 0 &&
		flow_follow(flow));
	survey_settle(flow);
	require(plan_probes(&plan, flow,
			    &(struct plan_request){ &selection, .probes_max = SIZE_MAX }));
	assert_true(plan.probes.count >= probes_min);
	for (size_t i = 0; i < plan.probes.count; i++)
		check_probe(plan.probes.items[i], map_get(&texts, plan.probes.items[i]->address));
	for (size_t i = 0; i < flow->routines.count; i++)
		left_out += flow->routines.items[i]->problem != NULL;
	assert_true(left_out * 50 < flow->routines.count);
	flow_free(flow);
	plan_free(&plan);
	binary_close(&binary);
	map_free(&texts);
}

/* The C library has much assembly code. */
static void probes_lie_on_safe_instructions(void **state)
{
	(void)state;
	run_ok("gcc -O2 -static " OWN "/server.c -o static && strip static -o stripped");
	check_program("static", 2000);
	check_program("stripped", 2000);
	check_program("/bin/sh", 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(conditions_agree_with_the_processor),
		cmocka_unit_test(probes_lie_on_safe_instructions),
	};

	return run_in_scratch(tests);
}
