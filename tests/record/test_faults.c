/* Limits, kills and changed files: each gives a right result or a clear message. */
#include "tests/record/common.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *functions(void)
{
	return run_ok(PTTRACE " report --format tsv");
}

static void assert_stopped_early(struct outcome outcome, const char *message)
{
	assert_int_equal(outcome.status, 0);
	assert_contains(outcome.err, message);
	assert_int_equal(access("done", F_OK), 0);
	assert_contains(functions(), "early");
	assert_lacks(functions(), "late");
}

static void the_size_limit_stops_only_the_recording(void **state)
{
	(void)state;
	assert_stopped_early(run(EMULATE " --max-size 1M -- ./busy 2000000"),
			     "size limit of 1 MiB");
	assert_in_range(strtol(run_ok("stat -c %%s pttrace.data"), NULL, 10), 1000000, 1 << 20);
	assert_contains(run_ok(PTTRACE " info 2>&1"), "size limit");
}

static void the_disk_is_not_filled(void **state)
{
	(void)state;
	if (run("unshare -rm true").status)
		skip_because("mount namespaces are not permitted");
	assert_stopped_early(
		run("mkdir -p small; unshare -rm sh -c 'mount -t tmpfs -o size=2m none small && " EMULATE
		    " -o small/trace -- ./busy 2000000 && cp small/trace pttrace.data && head -c 100k /dev/zero >small/more'"),
		"the disk is nearly full");
	assert_lacks(run_ok(PTTRACE " info 2>&1"), "cut short");
}

static void a_full_disk_starts_nothing(void **state)
{
	struct outcome outcome;

	(void)state;
	if (run("unshare -rm true").status)
		skip_because("mount namespaces are not permitted");
	outcome = run(
		"mkdir -p small; unshare -rm sh -c 'mount -t tmpfs -o size=8k none small; head -c 8k /dev/zero >small/trace; " EMULATE
		" -o small/trace -- ./busy; echo $?; ls -A small'");
	assert_contains(outcome.err, "No space left");
	assert_string_equal(outcome.out, "125\ntrace\n");
	assert_true(access("running", F_OK));
}

static void a_failed_write_leaves_a_file_that_opens(void **state)
{
	struct outcome outcome = run(
		"prlimit --fsize=200000 " PTTRACE
		" record --engine none -- sh -c 'for i in $(seq 400); do ./busy; done; exit 3'");

	(void)state;
	need_perf_events();
	assert_int_equal(outcome.status, 3);
	assert_contains(outcome.err, "cannot write pttrace.data: File too large");
	run_ok(PTTRACE " info; perf script -i pttrace.data");
}

static void the_duration_stops_only_the_recording(void **state)
{
	(void)state;
	assert_string_equal(
		run_ok(AWAIT EMULATE
		       " --duration 20ms -- ./busy until 2>said & await 'grep -q \"duration is over\" said'; touch stop; wait $!; ls done"),
		"done\n");
	assert_lacks(run(PTTRACE " tree").out, " late(");
}

static void a_killed_recorder_leaves_a_file_that_opens(void **state)
{
	(void)state;
	run_ok(AWAIT
	       "echo earlier >pttrace.data; " EMULATE " -- ./busy until & await '" PTTRACE
	       " report 2>&1 | grep -q step'; kill -9 $!; wait $!; touch stop; await '[ -e done ]'");
	assert_contains(functions(), "early");
	assert_contains(run_ok(PTTRACE " info 2>&1"), "cut short");
	assert_string_equal(read_file("pttrace.data.old", NULL), "earlier\n");
}

static void a_killed_program_leaves_a_whole_file(void **state)
{
	(void)state;
	assert_int_equal(
		run(AWAIT EMULATE
		    " -- ./busy until & await '[ -e running ]'; kill -9 $(cat /proc/$!/task/$!/children); wait $!")
			.status,
		137);
	assert_contains(run_ok(PTTRACE " tree"), "main: never returned");
	assert_lacks(run_ok(PTTRACE " info 2>&1"), "cut short");
}

