/* Whole runs, snapshots, triggers and attaching, on the kernel's own PT driver. */
#include "tests/pmu/guest.h"

#include <stdlib.h>
#include <string.h>

/* Seven threads that share CPUs and move between them, with 100 rounds each. */
#define CROWD                                                                                      \
	"[ cpu=0 yield=50 cpu=1 50 ] [ cpu=0 yield=50 cpu=2 50 ] [ cpu=0 yield=100 ] "             \
	"[ cpu=3 nap=50 cpu=0 50 ] [ cpu=3 100 ] [ nap=100 ] 100 join"
#define CROWD_THREADS 7

/* perf asks the processor itself for the rate of MTC packets, and the model cannot answer that. */
static void perf_records_on_the_model(void **state)
{
	(void)state;
	run_ok("perf record -o perf.data %s ./actor 50 cpu=1 nap=25 cpu=2 25",
	       has_capability("psb_cyc") ? "-e intel_pt/mtc=0,cyc/u"
					 : "--per-thread -e intel_pt/tsc=0/u");
	assert_all_rounds(rounds_by_perf("perf.data"), 1, 100);
	assert_all_rounds(rounds_by_pttrace("perf.data"), 1, 100);
}

static void a_whole_run_has_every_call(void **state)
{
	(void)state;
	assert_lacks(record("-- ./actor " CROWD), "warning");
	assert_all_rounds(rounds_by_pttrace(DATA), CROWD_THREADS, 100);
}

/* Without MTC, perf gives each time slice to the thread before, and cannot read the first. */
static void perf_reads_the_same_calls(void **state)
{
	bool has_mtc = has_capability("mtc");

	(void)state;
	if (has_mtc)
		record("-- ./actor " CROWD);
	else
		attach("", "./actor wait 100");
	assert_all_rounds(rounds_by_perf(DATA), has_mtc ? CROWD_THREADS : 1, 100);
}

static void children_and_their_threads_are_followed(void **state)
{
	(void)state;
	record("-- sh -c './moving [ 40 ] 40 join & ./actor 40; wait'");
	/* With neither, threads of a child that happen to share a CPU have gaps. */
	if (has_capability("mtc") || !run("uname -r | grep '^6\\.12'").status)
		assert_all_rounds(rounds_by_pttrace(DATA), 3, 40);
	else
		assert_true(rounds_by_pttrace(DATA).count > 0);
}

static void the_self_test_passes(void **state)
{
	struct outcome outcome = run_script("./pttrace doctor --self-test");

	(void)state;
	assert_contains(outcome.out, "uses the pt engine");
	assert_contains(outcome.out, "pt       works\n"
				     "         whole run  ok\n"
				     "         -S         ok\n"
				     "         --trigger  ok\n"
				     "         --only     ok\n"
				     "         -p         ok\n");
}

static const char *config_in(const char *path)
{
	return run_ok("perf evlist -v -i %s | grep -o -m 1 'config: 0x[0-9a-f]*'", path);
}

static void coarse_timing_is_perfs_default(void **state)
{
	(void)state;
	run_ok("perf record -o perf.data -e intel_pt/%s/u ./actor",
	       has_capability("ptwrite") ? "ptw,fup_on_ptw" : "");
	record("--timing coarse -- ./actor");
	assert_string_equal(config_in(DATA), config_in("perf.data"));
}

static void finer_timing_resolves_shorter_calls(void **state)
{
	unsigned coarse;

	(void)state;
	if (!has_capability("psb_cyc")) {
		assert_contains(record("--timing fine -- ./actor"), "no cycle packets");
		return;
	}
	record("-m 1M -- ./actor 100");
	assert_contains(run_ok("./pttrace info"), "timing: coarse");
	coarse = rounds_by_pttrace(DATA).distinct_times;
	record("--timing fine -- ./actor 100");
	assert_all_rounds(rounds_by_pttrace(DATA), 1, 100);
	assert_all_rounds(rounds_by_perf(DATA), 1, 100);
	assert_true(rounds_by_pttrace(DATA).distinct_times > coarse);
}

static void a_snapshot_holds_the_latest_history(void **state)
{
	struct rounds rounds;

	(void)state;
	record("-S16K -- ./actor cpu=1 1200");
	rounds = rounds_by_pttrace(DATA);
	assert_int_equal(rounds.count, 1);
	assert_true(rounds.threads[0].first > 0 && rounds.threads[0].unbroken > 10);
	assert_int_equal(rounds.threads[0].last, 1199);
}

