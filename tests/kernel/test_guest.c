/* The function graph, -a, and the preemption and interrupt sections, end to end. These take over
 * the top-level tracer, so they run only in the guest: scripts/test --kernel. */
#include "support/vec.h"
#include "tests/kernel/common.h"

#include <stdlib.h>
#include <string.h>

#define T "/sys/kernel/tracing/"
#define MODULE "preemptirq_delay_test"
#define PLANT "echo 1 >/sys/kernel/" MODULE "/trigger"
#define JOURNAL "/run/pttrace-tracer-settings"

static const char *state_before;

static const char *tracing_state(void)
{
	return run_ok("cd " T "; ls instances /run; grep . set_* current_tracer tracing_on "
		      "tracing_thresh tracing_cpumask trace_clock trace_options max_graph_depth "
		      "buffer_percent buffer_size_kb uprobe_events enabled_functions; "
		      "grep ^entries per_cpu/*/stats");
}

static void need_guest(void)
{
	if (!getenv("GUEST_KERNEL"))
		skip_because("this needs the guest kernel; run scripts/test --kernel");
	/* Any use of ftrace grows the buffer from its size at boot, which cannot be set again. */
	run_ok("echo 0 >" T "events/enable");
	state_before = tracing_state();
	run("cp -n " PROGRAMS "/* .; rmmod " MODULE);
}

/* With one CPU, the guest's clock counts instructions, so its times do not depend on load. */
static void need_counted_clock(void)
{
	if (strcmp(run_ok("nproc"), "1\n") != 0)
		skip_because("with several CPUs, the guest's times depend on this machine's load");
}

static void assert_restored(void)
{
	const char *after = tracing_state();

	write_file("before", state_before, strlen(state_before));
	write_file("after", after, strlen(after));
	assert_string_equal(run("diff before after").out, "");
}

static void load_module(const char *parameters)
{
	run_ok("insmod $GUEST_KERNEL/" MODULE ".ko %s", parameters);
}

/* The last call of the read system call, which is the one of /dev/zero. */
static const char *last_read(const char *tree)
{
	const char *calls = without_interrupts(tree), *last = NULL;

	for (const char *at = calls; (at = strstr(at, "0 __x64_sys_read\n")); at++)
		last = at;
	require(last);
	return last;
}

static void read_matches_the_kernels_trace_file(void **state)
{
	const char *expected;

	(void)state;
	need_guest();
	expected = last_read(run_ok(
		"cd " T "; echo 0 >tracing_on; echo __x64_sys_read >set_graph_function; "
		"echo function_graph >current_tracer; "
		"sh -c 'echo $$ >set_ftrace_pid; echo 1 >tracing_on; exec $0/reads' $OLDPWD; "
		"sed -n 's/^[^#][^|]*|  //p' trace; echo nop >current_tracer; "
		"echo >set_graph_function; echo >set_ftrace_pid"));
	assert_contains(expected, " read_zero\n");
	run_ok(RECORD " --kernel=read -- ./reads");
	assert_string_equal(last_read(bare_tree("")), expected);
	assert_int_equal(reported("", "read_zero", "calls"), 3);
	assert_restored();
}

static void path_nests_under_the_users_call(void **state)
{
	static const char *const engines[] = { "ftrace", "emulate" };

	(void)state;
	need_guest();
	for (size_t i = 0; i < COUNT_OF(engines); i++) {
		run_ok(PTTRACE " record --engine %s --kernel=read --kernel-depth 2 -- ./reads 1",
		       engines[i]);
		assert_string_equal(without_interrupts(bare_tree("-F fetch")),
				    "0 fetch\n1 read\n2 __x64_sys_read\n3 ksys_read\n");
	}
	assert_restored();
}

static void whole_path_of_a_family(void **state)
{
	(void)state;
	need_guest();
	run_ok("./reads 100000000 & " RECORD " --kernel --markers -- sh -c './reads 5; ./marks'; "
	       "status=$?; kill $!; exit $status");
	assert_int_equal(reported("", "read_zero", "calls"), 5);
	assert_true(reported("", "handle_mm_fault", "calls") > 0);
	assert_int_equal(value_of(run_ok(PTTRACE " info"), "gaps"), 0);
	assert_contains(bare_tree(""), "/* end: load, ");
	assert_string_equal(run_ok("grep -E 'inherited|earlier|lost|uncertain' tree.txt || true"),
			    "");
	assert_restored();
}

