/* Nothing is lost and nothing hangs, whatever the load and whoever is killed. */
#include "tests/emulate/common.h"

#define AWAIT(condition) "for try in $(seq 3000); do " condition " && break; sleep 0.02; done; "

static void expect_units(const char *options, const char *kind, unsigned count)
{
	assert_string_equal(run_ok(RECORD "%s -- ./load %s %u", options, kind, count), "done\n");
	assert_int_equal(calls_of("unit"), count);
	assert_int_equal(fact("gaps"), 0);
}

static void follows_a_thousand_threads(void **state)
{
	(void)state;
	expect_units("", "threads", 1000);
	assert_int_equal(fact("threads"), 1001);
}

static void follows_many_children(void **state)
{
	(void)state;
	expect_units("", "children", 500);
	assert_int_equal(fact("threads"), 501);
}

static void forks_while_threads_come_and_go(void **state)
{
	(void)state;
	expect_units("", "tangle", 30);
}

static void follows_deep_recursion(void **state)
{
	(void)state;
	expect_units("", "recursion", 100000);
}

static void follows_blocks_that_are_left_halfway(void **state)
{
	(void)state;
	expect_units("", "atomics", 20000);
}

static void waits_when_the_ring_is_full(void **state)
{
	(void)state;
	expect_units("-m 8K", "loop", 100000);
	expect_units("-m 8K --timing coarse", "loop", 300000);
}

/* The kill lands at any instruction of the plugin, with any number of branches pending. */
static void loses_nothing_to_a_kill(void **state)
{
	(void)state;
	for (unsigned count = 1; count < 7; count++) {
		struct outcome killed =
			run("rm -f pid; " RECORD "--timing %s -- ./load endless %u >pid & " AWAIT(
				    "test -s pid") "kill -KILL $(cat pid); wait $!",
			    count % 2 ? "coarse" : "normal", count);

		assert_int_equal(killed.status, 137);
		assert_int_equal(calls_of("unit"), count);
		assert_int_equal(fact("gaps"), 0);
	}
}

static void runs_on_without_a_recorder(void **state)
{
	(void)state;
	run("rm -f out; " PTTRACE " record --engine emulate -m 8K -- sh -c "
	    "'kill -KILL $PPID; i=0; while [ $i -lt 500 ]; do i=$((i + 1)); done; ./load loop 5' "
	    ">out; " AWAIT("test -s out"));
	assert_string_equal(read_file("out", NULL), "done\n");
}

static void runs_on_after_the_recording_stops(void **state)
{
	(void)state;
	assert_string_equal(run_ok(RECORD "--max-size 1M -- ./load loop 3000000 threads 2"),
			    "done\n");
	assert_in_range(calls_of("unit"), 10000, 1000000);
}

static void keeps_the_latest_history(void **state)
{
	(void)state;
	run_ok(RECORD "-S64K -- ./load loop 1000000");
	assert_in_range(calls_of("unit"), 5000, 65536);
	assert_int_equal(calls_of("finale"), 1);
}

static void stops_at_the_trigger(void **state)
{
	(void)state;
	assert_string_equal(run_ok(RECORD "--trigger recursion -- ./load loop 9 recursion 50"),
			    "done\n");
	assert_int_equal(calls_of("unit"), 9);
	assert_int_equal(calls_of("recursion"), 1);
	assert_int_equal(calls_of("finale"), 0);
}

static void traces_only_the_chosen_code(void **state)
{
	(void)state;
	run_ok(RECORD "--only loop --only unit -- ./load loop 100 threads 1");
	assert_int_equal(calls_of("unit"), 101);
	assert_int_equal(calls_of("finale"), 0);
	assert_in_range(fact("call instructions"), 100, 101);
}

static void leaves_sanitized_programs_alone(void **state)
{
	static const char *const builds[] = { "gcc -fsanitize=address", "gcc -fsanitize=thread",
					      "clang -fsanitize=memory" };

	(void)state;
	for (int i = 0; i < 3; i++) {
		struct outcome refused;

		run_ok("echo 'int main(void) { return 7; }' | %s -xc - -o sanitized", builds[i]);
		refused = run(RECORD "-- ./sanitized");
		assert_int_equal(refused.status, 125);
		assert_contains(refused.err, "its sanitizer reserves more memory");
		assert_contains(run(RECORD "-- sh -c 'ulimit -c 0; ./sanitized'").err,
				"./sanitized ran untraced: its sanitizer");
	}
}

static void refuses_a_reservation_that_would_take_the_memory(void **state)
{
	struct outcome outcome;

	(void)state;
	run_ok("gcc " FIXTURES "/emulate/reserve.c -o reserve");
	assert_string_equal(run_ok(RECORD "-- ./reserve 4"), "reserved, no limit\n");
	outcome = run(RECORD "-- ./reserve 130");
	assert_string_equal(outcome.out, "refused, no limit\n");
	assert_contains(outcome.err, "was refused 130 GiB of address space");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(follows_a_thousand_threads),
		cmocka_unit_test(follows_many_children),
		cmocka_unit_test(forks_while_threads_come_and_go),
		cmocka_unit_test(follows_deep_recursion),
		cmocka_unit_test(follows_blocks_that_are_left_halfway),
		cmocka_unit_test(waits_when_the_ring_is_full),
		cmocka_unit_test(loses_nothing_to_a_kill),
		cmocka_unit_test(runs_on_without_a_recorder),
		cmocka_unit_test(runs_on_after_the_recording_stops),
		cmocka_unit_test(keeps_the_latest_history),
		cmocka_unit_test(stops_at_the_trigger),
		cmocka_unit_test(traces_only_the_chosen_code),
		cmocka_unit_test(leaves_sanitized_programs_alone),
		cmocka_unit_test(refuses_a_reservation_that_would_take_the_memory),
	};

	return run_with_programs(tests);
}
