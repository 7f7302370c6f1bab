/* Programs that need a build or a check of their own, with each engine that can see it. */
#include "support/vec.h"
#include "tests/trees/trial.h"

#include <stdlib.h>
#include <string.h>

/* The names come back from the symbols that were stripped, by their offsets. */
static void stripped_functions_keep_their_bounds(void **state)
{
	static const char *const sources[] = { "calls.c", "tail_calls.c", "signals.c" };
	const char *engine = engine_of(state);

	for (size_t i = 0; i < COUNT_OF(sources); i++) {
		compile("gcc -O2 -pie -fPIE", text(CASES "/%s", sources[i]), text("whole%zu", i));
		run_ok("strip whole%zu -o bare && nm whole%zu | sed -n "
		       "'s|^0*\\(.*\\) [Tt] \\([a-z_]*\\)$|s/bare+0x\\1\\\\b/\\2/|p' >names.sed",
		       i, i);
		trial_check(&(struct trial){ engine, "./bare", .filter = "sed -f names.sed" });
		assert_lacks(read_file("tree.txt", NULL), "t_leaf");
	}
}

static void a_million_tail_calls_stay_shallow(void **state)
{
	compile("gcc -O2", CASES "/mutual_tail_calls.c", "mutual");
	trial_check(&(struct trial){ engine_of(state), "./mutual" });
}

/* The two stacks never run at once, so their times add up to no more than the whole. */
static void suspended_time_is_not_charged(void **state)
{
	compile("gcc -O2", CASES "/own_stacks.c", "own_stacks");
	trial_check(&(struct trial){ engine_of(state), "./own_stacks" });
	assert_true(report_cell("t_sleep", "total_ns") >= 30000000 &&
		    report_cell("t_generator", "total_ns") > 0);
	assert_true(report_cell("t_generator", "total_ns") + report_cell("t_drive", "total_ns") <=
		    strtoull(run_ok(PTTRACE " events | awk '$1 ~ /^[0-9]/ { sub(/[.]/, \"\", $1); "
					    "if (!first) first = $1 } /\tt_drive\t/ { last = $1 } "
					    "END { printf \"%%.0f\", last - first }'"),
			     NULL, 10));
}

static void rust_panics_unwind(void **state)
{
	const char *engine = engine_of(state);

	need_program("rustc");
	for (int level = 0; level <= 2; level += 2) {
		run_ok("test -e panic%d || rustc -C opt-level=%d " CASES "/panic.rs -o panic%d",
		       level, level, level);
		trial_check(&(struct trial){ engine, text("./panic%d", level) });
	}
}

/* The main thread waits in a call that -t and -r hold back, while the others give many events. */
static void filtered_events_are_in_time_order(void **state)
{
	static const char *const filters[] = { "", "-t 1ns", "-t 20us", "-r 20ms~" };

	compile("gcc -O1", CASES "/naps.c", "naps");
	run_ok(PTTRACE " record --engine %s -- ./naps", engine_of(state));
	for (size_t i = 0; i < COUNT_OF(filters); i++) {
		run_ok(PTTRACE " events %s >events.txt", filters[i]);
		run_ok("grep '^[0-9]' events.txt | LC_ALL=C sort -c -s -n -k 1,1");
		assert_string_equal(
			run_ok("awk '$4 == \"leave\" && $6 == \"join_all\"' events.txt | wc -l"),
			"1\n");
	}
}

static void sites_are_the_same_on_every_engine(void **state)
{
	static const char sites[] = PTTRACE
		" events | awk -F '\t' '$4 == \"enter\" && $6 ~ /^t_/ && $8 ~ /^t_/ { print $6, $8 }'";
	const char *expected;

	compile("gcc -O2", CASES "/tail_calls.c", "sites");
	trial_check(&(struct trial){ "translate", "./sites" });
	expected = run_ok("%s", sites);
	assert_contains(expected, "t_conditional t_each+0x");
	trial_check(&(struct trial){ engine_of(state), "./sites" });
	assert_string_equal(run_ok("%s", sites), expected);
}

/* The code is entered three times, and once more by the return from its callback. */
static void generated_code_is_a_named_gap(void **state)
{
	const char *engine = engine_of(state), *tree, *fault;

	compile("gcc -O2", CASES "/jit.c", "jit");
	trial_check(&(struct trial){ engine, "./jit", ANY_GAPS });
	assert_in_range(count_of(read_file("tree.txt", NULL), "/* gap"), 3, 4);
	tree = run_ok(PTTRACE
		      " record --engine %s -- ./jit compiled_rule >report.txt; " PTTRACE
		      " tree -f tid && rm /tmp/perf-$(awk '{ print $1; exit }' report.txt).map",
		      engine);
	fault = compare_tree(tree, read_file("report.txt", NULL), ANY_GAPS);
	if (fault)
		give_up("with a perf map: %s", fault);
	assert_true(count_of(tree, "compiled_rule") >= 3);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		WITH_EACH_ENGINE(stripped_functions_keep_their_bounds),
		WITH_EACH_ENGINE(suspended_time_is_not_charged),
		WITH_EACH_ENGINE(rust_panics_unwind),
		WITH_ENGINE("emulate", sites_are_the_same_on_every_engine),
		WITH_ENGINE("ftrace", sites_are_the_same_on_every_engine),
		WITH_EACH_ENGINE(filtered_events_are_in_time_order),
		cmocka_unit_test_prestate(a_million_tail_calls_stay_shallow, "translate"),
		cmocka_unit_test_prestate(a_million_tail_calls_stay_shallow, "emulate"),
		cmocka_unit_test_prestate(generated_code_is_a_named_gap, "emulate"),
	};

	/* rustup's compiler is found through the real home, which the tests replace. */
	setenv("RUSTUP_HOME", text("%s/.rustup", getenv("HOME")), false);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_in_scratch(tests);
}
