/* The views on recordings of a real program, against what it says of itself. */
#include "tests/views/parse.h"

#include "support/vec.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MS INT64_C(1000000)

static int build_program(void **state)
{
	if (enter_scratch(state))
		return -1;
	return run("cc -O0 -g -o naps " FIXTURES "/views/naps.c").status;
}

static const char *record(const char *options, const char *naps)
{
	struct outcome outcome;

	if (run("command -v qemu-x86_64").status)
		skip_because("qemu-user is not installed");
	outcome = try_view("record --engine emulate %s -- ./naps %s", options, naps);
	assert_int_equal(outcome.status, 3);
	return outcome.out;
}

static void counts_and_times_are_the_programs_own(void **state)
{
	const char *own = record("", "50 5100 200");
	json_t *rows = report_rows(""), *nap = find_object(rows, "function", "nap");

	(void)state;
	assert_int_equal(integer_in(find_object(rows, "function", "fib"), "calls"),
			 value_of(own, "fib calls"));
	assert_int_equal(integer_in(nap, "calls"), 3);
	assert_in_range(integer_in(nap, "min_ns"), 50 * MS, value_of(own, "nap 50"));
	assert_in_range(integer_in(nap, "p50_ns"), 198 * MS, value_of(own, "nap 200") * 101 / 100);
	assert_in_range(integer_in(nap, "max_ns"), 5100 * MS, value_of(own, "nap 5100"));
	assert_contains(view("slowest -n 1 -F nap"), "1. nap: 5.");
	assert_contains(view("tree -t 5s -f duration"), " s |     nanosleep();\n");
	assert_contains(view("report"), "# engine: emulate (");
}

static void call_sites_can_have_lines(void **state)
{
	long line = strtol(run_ok("grep -n '\tnap(' " FIXTURES "/views/naps.c"), NULL, 10);

	(void)state;
	record("", "1");
	assert_contains(view("tree --srcline"), text("nap() { /* naps.c:%ld */\n", line));
	assert_contains(view("events -F nap"), "\tnap\tnaps\tmain+0x");
	assert_contains(view("events -F nap --srcline"), text("/naps.c:%ld\n", line));
	assert_contains(view("export --format chrome -F nap --srcline"),
			text("/naps.c:%ld\"}", line));
	assert_contains(perfetto_text("-F nap --srcline"),
			text("/naps.c:%ld\" name: \"site\"", line));
}

static void output_is_the_same_for_any_number_of_jobs(void **state)
{
	static const char *const views[] = { EVERY_VIEW, "export --format perfetto" };

	(void)state;
	record("", "1");
	for (size_t i = 0; i < COUNT_OF(views); i++)
		assert_string_equal(view("%s --all -j 1 | cksum", views[i]),
				    view("%s --all -j 4 | cksum", views[i]));
}

static void a_range_skips_trace_and_says_so(void **state)
{
	const char *tree;
	long from;

	(void)state;
	record("", "");
	run_ok("cc -O0 -o busy " FIXTURES "/record/busy.c");
	view("record --engine emulate --timing fine -- ./busy 3000000");
	assert_true(value_of(view("info"), "trace bytes") > 9 << 20);
	tree = view("tree -f elapsed -F step | tail -n 100");
	from = (long)(strtod(tree, NULL) * 1e6);
	tree = view("tree -f none -r %ldus~", from);
	assert_contains(tree, "/* gap: trace before the range");
	assert_contains(tree, "main() { /* entered earlier */\n");
	assert_contains(tree, "  step();\n  strcmp();\n  late();\n");
	assert_lacks(view("tree -f none -r %ldus~ -D 9", from), "gap");
}

static void a_trace_without_timing_shows_only_counts(void **state)
{
	/* PSB, 64-bit mode, PSBEND, tracing on at 0x401000, four returns, tracing off. */
	static const char dump[] =
		"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
		"\x99\x01\x02\x23\x71\x00\x10\x40\x00\x00\x00\x3e\x01";
	json_t *row;

	(void)state;
	write_file("pttrace.data", dump, sizeof(dump) - 1);
	run_ok("cc -nostdlib -static -Wl,-Ttext=0x401000,-e,main -o twice " FIXTURES
	       "/views/twice.s");
	row = find_object(report_rows("--elf twice"), "function", "g");
	assert_int_equal(integer_in(row, "calls"), 2);
	assert_true(json_is_null(json_object_get(row, "total_ns")));
	assert_contains(view("report --elf twice"), "# engine: pt (no timing)\n# CALLS  FUNCTION");
	assert_contains(view("tree --elf twice"), "#    TID    FUNCTION\n [");
	assert_contains(view("graph --elf twice"), "\n          2 |   f\n");
	assert_contains(view("export --elf twice --format folded"), "main;f 2\nmain;f;g 2\n");
	assert_contains(view("export --elf twice --format html"), "\"timed\":false,");
	assert_contains(view("events --elf twice --format json"), "{\"time_ns\":null,");
	assert_contains(view("info --elf twice"), "timed: no\n");
	assert_contains(try_view("slowest --elf twice").err, "no timing");
	assert_contains(try_view("export --elf twice --format chrome").err, "no timing");
}

