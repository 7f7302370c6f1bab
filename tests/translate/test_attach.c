/* Getting into and out of a busy process. `translate_attach ROUNDS` attaches more often. */
#include "tests/translate/common.h"

#include <stdlib.h>

static int rounds = 30;

static int build(void **state)
{
	if (enter_scratch(state))
		return -1;
	run_ok("gcc -O1 -D_GNU_SOURCE -pthread " OWN "/server.c -o server");
	return 0;
}

/* Returns the id of the process that it started. */
static int start_server(const char *before)
{
	int pid = (int)strtol(run_ok("rm -f ready stop native result; "
				     "%s sh -c './server >out; mv out result' >log 2>&1 & echo $!",
				     before),
			      NULL, 10);

	wait_for_file("ready");
	return pid;
}

static int server_under(int shell)
{
	return (int)strtol(run_ok("cat /proc/%d/task/%d/children", shell, shell), NULL, 10);
}

static int stop_server(void **state)
{
	(void)state;
	write_file("stop", "", 0);
	wait_for_file("result");
	return 0;
}

static void expect_unharmed(void)
{
	run_ok("rm -f native");
	wait_for_file("native");
	stop_server(NULL);
	assert_string_equal(read_file("result", NULL), "wrong: 0\n");
}

static void attaches_again_and_again(void **state)
{
	int pid = server_under(start_server(""));
	uint64_t calls = 0;

	(void)state;
	for (int i = 0; i < rounds; i++) {
		run_ok(RECORD "-p %d --duration %dms %s", pid, 1 + i % 20,
		       i % 3 == 1 ? "--timing coarse"
		       : i % 3    ? "--only handle"
				  : "");
		assert_int_equal(gap_count(), 0);
		calls += calls_of("handle");
	}
	assert_true(calls > 0);
	assert_lacks(run_ok("cat /proc/%d/maps", pid), "rwx");
	assert_lacks(run_ok("cat /proc/%d/maps", pid), "memfd");
	expect_unharmed();
}

static void leaves_when_the_recorder_is_killed(void **state)
{
	int recorder = start_server(PTTRACE " record --engine translate --");

	(void)state;
	run_ok("until [ $(stat -c %%s pttrace.data) -gt 2000000 ]; do sleep 0.01; done; kill -9 %d",
	       recorder);
	expect_unharmed();
	assert_true(calls_of("handle") > 0);
}

static void leaves_when_the_recording_stops(void **state)
{
	(void)state;
	start_server(PTTRACE " record --engine translate --max-size 2M --");
	expect_unharmed();
	assert_true(calls_of("handle") > 0);
}

static void saves_snapshots_on_request(void **state)
{
	int recorder = start_server(PTTRACE " record --engine translate -S64K --");

	(void)state;
	for (int i = 1; i <= 3; i++)
		run_ok("kill -USR2 %d; until [ $(grep -c 'saved a snapshot' log) = %d ]; "
		       "do sleep 0.05; done",
		       recorder, i);
	assert_true(calls_of("handle") > 0);
	stop_server(NULL);
	run_ok("while kill -0 %d && ! grep -q zombie /proc/%d/status; do sleep 0.01; done",
	       recorder, recorder);
	assert_string_equal(read_file("result", NULL), "wrong: 0\n");
	assert_contains(run_ok(PTTRACE " tree -D 2"), "entered earlier");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(attaches_again_and_again, stop_server),
		cmocka_unit_test_teardown(leaves_when_the_recorder_is_killed, stop_server),
		cmocka_unit_test_teardown(leaves_when_the_recording_stops, stop_server),
		cmocka_unit_test_teardown(saves_snapshots_on_request, stop_server),
	};

	rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : rounds;
	return cmocka_run_group_tests(tests, build, leave_scratch);
}