static void call_without_arguments(void **state)
{
	(void)state;
	need_guest();
	run_ok(RECORD " --kernel=getppid,uname --kernel-depth 1 -- sh -c uname");
	assert_contains(bare_tree(""), "sys_getppid();\n");
	assert_contains(bare_tree(""), "sys_newuname();\n");
	assert_contains(run(RECORD " --kernel=no_such_function -- true").err, "no_such_function");
	assert_restored();
}

static void filter(void **state)
{
	(void)state;
	need_guest();
	run_ok(RECORD " --kernel=close --kernel-filter 'common_preempt_count != 0' -- ./reads");
	assert_true(reported("", "_raw_spin_unlock", "calls") > 0);
	assert_int_equal(reported("", "__x64_sys_close", "calls"), 0);
	assert_restored();
}

static void profile_of_a_module(void **state)
{
	(void)state;
	need_guest();
	/* It is loaded during the run. The other module has no function that can be traced. */
	run_ok(RECORD " -a --kernel=:mod:" MODULE ",:mod:kobject-example -- sh -c '"
		      "insmod $GUEST_KERNEL/" MODULE
		      ".ko; insmod $GUEST_KERNEL/kobject-example.ko; "
		      "echo $$ >pid; cd /sys/kernel/kobject_example; echo 1 >foo; cat foo foo'");
	assert_int_equal(reported("", "foo_show", "calls"), 2);
	assert_int_equal(reported("--pid 1-$(cat pid)", "foo_store", "calls"), 1);
	assert_int_equal(reported("--pid 1-$(cat pid)", "foo_show", "calls"), 0);
	assert_int_equal(reported("-t 1s", "foo_show", "calls"), 0);
	assert_string_equal(run_ok(PTTRACE " report --format tsv | sed 1d | cut -f 2 | sort -u"),
			    "[kobject_example]\n");
	assert_restored();
}

static void whole_system_without_a_program(void **state)
{
	(void)state;
	need_guest();
	run_ok("mkfifo said; " PTTRACE " record -a --kernel=read_zero 2>said & exec 3<said; "
	       "grep -qm 1 Ctrl-C <&3 && ./reads 1; kill $! && wait $!");
	assert_int_equal(reported("", "read_zero", "calls"), 1);
	assert_contains(run_ok(PTTRACE " export --format chrome"), "\"reads\"");
	assert_restored();
}

static const char *slowest_planted(const char *kind, const char *options)
{
	const char *first;

	run_ok(RECORD " -a --sections %s %s -- sh -c '" PLANT "'", kind, options);
	assert_in_range(longest_section("pttrace.data", kind).duration, 5000000, 5500000);
	first = run_ok(PTTRACE " slowest -n 1");
	assert_contains(first, text("1. %s: execute_preemptirqtest+", kind));
	assert_contains(first, " -> execute_preemptirqtest+");
	assert_contains(first, " > preemptirq_delay_run+");
	return first;
}

static void planted_sections_come_first(void **state)
{
	(void)state;
	need_guest();
	need_counted_clock();
	load_module("test_mode=irq delay=5000");
	slowest_planted("irqsoff", "");
	run_ok("rmmod " MODULE);
	load_module("test_mode=preempt delay=5000");
	slowest_planted("preemptoff", "");
	assert_contains(slowest_planted("preemptoff", "--kernel=kthread_should_stop"),
			"kthread_should_stop");
	assert_restored();
}

static void sleep_is_no_section(void **state)
{
	static const char *const scopes[] = { "", "-a" };

	(void)state;
	need_guest();
	need_counted_clock();
	for (size_t i = 0; i < COUNT_OF(scopes); i++) {
		run_ok(RECORD " %s --sections preemptoff,irqsoff -- sleep 1", scopes[i]);
		assert_in_range(longest_section("pttrace.data", "preemptoff").duration, 1,
				500000000);
		assert_in_range(longest_section("pttrace.data", "irqsoff").duration, 1, 500000000);
	}
	assert_restored();
}

static void lock_wait_shows_its_inside(void **state)
{
	const char *first;

	(void)state;
	need_guest();
	need_counted_clock();
	run_ok(RECORD " --sections locks,irqsoff --kernel=ioctl -- ./contend");
	first = run_ok(PTTRACE " slowest -n 1");
	assert_contains(first, "lock wait: mutex in pipe_ioctl+");
	assert_contains(first, "schedule");
	assert_null(longest_section("pttrace.data", "trace_graph").name);
	assert_int_equal(reported("", "stack_trace_save", "calls"), 0);
	assert_restored();
}