static void one_command_records_and_prints(void **state)
{
	struct outcome outcome;

	(void)state;
	record("", "");
	outcome = try_view("--engine emulate -o run.data -f none -N fib -D 2 -- ./naps 1");
	assert_int_equal(outcome.status, 3);
	assert_contains(outcome.out, "fib calls: ");
	assert_contains(outcome.out, "main() {\n  printf();\n  strtol();\n  now();\n  nap();\n");
	assert_contains(view("info run.data"), "engine: emulate\n");
	assert_int_equal(try_view("--engine emulate -- ./absent").status, 127);
}

static void the_tracers_cost_is_taken_off(void **state)
{
	int64_t raw, total;

	(void)state;
	try_view("record --engine translate -- ./naps");
	raw = integer_in(find_object(report_rows("--raw-times"), "function", "fib"), "total_ns");
	total = integer_in(find_object(report_rows(""), "function", "fib"), "total_ns");
	assert_in_range(total, 0, raw - 1);
	assert_int_equal(
		integer_in(find_object(report_rows("-r ~1m"), "function", "fib"), "total_ns"),
		total);
	assert_contains(view("tree -D 1"), "; durations leave that out)");
	assert_lacks(view("tree -D 1 --raw-times"), "leave that out");
	assert_lacks(view("export --format chrome -D 1"), "leave that out");
	assert_contains(view("summary --raw-times"), "pttrace tui --raw-times");
}

static void translating_is_no_reason_to_distrust_times(void **state)
{
	(void)state;
	run_ok("cc -O0 -o demo " FIXTURES "/demo.c");
	view("record --engine translate -- ./demo");
	assert_lacks(view("summary --all"), "cannot be trusted");
}

static void calls_fold_only_if_their_values_agree(void **state)
{
	(void)state;
	run_ok("cc -O0 -g -o demo " FIXTURES "/demo.c");
	view("record -A lookup -- ./demo");
	assert_contains(view("tree --fold -F lookup -D 1 -f none"),
			"lookup(word=\"one\") = 1;\nlookup(word=\"two\") = 2;\n");
	view("record -A rest -- ./demo");
	assert_contains(view("tree --fold -F lookup -D 1 -f none"), "lookup(); /* 2 calls */\n");
}

static void insides_that_were_not_recorded_are_named(void **state)
{
	static const char message[] = "--module 'libc': the calls inside it were not recorded";

	(void)state;
	try_view("record --engine translate -- ./naps");
	assert_lacks(try_view("report --module libc").err, message);
	try_view("record --engine translate --only libc -- ./naps");
	assert_lacks(try_view("report --module libc").err, message);
	try_view("record --engine translate --only fib -- ./naps");
	assert_contains(try_view("report --module libc").err, message);
	if (geteuid())
		skip_because("the ftrace engine needs root");
	try_view("record --engine ftrace --skip fib -- ./naps");
	assert_contains(try_view("report --module libc").err, message);
	assert_lacks(try_view("report --module naps").err, "were not recorded");
}

static void a_missing_program_is_named_with_its_build_id(void **state)
{
	const char *id = run_ok("readelf -n naps | sed -n 's/.*Build ID: //p' | tr -d '\\n'");

	(void)state;
	record("", "");
	run_ok("mv naps moved && rm -rf .debug");
	assert_contains(try_view("report").err, text("/naps (build-id %s)", id));
	assert_contains(view("info"), text("/naps (build-id %s)", id));
	run_ok("mv moved naps");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(counts_and_times_are_the_programs_own),
		cmocka_unit_test(call_sites_can_have_lines),
		cmocka_unit_test(output_is_the_same_for_any_number_of_jobs),
		cmocka_unit_test(a_range_skips_trace_and_says_so),
		cmocka_unit_test(a_trace_without_timing_shows_only_counts),
		cmocka_unit_test(one_command_records_and_prints),
		cmocka_unit_test(the_tracers_cost_is_taken_off),
		cmocka_unit_test(translating_is_no_reason_to_distrust_times),
		cmocka_unit_test(calls_fold_only_if_their_values_agree),
		cmocka_unit_test(insides_that_were_not_recorded_are_named),
		cmocka_unit_test(a_missing_program_is_named_with_its_build_id),
	};

	return cmocka_run_group_tests(tests, build_program, leave_scratch);
}
