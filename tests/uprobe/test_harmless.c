/* Probes and ptrace must change nothing that the program, or anyone else, can tell. */
#include "support/vec.h"
#include "tests/uprobe/common.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void odd_code_runs_as_it_does_alone(void **state)
{
	struct outcome outcome;

	(void)state;
	need_probes();
	if (!__builtin_cpu_supports("avx"))
		skip_because("the fixture needs AVX");
	build_fixture("odd");
	outcome = run("./odd && " RECORD "-- ./odd");
	assert_int_equal(outcome.status, 0);
	assert_contains(outcome.err, "data_beside_table (it may hold data among its code)");
	assert_contains(outcome.err, "overlapping (it does not decode cleanly)");
	assert_string_equal(tree_of("main"), "main() {\n"
					     "  data_after_code();\n"
					     "  data_beside_table() {\n"
					     "    leaf();\n"
					     "  } /* data_beside_table */\n"
					     "  overlapping();\n"
					     "  starts_with_lock();\n"
					     "  starts_with_xchg();\n"
					     "  starts_with_rep();\n"
					     "  starts_with_pushf();\n"
					     "  starts_with_vex();\n"
					     "  falls_through();\n"
					     "  jumps_if_zero() {\n"
					     "    leaf(); /* tail call */\n"
					     "  } /* jumps_if_zero */\n"
					     "  jumps_if_zero();\n"
					     "} /* main */\n");
}

static void an_ignored_signal_interrupts_nothing(void **state)
{
	(void)state;
	record_act("", "ignore");
	assert_int_equal(calls_of("epoll_wait"), 1);
}

static void a_stopped_child_stays_stopped(void **state)
{
	(void)state;
	record_act("", "stop");
	assert_int_equal(calls_of("leaf"), 1);
}

static void the_program_can_trace_its_own_children(void **state)
{
	(void)state;
	assert_int_equal(count_of(record_act("", "debug").err, "a debugger took it over"), 2);
	assert_int_equal(calls_of("leaf"), 1);
}

static void the_leak_checker_still_works(void **state)
{
	(void)state;
	need_probes();
	run_ok("gcc -O2 -fsanitize=leak " OWN "/acts.c -o checked");
	assert_string_equal(
		run_ok("env -u ASAN_OPTIONS -u LSAN_OPTIONS " RECORD "-- ./checked fib 5"), "5\n");
	assert_int_equal(calls_of("fib"), 15);
}

static void a_library_overwritten_in_place_gets_new_probes(void **state)
{
	(void)state;
	need_probes();
	run_ok("for level in 0 2; do gcc -O$level -shared -fPIC " OWN
	       "/plugin.c -o O$level.so; done");
	assert_string_equal(record_act("--skip getc --skip putc", "reload O0.so O2.so O0.so").out,
			    "15\n15\n15\n");
	assert_int_equal(calls_of("dlclose"), 3);
}

static struct job start_server(const char *prefix, const char *log, pid_t *pid)
{
	struct job job;

	need_probes();
	build_fixture("server");
	unlink(log);
	job = start_job(text("%s ./server > %s", prefix, log));
	await(text("grep -q '^ready' %s", log));
	*pid = strtol(read_file(log, NULL) + strlen("ready"), NULL, 10);
	return job;
}

static void attaches_to_a_server_for_a_second(void **state)
{
	pid_t pid;
	struct job server = start_server("", "server.log", &pid);

	(void)state;
	run_ok(RECORD "-p %d --duration 1s", pid);
	assert_int_equal(count_probes(pid, "server"), 0);
	assert_int_equal(finish_job(server), 0);
	assert_contains(tree_of("respond"), "respond() {\n"
					    "  read();\n"
					    "  answer();\n"
					    "  write();\n"
					    "} /* respond */\n");
	assert_int_equal(gap_count(), 0);
}

static void no_probe_outlasts_a_signal_to_the_recorder(void **state)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGKILL };
	pid_t pid;
	struct job server = start_server("", "server.log", &pid), recorder;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(signals); i++) {
		recorder = start_job(text(RECORD "-p %d 2> said%zu", pid, i));
		/* A signal during set-up, when some probes are in place, has another status. */
		await(text("grep -qs 'Ctrl-C stops' said%zu", i));
		assert_true(count_probes(pid, "server") > 0);
		assert_true(has_definitions(recorder.pid));
		kill(recorder.pid, signals[i]);
		assert_int_equal(finish_job(recorder), signals[i] == SIGKILL ? 128 + SIGKILL : 0);
		assert_int_equal(count_probes(pid, "server"), 0);
		if (signals[i] == SIGKILL)
			record_act("", "fib 1");
		assert_false(has_definitions(recorder.pid));
	}
	assert_int_equal(finish_job(server), 0);
}

static void other_runs_and_other_processes_are_left_alone(void **state)
{
	pid_t untraced, traced, short_lived;
	struct job bystander = start_server("", "bystander.log", &untraced);
	struct job first = start_server(RECORD "--", "first.log", &traced);
	size_t probes = count_probes(traced, "server");

	(void)state;
	assert_true(probes > 0);
	assert_int_equal(
		finish_job(start_server(RECORD "-o second.data --", "second.log", &short_lived)),
		0);
	assert_int_equal(count_probes(traced, "server"), probes);
	assert_int_equal(count_probes(untraced, "server"), 0);
	assert_int_equal(finish_job(first), 0);
	assert_int_equal(finish_job(bystander), 0);
	assert_int_equal(calls_of("pthread_join"), 6);
	assert_int_equal(calls_of("answer"), calls_of("respond"));
}

static void the_program_runs_on_after_the_duration(void **state)
{
	pid_t pid;
	struct job job = start_server(RECORD "--duration 300ms 2> err.log --", "server.log", &pid);

	(void)state;
	await("grep -q 'runs on' err.log");
	assert_int_equal(count_probes(pid, "server"), 0);
	assert_contains(run_ok("cat /proc/%d/status", pid), "TracerPid:\t0\n");
	assert_int_equal(finish_job(job), 0);
}

static void the_program_sees_no_descriptor_mount_or_priority_of_ours(void **state)
{
	static const char *const look =
		"sh -c 'ls /proc/self/fd; nice; grep -c tracefs /proc/mounts; :'";

	(void)state;
	need_probes();
	assert_string_equal(run_ok(RECORD "--only main -- %s", look), run_ok("%s", look));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(odd_code_runs_as_it_does_alone),
		cmocka_unit_test(an_ignored_signal_interrupts_nothing),
		cmocka_unit_test(a_stopped_child_stays_stopped),
		cmocka_unit_test(the_program_can_trace_its_own_children),
		cmocka_unit_test(the_leak_checker_still_works),
		cmocka_unit_test(a_library_overwritten_in_place_gets_new_probes),
		cmocka_unit_test(attaches_to_a_server_for_a_second),
		cmocka_unit_test(no_probe_outlasts_a_signal_to_the_recorder),
		cmocka_unit_test(other_runs_and_other_processes_are_left_alone),
		cmocka_unit_test(the_program_runs_on_after_the_duration),
		cmocka_unit_test(the_program_sees_no_descriptor_mount_or_priority_of_ours),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_in_scratch(tests);
}
