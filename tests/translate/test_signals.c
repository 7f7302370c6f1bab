/* A signal at every instruction of every code sequence. `translate_signals SEED` tries another. */
#include "tests/translate/common.h"

static const char *seed = "1";

/* How often branches() calls each in 12 rounds, worked out from its source. */
static const struct {
	const char *name;
	uint64_t calls;
} expected[] = {
	{ "branches", 12 },     { "leaf", 84 },          { "long_leaf", 24 },
	{ "tail_caller", 24 },  { "tail_callee", 24 },   { "pops_argument", 12 },
	{ "skips_caller", 12 }, { "falls_through", 24 }, { "fallen_into", 36 },
};

static int build(void **state)
{
	if (enter_scratch(state))
		return -1;
	/* The cache lies near the program, so a library's operands are out of its reach. */
	run_ok("gcc -shared " OWN "/branches.s -o libbranches.so && "
	       "gcc -O2 -D_GNU_SOURCE " OWN "/stepper.c -L. -lbranches -Wl,-rpath,$PWD -o stepper");
	return 0;
}

static struct outcome step_through(const char *options)
{
	struct outcome traced = expect_same(options, text("./stepper %s", seed));

	assert_int_equal(value_of(traced.out, "foreign addresses"), 0);
	assert_true(value_of(traced.err, "instructions") > 1000);
	assert_int_equal(gap_count(), 0);
	return traced;
}

static void loses_no_register_and_no_call(void **state)
{
	struct outcome traced = step_through(*state);

	for (size_t i = 0; i < sizeof(expected) / sizeof(*expected); i++)
		assert_int_equal(calls_of(expected[i].name), expected[i].calls);
	assert_true(calls_of("on_signal") >= value_of(traced.err, "instructions"));
}

static void loses_none_with_a_filter(void **state)
{
	(void)state;
	step_through("--only leaf --only tail_callee --only main");
	assert_int_equal(calls_of("leaf"), 84);
	assert_int_equal(calls_of("tail_callee"), 24);
	assert_int_equal(calls_of("long_leaf"), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		{ "normal timing", loses_no_register_and_no_call, .initial_state = "" },
		{ "coarse timing", loses_no_register_and_no_call,
		  .initial_state = "--timing coarse" },
		{ "fine timing", loses_no_register_and_no_call, .initial_state = "--timing fine" },
		cmocka_unit_test(loses_none_with_a_filter),
	};

	seed = argc > 1 ? argv[1] : seed;
	return cmocka_run_group_tests(tests, build, leave_scratch);
}
