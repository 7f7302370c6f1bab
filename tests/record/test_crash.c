/* What a recording holds of the signal that killed a process. */
#include "decoder/model/recording.h"
#include "decoder/open.h"
#include "tests/record/common.h"

#include <signal.h>

static struct crash only_crash(void)
{
	struct pttrace_options options = { .size = sizeof(options) };
	struct pttrace_error error;
	struct recording *recording = recording_open("pttrace.data", &options, &error);
	struct crash crash;

	require(recording && recording->crashes.count == 1);
	crash = recording->crashes.items[0];
	recording_close(recording);
	return crash;
}

static void check_faults(const char *engine)
{
	static const struct {
		const char *command;
		int signal;
	} faults[] = {
		{ "./faults store", SIGSEGV },
		{ "./faults null", SIGSEGV },
		{ "./faults divide", SIGFPE },
		{ "./faults undefined", SIGILL },
		{ "./faults store again", SIGSEGV },
		{ "sh -c './faults store; exit 139'", SIGSEGV },
	};

	run_ok("gcc -D_GNU_SOURCE -pthread " FIXTURES "/record/faults.c -o faults");
	for (size_t i = 0; i < COUNT_OF(faults); i++) {
		struct outcome outcome = run("ulimit -c 0; " PTTRACE " record --engine %s -- %s",
					     engine, faults[i].command);
		struct crash crash = only_crash();

		assert_int_equal(outcome.status, 128 + faults[i].signal);
		assert_int_equal(crash.signal, faults[i].signal);
		assert_int_equal(crash.tid, value_of(outcome.out, "tid"));
		assert_true(crash.has_ip);
		assert_int_equal(crash.ip, value_of(outcome.out, "ip"));
		assert_int_equal(crash_has_address(&crash), crash.signal == SIGSEGV);
		if (crash.signal == SIGSEGV)
			assert_int_equal(crash.address, value_of(outcome.out, "address"));
	}
}

static void the_emulator_gives_the_fault(void **state)
{
	(void)state;
	check_faults("emulate");
}

static void probes_give_the_fault(void **state)
{
	(void)state;
	need_root();
	check_faults("ftrace");
}

static void python_gives_the_thread_and_the_address(void **state)
{
	struct outcome outcome = run(
		"ulimit -c 0; " PTTRACE " record --engine python -- /usr/bin/python3 -u -c '"
		"import ctypes, threading\n"
		"def fail(): print(\"tid:\", threading.get_native_id()); ctypes.string_at(0x123, 2)\n"
		"threading.Thread(target=fail).start()'");

	(void)state;
	assert_int_equal(outcome.status, 128 + SIGSEGV);
	assert_int_equal(only_crash().tid, value_of(outcome.out, "tid"));
	assert_in_range(only_crash().address, 0x123, 0x124);
	outcome = run(
		"ulimit -c 0; " PTTRACE
		" record --engine python -- /usr/bin/python3 -c 'import os; os.kill(os.getpid(), 6); print(1)'");
	assert_int_equal(outcome.status, 128 + SIGABRT);
	assert_string_equal(outcome.out, "");
}

static void any_engine_gives_the_signal(void **state)
{
	(void)state;
	run("ulimit -c 0; " PTTRACE " record --engine none -- sh -c 'kill -ABRT $$'");
	assert_int_equal(only_crash().signal, SIGABRT);
	assert_false(only_crash().has_ip);
	assert_contains(run_ok(PTTRACE " info"), "exit: signal 6");
	need_perf_events();
	run("ulimit -c 0; gcc -D_GNU_SOURCE -pthread " FIXTURES
	    "/record/faults.c -o faults; " PTTRACE " record --engine none -- ./faults store");
	assert_contains(run_ok(PTTRACE " info"), "SIGSEGV in this or another thread");
	run(EMULATE " -- sh -c 'exit 3'");
	assert_contains(run_ok(PTTRACE " info"), "exit: status 3");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_emulator_gives_the_fault),
		cmocka_unit_test(probes_give_the_fault),
		cmocka_unit_test(python_gives_the_thread_and_the_address),
		cmocka_unit_test(any_engine_gives_the_signal),
	};

	return run_in_scratch(tests);
}
