/* Traces and code that no decoder can follow all the way. */
#include "decoder/pt/clock.h"
#include "tests/lib/harness.h"
#include "tests/pt/steps.h"

#include <string.h>

/* Each function starts at a multiple of 0x100, so that addresses can be read off. */
enum {
	MAIN = 0x1000,
	WORK = 0x1100,
	LEAF = 0x1200,
	WIDE = 0x1300,
	SPIN = 0x1400,
	PING = 0x1500,
	RECURSE = 0x1700,
	INVALID = 0x1800,
	NO_CODE = 0x9000,
};

static const char source[] = ".macro function name\n"
			     ".balign 0x100; .type \\name, @function; \\name:\n"
			     ".endm\n"
			     ".macro end name\n"
			     ".size \\name, . - \\name\n"
			     ".endm\n"
			     "function main; call *%rax; call *%rax; syscall; end main\n"
			     "function work; call leaf; jz work; ret; end work\n"
			     "function leaf; ret; end leaf\n"
			     "function wide\n"
			     "  vpcmpeqb (%rdi), %ymm16, %k0; kmovd %k0, %eax; kortestq %k1, %k2\n"
			     "  vpternlogd $0xc3, 0xe8(%rip), %zmm17, %zmm18\n"
			     "  vptestnmb 0x3c3(%rdi,%rdx), %zmm16, %k1{%k2}\n"
			     "  vaddph %zmm1, %zmm2, %zmm3; tileloadd (%rax,%rbx), %tmm1\n"
			     "  ret; end wide\n"
			     "function spin; jmp spin; end spin\n"
			     "function ping; jmp pong; end ping\n"
			     "function pong; jmp ping; end pong\n"
			     "function recurse; call recurse; end recurse\n"
			     "function invalid; .byte 0x06; ret; end invalid\n";

static int build_program(void **state)
{
	enter_scratch(state);
	write_file("code.s", source, strlen(source));
	run_ok("as -o code.o code.s && ld -e 0 -Ttext=%#x -o code code.o", MAIN);
	return 0;
}

static step_list decode_on(const char *cpu, struct trace *trace)
{
	step_list steps = decode(trace, &(struct pttrace_options){
						.elf = (const char *const[]){ "code", NULL },
						.cpu = cpu,
					});

	vec_free(&trace->bytes);
	return steps;
}

static const char *lines_on(const char *cpu, struct trace *trace)
{
	step_list steps = decode_on(cpu, trace);
	const char *lines = "";

	for (size_t i = 0; i < steps.count && i < 100; i++)
		lines = text("%s%s\n", lines, step_text(&steps.items[i]));
	vec_free(&steps);
	return lines;
}

#define assert_steps(trace, expected) assert_string_equal(lines_on(NULL, trace), expected)

static struct trace calling(uint64_t callee)
{
	struct trace trace = { 0 };

	put_sync(&trace, MAIN);
	put_ip(&trace, ppt_tip, callee);
	return trace;
}

static void missing_code_is_a_gap_until_the_next_address(void **state)
{
	struct trace trace = calling(NO_CODE);

	(void)state;
	put_tnt(&trace, "TNT");
	put_ip(&trace, ppt_tip, NO_CODE + 8);
	put_ip(&trace, ppt_tip, MAIN + 2);
	put_ip(&trace, ppt_tip, LEAF);
	put_tnt(&trace, "T");
	assert_steps(&trace, "resume > 1000\n"
			     "call 1002\n"
			     "gap: no code is known at this address\n"
			     "resume > 1002\n"
			     "call 1004 > 1200\n"
			     "return > 1004\n");
}

static void decoding_resumes_after_a_bad_packet_before_the_next_psb(void **state)
{
	struct trace trace = calling(WORK);

	(void)state;
	put_tnt(&trace, "T");
	put_bytes(&trace, "\x02\xff\x05", 3);
	put_ip(&trace, ppt_tip, WIDE); /* compressed against an address that may have been lost */
	trace.has_last_ip = false;
	put_ip(&trace, ppt_tip, MAIN + 2);
	put_ip(&trace, ppt_tip, LEAF);
	assert_steps(&trace, "resume > 1000\n"
			     "call 1002 > 1100\n"
			     "call 1105 > 1200\n"
			     "return > 1105\n"
			     "gap: bad packet\n"
			     "resume > 1002\n"
			     "call 1004 > 1200\n");
}

static void a_packet_that_does_not_fit_the_code_is_a_gap(void **state)
{
	struct trace trace = calling(WORK);

	(void)state;
	put_tnt(&trace, "T");
	put_ip(&trace, ppt_tip, MAIN + 2); /* the code has a conditional branch here */
	put_ip(&trace, ppt_tip, LEAF);
	assert_steps(&trace, "resume > 1000\n"
			     "call 1002 > 1100\n"
			     "call 1105 > 1200\n"
			     "return > 1105\n"
			     "gap: the trace does not fit the code\n"
			     "resume > 1002\n"
			     "call 1004 > 1200\n");
}