/* With so little trace for each switch, the trace reaches further back than the switches. */
static void a_snapshot_gives_no_call_to_the_wrong_thread(void **state)
{
	struct rounds rounds;

	(void)state;
	record("-S32K --only t_round@./actor --only t_zero@./actor --only t_one@./actor -- taskset -c 1 ./actor [ 5 ] join "
	       "[ pass=600 20 ] pass=600 20 join");
	rounds = rounds_by_pttrace(DATA);
	assert_true(rounds.count >= 2);
	/* The first round after a gap shows as entered earlier, and is not counted. */
	assert_in_range(rounds.threads[0].count, 19, 20);
	assert_in_range(rounds.threads[rounds.count - 1].count, 19, 20);
}

static void each_snapshot_adds_what_is_new(void **state)
{
	const char *said = record("-S256K -- ./actor [ nap=300 ] 100 snapshot settle cpu=2 100 "
				  "snapshot 50 settle 50 join");

	(void)state;
	assert_int_equal(count_of(said, "saved a snapshot"), 2);
	assert_rounds_or_gaps(rounds_by_pttrace(DATA), 2, 300);
}

static void a_trigger_saves_what_led_up_to_it(void **state)
{
	(void)state;
	assert_contains(record("-S256K --trigger t_trigger -- ./actor [ 60 meet=2 ] [ cpu=2 60 "
			       "meet=2 trigger ] join settle 60"),
			"t_trigger was reached");
	assert_all_rounds(rounds_by_pttrace(DATA), 2, 60);
}

static void a_trigger_waits_for_its_library(void **state)
{
	(void)state;
	assert_contains(record("--trigger t_round@./libround.so -- ./loader load=./libround.so 1"),
			"was reached");
	assert_contains(record("--trigger t_round@./libround.so -- ./loader"),
			"the trigger was never set");
	assert_contains(record("--trigger t_trigger -- ./actor 1"), "t_trigger was never reached");
	assert_contains(attach("--trigger t_trigger", "./moving wait trigger"), "was reached");
	assert_contains(run_script("./pttrace record --engine pt --trigger 't_*' -- ./actor").err,
			"only 4 hardware breakpoints");
}

/* The slow call comes from a sixth place, when the others have taken all the debug registers. */
static void a_trigger_with_a_time_waits_for_a_slow_call(void **state)
{
	const char *said =
		record("-S256K --trigger 't_slow>1s' -- ./moving quick settle quick settle "
		       "20 [ quick ] slow settle settle 20");
	struct rounds rounds = rounds_by_pttrace(DATA);
	char *reach = strstr(said, "reaches back "), *unit = NULL;

	(void)state;
	assert_contains(said, "t_slow took longer than 1s");
	assert_true(reach && strtod(reach + strlen("reaches back "), &unit) > 1.2);
	assert_true(unit && !strncmp(unit + strspn(unit, " "), "s ", 2));
	assert_int_equal(rounds.count, 1);
	assert_int_equal(rounds.threads[0].first, 0);
	assert_in_range(rounds.threads[0].count, 20, 39);
	assert_contains(run_ok("./pttrace tree -t 1s"), "} /* t_slow */");
	assert_contains(record("--trigger 't_slow>100s' -- ./actor quick settle slow quick"),
			"t_slow never took longer than 100s");
}

/* Each process has the function at another address. */
static void a_trigger_is_set_in_each_process(void **state)
{
	(void)state;
	assert_contains(
		attach("-p $other --trigger t_trigger",
		       "./moving wait trigger <>go >ready & other=$!; read line <ready;"
		       "rm -f never; mkfifo never; start() { exec ./moving wait <>never; }; start"),
		"t_trigger was reached");
}

static void attaching_follows_old_and_new_threads(void **state)
{
	(void)state;
	attach("",
	       "./moving [ meet=3 nap=80 ] [ cpu=1 meet=3 80 ] wait meet=3 [ yield=80 ] 80 join");
	assert_all_rounds(rounds_by_pttrace(DATA), 4, 80);
}