/* The signal is pending from the start, or comes after a time that differs. */
static void ctrl_c_at_any_stage_loses_no_recording(void **state)
{
	(void)state;
	for (int delay = 0; delay < 60; delay = 2 * delay + 1) {
		struct outcome outcome = run(
			"rm -f pttrace.data.old; echo earlier >pttrace.data; %s " PTTRACE
			" record -- ./busy until",
			delay ? text("timeout --preserve-status -s INT 0.%03d", delay)
			      : "exec env --block-signal=INT sh -c 'kill -INT $$; exec \"$@\"' sh");
		bool replaced = !access("pttrace.data.old", F_OK);

		assert_int_equal(outcome.status, 130);
		assert_string_equal(read_file(replaced ? "pttrace.data.old" : "pttrace.data", NULL),
				    "earlier\n");
		assert_lacks(run_ok("ls -A"), ".pttrace.");
		if (replaced)
			assert_lacks(run(PTTRACE " info 2>&1").out, "cut short");
	}
}

static void a_recording_outlives_its_program(void **state)
{
	(void)state;
	for (int with_id = 0; with_id < 2; with_id++) {
		const char *build = text("cc -O0 -Wl,--build-id=%s " FIXTURES "/record/busy.c",
					 with_id ? "sha1" : "none");

		run_ok("%s -DLATE=first -o prog && " EMULATE " -- ./prog", build);
		run_ok("%s -DLATE=second -o other && cat other >prog", build);
		assert_contains(functions(), "first");
		run_ok("rm prog");
		assert_contains(functions(), "first");
		if (with_id)
			assert_contains(
				run_ok("perf script -i pttrace.data --itrace=c -F addr,sym"),
				" first");
		assert_contains(run("cp other prog; HOME=/nowhere " PTTRACE " tree").err, "prog");
		assert_lacks(run("HOME=/nowhere " PTTRACE " tree").out, "second");
	}
}

static void a_snapshot_of_a_crash_has_its_end(void **state)
{
	(void)state;
	assert_int_equal(run("ulimit -c 0; " EMULATE " -S64K -- ./busy crash").status, 139);
	assert_contains(run_ok(PTTRACE " tree | tail"), "late: never returned");
	assert_lacks(functions(), "early");
	assert_true(strtol(run_ok("stat -c %%s pttrace.data"), NULL, 10) < 80000);
}

static void snapshots_on_a_signal_join_up(void **state)
{
	const char *tree;

	(void)state;
	run_ok(AWAIT EMULATE
	       " -S64M -- ./busy until 2>said & await '[ -e running ]'; for i in 1 2; do kill -USR2 $!; await '[ $(grep -c saved said) = $i ]'; " PTTRACE
	       " report 2>warned | grep -q early && ! grep 'cut short' warned || exit 1; done; touch stop; wait $!");
	tree = run_ok(PTTRACE " tree -N step");
	assert_int_equal(count_of(tree, "early()"), 1);
	assert_int_equal(count_of(tree, "late()"), 1);
	assert_lacks(tree, "gap");
}

static void a_trigger_ends_the_recording(void **state)
{
	(void)state;
	assert_contains(run(EMULATE " --trigger late -S64K -- ./busy 100000").err,
			"late was reached");
	assert_int_equal(access("done", F_OK), 0);
	assert_contains(run_ok(PTTRACE " tree | tail"), "late");
	assert_lacks(functions(), "early");
	/* In a system library, and by another of its names. */
	assert_contains(run(EMULATE " --trigger __close -- ./busy").err, "was reached");
	assert_lacks(functions(), "step");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		tidy_test(the_size_limit_stops_only_the_recording),
		tidy_test(the_disk_is_not_filled),
		tidy_test(a_full_disk_starts_nothing),
		tidy_test(a_failed_write_leaves_a_file_that_opens),
		tidy_test(the_duration_stops_only_the_recording),
		tidy_test(a_killed_recorder_leaves_a_file_that_opens),
		tidy_test(a_killed_program_leaves_a_whole_file),
		tidy_test(ctrl_c_at_any_stage_loses_no_recording),
		tidy_test(a_recording_outlives_its_program),
		tidy_test(a_snapshot_of_a_crash_has_its_end),
		tidy_test(snapshots_on_a_signal_join_up),
		tidy_test(a_trigger_ends_the_recording),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, prepare_busy, leave_scratch);
}
