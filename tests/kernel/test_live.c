/* Markers, system calls and lock waits on this machine's kernel, in private instances. */
#include "support/vec.h"
#include "tests/kernel/common.h"

#include <stdlib.h>
#include <string.h>

#define MARKER "/sys/kernel/tracing/trace_marker"

/* Others may be tracing too, so only a run's own instances count: their names hold its pid. */
#define OWN_INSTANCES "ls $T/instances | grep ^pttrace_$(cat pid)_ || true"
#define TOP_LEVEL_STATE                                                                            \
	"cd $T; cat current_tracer tracing_on trace_clock set_event set_event_pid "                \
	"options/event-fork options/overwrite; grep -h ^entries per_cpu/*/stats; "                 \
	"stat -c %a trace_marker"

/* Where the kernel has the graph only at the top level, --kernel is for the guest's tests. */
static void need_syscall_leaves(void)
{
	need_tracefs();
	if (strstr(with_tracefs("cat $T/available_tracers"), "function_graph"))
		skip_because("this kernel has the function graph tracer, so it shows no leaves");
}

static void need_lock_events(void)
{
	need_tracefs();
	if (!strstr(with_tracefs("ls $T/events/lock || true"), "contention_begin"))
		skip_because("this kernel has no lock contention events");
}

static void markers_alone(void **state)
{
	(void)state;
	need_tracefs();
	run_ok(RECORD " --markers -- " PROGRAMS "/marks");
	assert_string_equal(bare_tree(""), "load() {\n"
					   "  /* async begin: request #7 */\n"
					   "  a|b() {\n"
					   "    /* counter: queue = -5 */\n"
					   "  } /* a|b */\n"
					   "} /* load */\n"
					   "/* async end: request #7 */\n"
					   "/* marker: child */\n");
	assert_true(reported("", "a|b", "total_ns") >= 2000000);
	assert_string_equal(run_ok(PTTRACE " events | awk '/marker/ { print $2 == $3 }'"),
			    "1\n1\n0\n1\n");
}

static void markers_among_calls(void **state)
{
	static const char *const engines[] = { "ftrace", "emulate" };

	(void)state;
	need_tracefs();
	for (size_t i = 0; i < 2; i++) {
		run_ok(PTTRACE " record --engine %s --markers -- " PROGRAMS "/marks", engines[i]);
		assert_string_equal(
			run_ok(PTTRACE " events | cut -f 4,6 | grep -E '(load|loading|nap|b)$'"),
			"enter\tstart_loading\nmarker\tload\nleave\tstart_loading\nmarker\ta|b\n"
			"enter\tnap\nleave\tnap\nmarker\ta|b\nmarker\tload\n");
	}
}

static void unmodified_program_of_another_user(void **state)
{
	(void)state;
	need_tracefs();
	run_ok(RECORD
	       " --markers --user nobody -o other.data -- sh -ec 'echo \"B|$$|$(id -un)\" >" MARKER
	       "; printf \"two\\nlines\" >/sys/kernel/debug/tracing/trace_marker; echo E >" MARKER
	       "'");
	assert_contains(bare_tree("other.data"), "nobody() {\n  /* marker: two");
	assert_int_equal(count_of(bare_tree("other.data"), "\n"), 3);
}

static void markers_stay_private(void **state)
{
	(void)state;
	need_tracefs();
	/* As root, the program still sees the rest of tracefs. */
	assert_string_equal(
		with_tracefs(
			"mount --make-rshared /sys; grep -c ' /sys' /proc/self/mounts >before\n" RECORD
			" --markers -- sh -ec \"echo private-$$ >" MARKER "; test -e $T/events\"\n"
			"grep -c ' /sys' /proc/self/mounts | cmp - before\n"
			"grep -c private-$$ $T/trace || true"),
		"0\n");
	assert_contains(bare_tree(""), "private-");
}

static void program_gets_no_descriptors(void **state)
{
	(void)state;
	need_tracefs();
	assert_string_equal(run_ok(RECORD " --markers -- ls /proc/self/fd"),
			    run_ok("ls /proc/self/fd"));
}

static void header_is_quiet_without_a_tracer(void **state)
{
	(void)state;
	assert_int_equal(run(PROGRAMS "/marks").status, 0);
	assert_int_equal(run(PROGRAMS "/marks ask").status, 1);
	run_ok("echo '#include <pttrace/marker.h>\nvoid f(void) { pttrace_mark(\"\"); }' >one.c && "
	       "sed 's/void f/int main/; s/; }/; return 0; }/' one.c >two.c && "
	       "cc -std=c99 -pedantic -Wall -Wextra -Werror -I" SOURCE_DIR
	       "/include one.c two.c && "
	       "c++ -Wall -Wextra -Werror -I" SOURCE_DIR "/include -x c++ one.c two.c && ./a.out");
}