/* Tracing begins on one CPU after another. */
static void attaching_to_moving_threads_shows_no_wrong_calls(void **state)
{
	(void)state;
	attach("", "./actor [ nap=4000 ] [ nap=4000 ] [ nap=4000 ] wait nap=200");
	assert_true(rounds_by_pttrace(DATA).count >= 1);
}

/* One CPU's trace then ends earlier than another's. */
static void a_full_file_has_no_wrong_calls(void **state)
{
	(void)state;
	assert_contains(record("-m 32K --max-size 80K -- ./actor [ nap=1500 ] nap=1500 join"),
			"size limit of 80 KiB");
	assert_true(strtol(run_ok("stat -c %%s " DATA), NULL, 10) <= 80 * 1024);
	assert_true(rounds_by_pttrace(DATA).count > 0);
}

static void a_killed_recorders_file_has_no_wrong_calls(void **state)
{
	const size_t data_size_field = 48; /* in the header of perf.data */
	size_t size, threads = 0;
	char *bytes;

	(void)state;
	record("-m 64K -- ./actor " CROWD);
	bytes = read_file(DATA, &size);
	memset(bytes + data_size_field, 0, sizeof(uint64_t));
	for (size_t cut = size / 2; cut < size; cut += size / 20) {
		write_file("cut", bytes, cut);
		if (!run("./pttrace info -i cut").status)
			threads += rounds_by_pttrace("cut").count;
	}
	assert_true(threads > 0);
}

/* Before Linux 6.12, PT runs on through a switch between the threads of a child process. */
static void threads_of_a_child_that_share_a_cpu_are_not_confused(void **state)
{
	(void)state;
	record("-- sh -c './actor cpu=1 [ yield=100 ] [ yield=100 ] yield=100 join 50; exit'");
	assert_true(rounds_by_pttrace(DATA).count > 0);
}

static void signals_and_rseq_aborts_are_told_apart(void **state)
{
	const char *tree;

	(void)state;
	record("-- ./actor 1 rseq signal rseq 1");
	assert_all_rounds(rounds_by_pttrace(DATA), 1, 2);
	tree = run_ok("./pttrace tree -F t_sequence -F t_handler");
	assert_int_equal(count_of(tree, "t_sequence() {"), 2);
	assert_int_equal(count_of(tree, "signal"), 1);
	assert_contains(tree, "t_handler(); /* signal");
}

static void ptwrite_values_are_markers(void **state)
{
	const char *tree;

	(void)state;
	record("-- ./actor 1 value=42 1 value=-0x123456789");
	assert_all_rounds(rounds_by_pttrace(DATA), 1, 2);
	tree = run_ok("./pttrace tree");
	assert_int_equal(count_of(tree, "ptwrite"), has_capability("ptwrite") ? 2 : 0);
	if (!has_capability("ptwrite"))
		return;
	assert_contains(tree, "ptwrite = 42");
	assert_contains(tree, "ptwrite = -4886718345");
	assert_contains(run_ok("perf script -i " DATA " --itrace=w -F synth"), "payload: 0x2a");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		root_test(perf_records_on_the_model),
		everyones_test(a_whole_run_has_every_call),
		root_test(perf_reads_the_same_calls),
		root_test(children_and_their_threads_are_followed),
		test_as(as_user, the_self_test_passes),
		root_test(coarse_timing_is_perfs_default),
		root_test(finer_timing_resolves_shorter_calls),
		everyones_test(a_snapshot_holds_the_latest_history),
		root_test(a_snapshot_gives_no_call_to_the_wrong_thread),
		root_test(each_snapshot_adds_what_is_new),
		everyones_test(a_trigger_saves_what_led_up_to_it),
		test_as(as_user, a_trigger_waits_for_its_library),
		test_as(as_user, a_trigger_with_a_time_waits_for_a_slow_call),
		root_test(a_trigger_is_set_in_each_process),
		everyones_test(attaching_follows_old_and_new_threads),
		root_test(attaching_to_moving_threads_shows_no_wrong_calls),
		root_test(a_full_file_has_no_wrong_calls),
		root_test(a_killed_recorders_file_has_no_wrong_calls),
		root_test(threads_of_a_child_that_share_a_cpu_are_not_confused),
		root_test(signals_and_rseq_aborts_are_told_apart),
		root_test(ptwrite_values_are_markers),
	};

	return run_in_guest(tests, argc, argv);
}