static void bytes_that_are_no_instruction_are_a_gap(void **state)
{
	struct trace trace = calling(INVALID);

	(void)state;
	put_ip(&trace, ppt_tip, MAIN + 2);
	assert_contains(lines_on(NULL, &trace), " at code+0x1800\nresume > 1002\n");
}

static void avx_512_and_newer_instructions_decode(void **state)
{
	struct trace trace = calling(WIDE);

	(void)state;
	put_tnt(&trace, "T");
	assert_steps(&trace, "resume > 1000\ncall 1002 > 1300\nreturn > 1002\n");
}

static void any_cpu_model_decodes(void **state)
{
	static const char *const cpus[] = { "none", "6/61", "6/183/1", "6/255/15", "19/1", "0/0" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cpus); i++) {
		struct trace trace = calling(LEAF);

		put_tnt(&trace, "T");
		assert_string_equal(lines_on(cpus[i], &trace),
				    "resume > 1000\ncall 1002 > 1200\nreturn > 1002\n");
	}
}

static void a_payload_that_looks_like_the_start_of_a_psb_is_not_one(void **state)
{
	struct trace trace = calling(LEAF);

	(void)state;
	put(&trace, ppt_mnt, .payload.mnt = { 0x8202820282028202 });
	put_sync(&trace, LEAF);
	put_ip(&trace, ppt_tip, MAIN + 2);
	assert_steps(&trace, "resume > 1000\ncall 1002 > 1200\nreturn > 1002\n");
}

static void an_interrupt_ends_a_loop_that_needs_no_trace(void **state)
{
	struct trace trace = calling(SPIN);

	(void)state;
	put_ip(&trace, ppt_fup, SPIN);
	put_ip(&trace, ppt_tip_pgd, 0);
	assert_steps(&trace, "resume > 1000\ncall 1002 > 1400\nstop 1400\n");
}

static void trace_after_a_loop_that_needs_none_is_a_gap(void **state)
{
	static const uint64_t loops[] = { SPIN, PING, RECURSE };
	static const enum pt_packet_type types[] = { ppt_tnt_8, ppt_tip, ppt_fup, ppt_tip_pgd };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(loops) * COUNT_OF(types); i++) {
		struct trace trace = calling(loops[i / COUNT_OF(types)]);
		enum pt_packet_type type = types[i % COUNT_OF(types)];
		size_t gaps = 0;
		step_list steps;

		if (type == ppt_tnt_8)
			put_tnt(&trace, "T");
		else
			put_ip(&trace, type, WORK + 5);
		put_sync(&trace, LEAF);
		put_ip(&trace, ppt_tip, MAIN + 2);
		steps = decode_on(NULL, &trace);
		for (size_t k = 0; k < steps.count; k++)
			gaps += steps.items[k].kind == BRANCH_GAP;
		/* A TIP.PGD may mean that the loop itself left the traced range. */
		assert_true(gaps > 0 || type == ppt_tip_pgd);
		assert_true(steps.count < 10000);
		assert_string_equal(step_text(&steps.items[steps.count - 1]), "return > 1002");
		vec_free(&steps);
	}
}

static void time_does_not_step_back_where_it_overflows(void **state)
{
	const struct pt_setup setup = { .nominal_ratio = 20,
					.time_zero = UINT64_MAX - 5000,
					.time_mult = 1 };
	struct clock clock = { 0 };

	(void)state;
	clock_restart(&clock, &setup);
	clock_tsc(&clock, 1, 0);
	clock_cbr(&clock, 20, true);
	for (int i = 0; i < 10; i++) {
		uint64_t before = clock.ns;

		if (clock.is_running)
			clock.ns = clock_short_cyc(&clock, clock.ns, 1000);
		else
			clock_cyc(&clock, 1000);
		assert_true(clock.ns >= before);
	}
	assert_true(clock.ns > UINT64_MAX - 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(missing_code_is_a_gap_until_the_next_address),
		cmocka_unit_test(decoding_resumes_after_a_bad_packet_before_the_next_psb),
		cmocka_unit_test(a_packet_that_does_not_fit_the_code_is_a_gap),
		cmocka_unit_test(bytes_that_are_no_instruction_are_a_gap),
		cmocka_unit_test(avx_512_and_newer_instructions_decode),
		cmocka_unit_test(any_cpu_model_decodes),
		cmocka_unit_test(time_does_not_step_back_where_it_overflows),
		cmocka_unit_test(a_payload_that_looks_like_the_start_of_a_psb_is_not_one),
		cmocka_unit_test(an_interrupt_ends_a_loop_that_needs_no_trace),
		cmocka_unit_test(trace_after_a_loop_that_needs_none_is_a_gap),
	};

	return cmocka_run_group_tests(tests, build_program, leave_scratch);
}
