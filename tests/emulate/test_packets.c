/* The packets, as perf reads them: it must find no fault, and agree on calls, returns and times. */
#include "tests/emulate/common.h"

#include <stdlib.h>

static void need_perf(void)
{
	if (run("perf --version").status)
		skip_because("perf is not installed");
}

static void expect_same_counts(const char *options, const char *command)
{
	const char *counts;

	need_perf();
	run_ok(RECORD "%s -- %s >/dev/null", options, command);
	counts = run_ok(
		"perf script -i pttrace.data --itrace=cre -F flags,ip | awk '{ seen[$1]++ } END "
		"{ for (kind in seen) print kind \": \" seen[kind] }'");
	assert_lacks(counts, "instruction"); /* as in "instruction trace error" */
	assert_int_equal(fact("call instructions"), value_of(counts, "call"));
	assert_int_equal(fact("return instructions"), value_of(counts, "return"));
	assert_int_equal(fact("gaps"), 0);
}

static void perf_decodes_python(void **state)
{
	(void)state;
	expect_same_counts("", "/usr/bin/python3 -ISc 'print(sum(range(1000)))'");
}

static void perf_decodes_gzip(void **state)
{
	(void)state;
	expect_same_counts("", "gzip -c load");
	expect_same_counts("--timing coarse", "gzip -c load");
}

static void perf_decodes_a_compiler(void **state)
{
	(void)state;
	run_ok("echo 'int twice(int x) { return 2 * x; }' >small.c");
	expect_same_counts("", "$(gcc -print-prog-name=cc1) -quiet -nostdinc small.c -o small.s");
}

static void perf_decodes_threads_and_processes(void **state)
{
	(void)state;
	expect_same_counts("", "sh -c './load threads 8 children 3 tangle 2 atomics 9 | wc'");
}

static void perf_decodes_signals_and_crashes(void **state)
{
	(void)state;
	run_ok("for name in signal_storm nested_signals crash; do gcc -O2 " FIXTURES
	       "/cases/$name.c -o $name; done");
	expect_same_counts("", "sh -c './signal_storm; ./nested_signals; ./crash; true'");
}

/* In nanoseconds: the last time of the lines that `command` prints, each beginning with seconds. */
static uint64_t last_time(const char *command)
{
	return strtoull(run_ok("%s | tail -n 1 | tr -d ' .:'", command), NULL, 10);
}

/* The program reads the clock on both sides of the call, so load cannot make this fail. */
static void times_are_the_monotonic_clock(void **state)
{
	const char *clock = run_ok(RECORD "-- ./load timed 200000");
	uint64_t enter = last_time(PTTRACE " events | awk '/enter.*\tnap\t/ { print $1 }'");
	uint64_t leave = last_time(PTTRACE " events | awk '/leave.*\tnap\t/ { print $1 }'");

	(void)state;
	assert_in_range(enter, value_of(clock, "before"), leave - 50000000);
	assert_in_range(leave, enter, value_of(clock, "after"));
	need_perf();
	assert_int_equal(leave,
			 last_time("perf script -i pttrace.data --itrace=r --ns -F time,ip,sym"
				   " | awk '$3 == \"nap\" { print $1 }'"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(perf_decodes_python),
		cmocka_unit_test(perf_decodes_gzip),
		cmocka_unit_test(perf_decodes_a_compiler),
		cmocka_unit_test(perf_decodes_threads_and_processes),
		cmocka_unit_test(perf_decodes_signals_and_crashes),
		cmocka_unit_test(times_are_the_monotonic_clock),
	};

	return run_with_programs(tests);
}