static void system_calls_nest_under_their_callers(void **state)
{
	static const char *const engines[] = { "ftrace", "emulate" };

	(void)state;
	need_syscall_leaves();
	for (size_t i = 0; i < 2; i++) {
		struct outcome outcome = run(
			PTTRACE " record --engine %s --kernel -- " PROGRAMS "/reads 1", engines[i]);

		assert_int_equal(outcome.status, 0);
		assert_contains(outcome.err, "CONFIG_FUNCTION_GRAPH_TRACER");
		assert_string_equal(
			bare_tree("-F fetch"),
			"fetch() {\n  read() {\n    sys_read();\n  } /* read */\n} /* fetch */\n");
		/* The emulator starts a thread of its own. */
		assert_int_equal(reported("", "sys_clone3", "calls"), 0);
	}
}

static void only_the_calls_asked_for(void **state)
{
	uint64_t start_up;

	(void)state;
	need_syscall_leaves();
	run_ok(RECORD " --kernel=read,close -- " PROGRAMS "/reads 0");
	start_up = reported("", "sys_read", "calls");
	assert_string_equal(run_ok(PTTRACE " events | sed 1d | cut -f 6 | sort -u"),
			    "sys_close\nsys_read\n");
	/* Another program reads all the while. */
	run_ok(PROGRAMS "/reads 100000000 & " RECORD
			" --kernel --kernel-filter 'id == 0' -- " PROGRAMS
			"/reads 5000; status=$?; kill $!; exit $status");
	assert_int_equal(reported("", "sys_read", "calls"), start_up + 5000);
	assert_int_equal(reported("", "sys_close", "calls"), 0);
}

static void children_and_exec(void **state)
{
	(void)state;
	need_syscall_leaves();
	run_ok(RECORD " --kernel -- sh -c '/bin/true; exec /bin/true'");
	assert_int_equal(reported("", "sys_execve", "calls"), 2);
	assert_int_equal(reported("", "sys_exit_group", "calls"), 2);
	assert_lacks(bare_tree(""), "{");
}

#define CALL_NAMES PTTRACE " events | awk '$4 == \"enter\" { print $6 }'"

static void calls_of_32_bit_programs(void **state)
{
	(void)state;
	need_syscall_leaves();
	run_ok("gcc -m32 -nostdlib -static " FIXTURES "/kernel/calls32.s -o calls32");
	assert_string_equal(run_ok(RECORD " --kernel -- ./calls32; " CALL_NAMES " | head -n 5"),
			    "sys_getpid\nsys_read\nsys_close\nsys_execve\nsys_brk\n");
	assert_lacks(bare_tree(""), "uncertain");
	/* On i386, read has the number of x86-64's close. */
	assert_string_equal(run_ok(RECORD " --kernel=read -- env ./calls32; " CALL_NAMES " | uniq"),
			    "sys_read\n");
	assert_string_equal(run_ok(RECORD " --kernel=getpid,writev -- env ./calls32; " CALL_NAMES),
			    "sys_getpid\n");
	run_ok("./calls32 forever & until [ /proc/$!/exe -ef calls32 ]; do sleep 0.01; done; " RECORD
	       " --kernel --duration 1s -p $!; status=$?; kill $!; exit $status");
	assert_string_equal(run_ok(CALL_NAMES " | uniq"), "sys_nanosleep\n");
}

static void running_process(void **state)
{
	(void)state;
	need_syscall_leaves();
	run_ok("sh -c 'while sleep 0.02; do :; done' & " RECORD
	       " --kernel=clock_nanosleep --duration 1s -p $!; status=$?; kill $!; exit $status");
	assert_true(reported("", "sys_clock_nanosleep", "calls") > 0);
}

static void overflow_is_a_gap(void **state)
{
	struct outcome outcome;

	(void)state;
	need_syscall_leaves();
	outcome = run(RECORD " --kernel=read -m 16K -- " PROGRAMS "/reads 200000");
	assert_contains(outcome.err, "overflowed");
	assert_true(value_of(run_ok(PTTRACE " info"), "gaps") > 0);
	assert_string_equal(run_ok(PTTRACE " events | awk '$4 == \"enter\" && $5 != 0'"), "");
}

static void lock_wait(void **state)
{
	struct section wait;

	(void)state;
	need_lock_events();
	run_ok(PTTRACE " record --engine ftrace --sections locks -- " PROGRAMS "/contend");
	wait = longest_section("pttrace.data", "mutex in pipe_ioctl+");
	assert_true(wait.duration >= 50000000);
	assert_contains(wait.stack, "sys_ioctl");
	assert_lacks(wait.stack, "trace_event");
	assert_contains(run_ok(PTTRACE " slowest"), wait.name);
	assert_contains(run_ok(PTTRACE " slowest"), "ask");
}

