/* What is recorded, with each option. */
#include "tests/translate/common.h"

#include <stdlib.h>

static int build(void **state)
{
	if (enter_scratch(state))
		return -1;
	run_ok("gcc -O2 " OWN "/work.c -o work && gcc -O2 -static " OWN "/work.c -o static-work");
	return 0;
}

static const char *tree_with(const char *engine, const char *options)
{
	/* The C library chooses its string functions by the processor, which QEMU makes up. */
	run_ok("GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2,-AVX,-AVX512F,-AVX512VL,-SSE4_2,-SSSE3,-ERMS,"
	       "-AVX_Fast_Unaligned_Load " PTTRACE " record --engine %s %s -- ./static-work",
	       engine, options);
	return run_ok(PTTRACE " tree --all -F main -f none | sed '/^#/d; s/^ *//' | cksum");
}

static void records_the_calls_that_the_emulator_does(void **state)
{
	const char *emulated = tree_with("emulate", "");

	(void)state;
	assert_true(calls_of("re_search_internal") >= 2000);
	assert_string_equal(tree_with("translate", ""), emulated);
	assert_string_equal(tree_with("translate", "--timing coarse"), emulated);
	assert_string_equal(tree_with("translate", "--timing fine -m 128K"), emulated);
}

static uint64_t column_of(const char *function, const char *column)
{
	return strtoull(run_ok(PTTRACE
			       " report --format tsv | awk -F'\\t' 'NR == 1 { for (i = 1; "
			       "i <= NF; i++) at[$i] = i } $1 == \"%s\" { print $at[\"%s\"] }'",
			       function, column),
			NULL, 10);
}

static void times_a_sleep_as_time_off_the_cpu(void **state)
{
	expect_same(*state, "./work");
	assert_true(column_of("nap", "total_ns") >= 50000000);
	assert_true(column_of("nap", "off_cpu_ns") >= 45000000);
	assert_true(column_of("nap", "off_cpu_ns") <= column_of("nap", "total_ns"));
}

static void records_only_what_is_chosen(void **state)
{
	(void)state;
	expect_same("--only nap --only compare --only tiny", "./work");
	assert_int_equal(calls_of("tiny"), 300001);
	assert_int_equal(calls_of("through"), 0);
	assert_int_equal(calls_of("strcmp"), calls_of("compare"));
	assert_true(calls_of("compare") > 2000);
	assert_contains(run_ok(PTTRACE " tree -f none -F nap"),
			"nap() {\n  usleep(); /* tail call */\n} /* nap */\n");
	assert_string_equal(run_ok(PTTRACE " tree -f none | grep -c '^tiny();$'"), "300001\n");
	assert_contains(run(RECORD "--only absent -- ./work").err, "absent");
}

static void moves_up_the_callees_of_what_is_skipped(void **state)
{
	(void)state;
	expect_same("--skip through --skip deep --skip regexec", "./work");
	assert_int_equal(calls_of("through") + calls_of("deep") + calls_of("regexec"), 0);
	assert_string_equal(run_ok(PTTRACE " tree -f none | grep -c '^  tiny();$'"), "300001\n");
}

static void keeps_the_history_before_a_trigger(void **state)
{
	(void)state;
	expect_same("--trigger rare -S64K", "./work");
	assert_int_equal(calls_of("rare"), 1);
	assert_int_equal(calls_of("through"), 1);
	assert_int_equal(calls_of("regcomp"), 0);
	expect_same("-S64K", "./work");
	assert_in_range(calls_of("through"), 1000, 100000);
	assert_int_equal(calls_of("printf"), 1);
}

static void keeps_the_whole_of_a_call_that_is_too_slow(void **state)
{
	(void)state;
	assert_contains(expect_same("--trigger 'serve>250ms' -S16K", "./work serve").err,
			"took longer");
	assert_int_equal(calls_of("serve"), 10);
	assert_int_equal(calls_of("tiny"), 100090);
	assert_int_equal(calls_of("regcomp") + calls_of("nap"), 0);
	assert_contains(expect_same("--trigger 'serve>100s'", "./work serve").err,
			"the recording's end");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_the_calls_that_the_emulator_does),
		{ "times a sleep", times_a_sleep_as_time_off_the_cpu, .initial_state = "" },
		{ "times it coarsely", times_a_sleep_as_time_off_the_cpu,
		  .initial_state = "--timing coarse" },
		cmocka_unit_test(records_only_what_is_chosen),
		cmocka_unit_test(moves_up_the_callees_of_what_is_skipped),
		cmocka_unit_test(keeps_the_history_before_a_trigger),
		cmocka_unit_test(keeps_the_whole_of_a_call_that_is_too_slow),
	};

	return cmocka_run_group_tests(tests, build, leave_scratch);
}