static void refuses_a_tracer_in_use(void **state)
{
	static const char *const uses[][3] = {
		{ "echo function >current_tracer", "current_tracer", "echo nop >current_tracer" },
		{ "echo sched:sched_process_wait >set_event", "set_event", ">set_event; >trace" },
		{ "echo schedule >set_ftrace_filter", "set_ftrace_filter", ">set_ftrace_filter" },
		{ "echo mine >trace_marker", "holds events", "grep mine trace && >trace" },
		{ "echo 0 >tracing_cpumask", "tracing_cpumask",
		  "echo $(((1 << $(nproc)) - 1)) >tracing_cpumask" },
		{ "exec 3<trace_pipe", "trace_pipe", ":" },
	};

	(void)state;
	need_guest();
	for (size_t i = 0; i < COUNT_OF(uses); i++) {
		struct outcome outcome = run(
			"cd " T "; %s; cd $OLDPWD; " RECORD " --kernel -- touch ran", uses[i][0]);

		assert_int_equal(outcome.status, 125);
		assert_contains(outcome.err, uses[i][1]);
		run_ok("test ! -e ran && cd " T " && %s", uses[i][2]);
		assert_restored();
	}
	assert_contains(
		run(RECORD " --kernel=uname -- " RECORD " -o inner.data --kernel -- true").err,
		"another pttrace is using it");
	/* What needs only an instance still works, and leaves the other run alone. */
	run_ok(RECORD " --kernel=uname -- sh -c '" RECORD
		      " -o inner.data --markers -- true; uname'");
	assert_true(reported("", "__x64_sys_newuname", "calls") > 0);
	assert_restored();
}

static void unusual_settings_come_back(void **state)
{
	(void)state;
	need_guest();
	run_ok("cd " T
	       "; echo global >trace_clock; echo 300 >buffer_size_kb; echo 1 >max_graph_depth; "
	       "echo 900 >tracing_thresh; echo 0 >tracing_on; echo 0 >options/overwrite");
	state_before = tracing_state();
	run_ok(RECORD " --kernel=read -- ./reads");
	assert_int_equal(reported("", "read_zero", "calls"), 3);
	assert_restored();
	run_ok("cd " T
	       "; echo local >trace_clock; echo 1408 >buffer_size_kb; echo 0 >max_graph_depth; "
	       "echo 0 >tracing_thresh; echo 1 >tracing_on; echo 1 >options/overwrite");
}

static void await_guardian(void)
{
	run_ok("while grep -qs '(tracefs-guard) [^Z]' /proc/[0-9]*/stat; do sleep 0.1; done");
}

static void killed_run_is_undone(void **state)
{
	(void)state;
	need_guest();
	run(RECORD " --kernel=read --sections irqsoff -- sh -c 'cat " T
		   "current_tracer >seen; kill -9 $PPID'");
	assert_string_equal(read_file("seen", NULL), "function_graph\n");
	await_guardian();
	assert_restored();

	/* With its guardian too, which is the one other process with the recorder's command line.
	 */
	run(RECORD
	    " --kernel=read -- sh -c 'for p in /proc/[0-9]*; do [ $p != /proc/$PPID ] && "
	    "cmp -s $p/cmdline /proc/$PPID/cmdline && kill -9 ${p#/proc/}; done; kill -9 $PPID'");
	await_guardian();
	assert_string_equal(run_ok("cat " T "current_tracer; test -e " JOURNAL),
			    "function_graph\n");
	run_ok(RECORD " --markers -- true");
	assert_restored();
}

/* An argument is a glob of the tests to run. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(read_matches_the_kernels_trace_file),
		cmocka_unit_test(path_nests_under_the_users_call),
		cmocka_unit_test(whole_path_of_a_family),
		cmocka_unit_test(call_without_arguments),
		cmocka_unit_test(filter),
		cmocka_unit_test(profile_of_a_module),
		cmocka_unit_test(whole_system_without_a_program),
		cmocka_unit_test(planted_sections_come_first),
		cmocka_unit_test(sleep_is_no_section),
		cmocka_unit_test(lock_wait_shows_its_inside),
		cmocka_unit_test(refuses_a_tracer_in_use),
		cmocka_unit_test(unusual_settings_come_back),
		cmocka_unit_test(killed_run_is_undone),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_in_scratch(tests);
}