static void assert_refused(const char *options, const char *cause)
{
	struct outcome outcome = run(RECORD " -o refused.data %s", options);

	assert_int_equal(outcome.status, 125);
	assert_contains(outcome.err, cause);
	run_ok("test ! -e ran && test ! -e refused.data");
}

static void bad_options(void **state)
{
	(void)state;
	assert_refused("--kernel=schedule:traceoff -- touch ran", "not 'schedule:traceoff'");
	assert_refused("--kernel=read, -- touch ran", "not ''");
	assert_refused("--kernel=read,:mod:ext4 -- touch ran", "not both");
	assert_refused("--markers -p $$", "needs a program to start");
	need_syscall_leaves();
	assert_refused("--kernel --kernel-filter 'preempt != 0' -- touch ran", "no field preempt");
	assert_refused("--kernel --kernel-filter 'id == (' -- touch ran", "--kernel-filter");
}

static void missing_option_is_named(void **state)
{
	(void)state;
	need_tracefs();
	if (strstr(with_tracefs("ls $T/events"), "preemptirq"))
		skip_because("this kernel has the preemption and interrupt events");
	assert_refused("--sections preemptoff -- touch ran", "CONFIG_PREEMPT_TRACER");
	assert_refused("--sections irqsoff -- touch ran", "CONFIG_IRQSOFF_TRACER");
}

static void ordinary_user_is_told_why(void **state)
{
	const char *drop =
		*run_ok("id -u") == '0' ? "setpriv --reuid 65534 --regid 65534 --clear-groups" : "";
	struct outcome outcome = run("cp " PTTRACE " copy && %s ./copy record --engine none "
				     "-o user.data --markers -- true",
				     drop);

	(void)state;
	assert_int_equal(outcome.status, 125);
	assert_contains(outcome.err, "cannot record markers: tracefs needs root");
}

static void state_is_as_before(void **state)
{
	static const char *const runs[] = {
		"--markers -- " PROGRAMS "/marks",
		"--kernel -- " PROGRAMS "/reads",
		"--sections locks --markers -- sh -c 'kill -9 $$'",
		"--kernel --kernel-filter nonsense -- true",
		"--markers -- sh -c 'kill -INT $PPID'",
	};
	const char *before;

	(void)state;
	need_syscall_leaves();
	need_lock_events();
	before = with_tracefs(TOP_LEVEL_STATE);
	for (size_t i = 0; i < COUNT_OF(runs); i++) {
		run("echo $$ >pid; exec " RECORD " %s", runs[i]);
		assert_string_equal(with_tracefs(OWN_INSTANCES), "");
		assert_string_equal(with_tracefs(TOP_LEVEL_STATE), before);
	}
}

/* No later run is needed for that. */
static void killed_recorder_leaves_nothing(void **state)
{
	(void)state;
	need_tracefs();
	with_tracefs(
		RECORD
		" --markers -- sh -c 'echo $PPID >pid; ls $0/instances >seen; kill -9 $PPID' $T || true");
	run_ok("grep ^pttrace_$(cat pid)_ seen");
	assert_string_equal(with_tracefs("for i in $(seq 300); do [ -z \"$(" OWN_INSTANCES
					 ")\" ] || sleep 0.1; done; " OWN_INSTANCES),
			    "");
}

static void daemon_outlives_the_run(void **state)
{
	(void)state;
	need_tracefs();
	run_ok("mkfifo go done && " RECORD " --markers -- sh -c "
	       "'exec 3>" MARKER "; (read x <go; echo late >&3; echo $? >done) >/dev/null 2>&1 &'");
	assert_string_equal(run_ok("echo >go; cat done"), "0\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(markers_alone),
		cmocka_unit_test(markers_among_calls),
		cmocka_unit_test(unmodified_program_of_another_user),
		cmocka_unit_test(markers_stay_private),
		cmocka_unit_test(program_gets_no_descriptors),
		cmocka_unit_test(header_is_quiet_without_a_tracer),
		cmocka_unit_test(daemon_outlives_the_run),
		cmocka_unit_test(system_calls_nest_under_their_callers),
		cmocka_unit_test(only_the_calls_asked_for),
		cmocka_unit_test(children_and_exec),
		cmocka_unit_test(calls_of_32_bit_programs),
		cmocka_unit_test(running_process),
		cmocka_unit_test(overflow_is_a_gap),
		cmocka_unit_test(lock_wait),
		cmocka_unit_test(bad_options),
		cmocka_unit_test(missing_option_is_named),
		cmocka_unit_test(ordinary_user_is_told_why),
		cmocka_unit_test(state_is_as_before),
		cmocka_unit_test(killed_recorder_leaves_nothing),
	};

	return run_in_scratch(tests);
}
