/* -p with several processes, and what is said when a recording has no calls. */
#include "tests/uprobe/common.h"

#include <stdlib.h>

struct family {
	struct job parent;
	long first, second;
};

/* A shell, as the master, with two workers. */
static struct family start_family(void)
{
	struct family family;
	char *rest;

	need_probes();
	run_ok("rm -f stop pids; [ -e busy ] || cc " FIXTURES "/record/busy.c -o busy");
	family.parent = start_job(
		"sh -c './busy until & first=$!; ./busy until & echo $first $! >pids; wait'");
	await("[ -s pids ] && (for pid in $(cat pids); do grep -q 'busy' /proc/$pid/comm && grep -q '^State:.S' /proc/$pid/status || exit; done)");
	family.first = strtol(read_file("pids", NULL), &rest, 10);
	family.second = strtol(rest, NULL, 10);
	return family;
}

/* Ends the family once the recording has begun, which ends the recording. Returns what was said. */
static const char *record_to_the_end(struct family family, const char *options)
{
	struct job recorder;

	run_ok("rm -f said");
	recorder = start_job(text(RECORD "--only late %s 2>said", options));
	await("grep -q Ctrl-C said");
	run_ok("touch stop");
	assert_int_equal(finish_job(family.parent), 0);
	assert_int_equal(finish_job(recorder), 0);
	return read_file("said", NULL);
}

static void each_process_that_is_named_is_traced(void **state)
{
	static const char *const forms[] = { " -p ", ",", "' '" };

	(void)state;
	for (int i = 0; i < 3; i++) {
		struct family family = start_family();

		assert_contains(record_to_the_end(family, text("-p %ld%s%ld", family.first,
							       forms[i], family.second)),
				"the processes have ended");
		assert_int_equal(calls_of("late"), 2);
	}
}

static void children_are_traced_on_request(void **state)
{
	struct family family = start_family();
	const char *said = record_to_the_end(family, text("-p %d --children", family.parent.pid));

	(void)state;
	assert_contains(said, "attaching to 3 processes");
	assert_lacks(said, "--children");
	assert_int_equal(calls_of("late"), 2);
}

static void children_that_are_left_out_are_mentioned(void **state)
{
	struct family family = start_family();
	const char *said =
		record_to_the_end(family, text("-p %d,%ld", family.parent.pid, family.first));

	(void)state;
	assert_contains(said, text("1 child process, such as %ld (busy)", family.second));
	assert_contains(said, "add --children");
	assert_int_equal(calls_of("late"), 1);
}

static void a_recording_without_calls_says_why(void **state)
{
	static const char *const engines[] = { "ftrace", "emulate" };

	(void)state;
	need_probes();
	build_fixture("acts");
	for (int i = 0; i < 2; i++) {
		assert_contains(run(PTTRACE " record --engine %s --only act_flood -- ./acts fib 2",
				    engines[i])
					.err,
				"no calls were recorded: nothing that --only selects ran");
		assert_lacks(
			run(PTTRACE " record --engine %s --only fib -- ./acts fib 2", engines[i])
				.err,
			"no calls");
	}
}

static void advice_never_names_what_was_asked_for(void **state)
{
	(void)state;
	assert_lacks(record_act("--only fib", "fib 25").err, "--skip");
	assert_contains(record_act("--only fib --skip fib", "fib 2").err, "--skip covers all that");
	assert_contains(record_act("--only acts", "fib 25").err, "--skip 'fib'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_process_that_is_named_is_traced),
		cmocka_unit_test(children_are_traced_on_request),
		cmocka_unit_test(children_that_are_left_out_are_mentioned),
		cmocka_unit_test(a_recording_without_calls_says_why),
		cmocka_unit_test(advice_never_names_what_was_asked_for),
	};

	return run_in_scratch(tests);
}
