/* Recordings by the pt engine on the simulated PMU: their trees, and perf's view of them. */
#include "tests/pmu/calls.h"
#include "tests/pmu/flow.h"

#include <stdlib.h>
#include <string.h>

#define DATA_SIZE_FIELD 48 /* in the header of perf.data */

static const char *const cpus[] = { "SIM_CPU=broadwell", "SIM_CPU=cometlake", "SIM_CPU=tigerlake" };

#define for_each_cpu(cpu) for (const char *const *(cpu) = cpus; (cpu) < cpus + 3; (cpu)++)

static const char *record(const char *settings, const char *options)
{
	struct outcome outcome = simulate(settings, options);

	print_message("%s %s\n", settings, options);
	if (outcome.status)
		give_up("status %d: %s", outcome.status, outcome.err);
	return outcome.err;
}

static uint64_t simulator_total(const char *key)
{
	return value_of(read_file("sim.log", NULL), key);
}

static void assert_same_text(const char *found, const char *wanted, const char *what)
{
	size_t at = 0;

	while (found[at] && found[at] == wanted[at])
		at++;
	if (found[at] != wanted[at])
		give_up("%s differs at %zu: '%.60s', not '%.60s'", what, at,
			found + (at > 20 ? at - 20 : 0), wanted + (at > 20 ? at - 20 : 0));
}

static size_t count_calls(const struct calls *calls, const char *letter)
{
	size_t count = 0;

	for (size_t i = 0; i < calls->count; i++)
		count += count_of(calls->threads[i].letters, letter);
	return count;
}

/* Without MTC, perf gives each time slice to the thread before, since the slice's one timestamp
 * comes just before the record of its switch. On Broadwell only the totals can be compared. */
static void assert_perf_agrees(const struct calls *ours, const char *cpu)
{
	struct calls perf = calls_by_perf();

	assert_int_equal(perf.gaps, 0);
	for (const char *letter = "rdlta"; *letter; letter++)
		assert_int_equal(count_calls(ours, text("%c", *letter)),
				 count_calls(&perf, text("%c", *letter)));
	if (strstr(cpu, "broadwell"))
		return;
	assert_int_equal(perf.count, ours->count);
	for (size_t i = 0; i < perf.count; i++) {
		assert_int_equal(perf.threads[i].tid, ours->threads[i].tid);
		assert_same_text(ours->threads[i].letters, perf.threads[i].letters, "perf's list");
	}
}

static struct calls assert_whole_trees(void)
{
	struct calls calls = calls_by_pttrace();

	assert_int_equal(calls.count, WORKERS + 1);
	for (unsigned i = 0; i <= WORKERS; i++)
		assert_same_text(calls.threads[i].tree, whole_tree(i), text("thread %u", i));
	assert_int_equal(calls.gaps, 0);
	return calls;
}

/* A tree that begins late has the callers of its first call too. */
static void assert_end_of_tree(const char *tree, unsigned number)
{
	const char *whole = whole_tree(number), *seen = tree + strspn(tree, "?");

	require(*seen && strlen(seen) < strlen(whole));
	assert_same_text(seen, whole + strlen(whole) - strlen(seen), text("thread %u", number));
}

/* Whatever lies between two gaps is a stretch of the true tree. A caller can come to light late. */
static void assert_true_between_gaps(const char *tree, unsigned number)
{
	char *rest = (char *)text("%s", tree);

	for (char *part; (part = strsep(&rest, "|"));) {
		size_t end;

		part += strspn(part, "?)");
		for (char *late; (late = strchr(part, '?'));)
			memmove(late, late + 1, strlen(late));
		for (end = strlen(part); end && part[end - 1] == ')'; end--)
			part[end - 1] = '\0';
		if (!strstr(whole_tree(number), part))
			give_up("thread %u never made the calls %.200s", number, part);
	}
}

/* The main thread is the one with a real id, and the others have theirs in order. */
static void assert_all_true_between_gaps(const struct calls *calls)
{
	for (const struct thread_calls *thread = calls->threads;
	     thread < calls->threads + calls->count; thread++)
		assert_true_between_gaps(thread->tree, thread->tid > FLOW_NEW_TIDS
							       ? thread->tid - FLOW_NEW_TIDS
							       : 0);
}

static void eight_moving_threads_give_unbroken_trees(void **state)
{
	(void)state;
	for_each_cpu(cpu)
	{
		struct calls calls;

		assert_lacks(record(*cpu, "-m 64K"), "warning");
		assert_true(simulator_total("migrations") > 100 && simulator_total("wraps") > 2);
		calls = assert_whole_trees();
		assert_perf_agrees(&calls, *cpu);
	}
}

static void any_schedule_gives_the_same_trees(void **state)
{
	(void)state;
	for (unsigned seed = 2; seed < 5; seed++) {
		record(text("%s SIM_SEED=%u SIM_LINUX=%u", cpus[seed % 3], seed,
			    seed % 2 ? 612 : 510),
		       "");
		assert_int_equal(simulator_total("swaps"), 0);
		assert_whole_trees();
	}
}

/* Without MTC, the first time slice has a timestamp from before the record of the exec. */
static void the_first_time_slice_belongs_to_the_program(void **state)
{
	(void)state;
	record("SIM_CPU=broadwell", "");
	assert_int_equal(
		count_of(run_ok(PTTRACE " tree --all | grep -v '\\[500000'"), "entered earlier"),
		0);
}

static void finer_timing_resolves_shorter_calls(void **state)
{
	static const char *const levels[] = { "coarse", "normal", "fine" };
	uint64_t resolved = 0;

	(void)state;
	for (size_t i = 0; i < 3; i++) {
		struct calls calls;

		record("SIM_CPU=tigerlake", text("--timing %s", levels[i]));
		calls = assert_whole_trees();
		assert_true(calls.distinct_times > resolved);
		resolved = calls.distinct_times;
		if (i == 2)
			assert_perf_agrees(&calls, "tigerlake");
	}
}

static void check_full_ring(const char *settings)
{
	const char *said = record(settings, "-m 16K"), *share = strstr(said, "up to ");
	struct calls calls = calls_by_pttrace();
	double lost = (double)simulator_total("untraced per mille") / 10;

	require(share && simulator_total("truncations") > 3);
	assert_contains(said, "the trace buffer was full");
	/* The recorder cannot tell whether a thread would have run on that CPU meanwhile. */
	assert_in_range(strtod(share + strlen("up to "), NULL), lost - 1, 2 * lost + 10);
	assert_contains(run_ok(PTTRACE " info"), "% of the time is lost");
	assert_true(calls.gaps > 3 && calls.count == WORKERS + 1);
	assert_all_true_between_gaps(&calls);
	/* Tracing came back each time: the main thread runs last. */
	assert_true(count_of(calls.threads[0].letters, "a") > 5 * ROUNDS);
}

static void a_full_ring_is_a_gap_and_tracing_goes_on(void **state)
{
	(void)state;
	check_full_ring("SIM_CPU=broadwell SIM_LAG=300000");
	check_full_ring("SIM_CPU=cometlake SIM_LAG=250000");
	check_full_ring("SIM_CPU=tigerlake SIM_LAG=250000 SIM_LATE_OFF=1");
}

static void a_snapshot_holds_the_latest_history(void **state)
{
	(void)state;
	for_each_cpu(cpu)
	{
		struct calls calls;

		record(*cpu, "-S64K");
		assert_true(simulator_total("wraps") > 1);
		calls = calls_by_pttrace();
		assert_all_true_between_gaps(&calls);
		assert_true(strlen(calls.threads[0].letters) > 10000);
		assert_true(value_of(run_ok(PTTRACE " info"), "trace bytes") <= 2 * 64 * 1024);
		assert_perf_agrees(&calls, *cpu);
	}
}

/* With the small buffer, the hardware goes round it between two snapshots. */
static void the_pause_for_a_snapshot_is_a_gap(void **state)
{
	(void)state;
	for_each_cpu(cpu)
	{
		const char *size = cpu == cpus + 1 ? "-S32K" : "-S256K";
		const char *said =
			record(text("%s SIM_USR2_EVERY=600000 SIM_PAUSE=7000", *cpu), size);
		struct calls calls = calls_by_pttrace();

		assert_true(count_of(said, "saved a snapshot") > 3 && calls.gaps > 2);
		assert_all_true_between_gaps(&calls);
		assert_in_range(count_of(calls.threads[0].letters, "a"), 10 * ROUNDS, 100 * ROUNDS);
		assert_int_equal(calls_by_perf().gaps, 0);
	}
}

static void a_trigger_saves_what_led_up_to_it(void **state)
{
	(void)state;
	for_each_cpu(cpu)
	{
		struct calls calls;

		assert_contains(record(*cpu, "--trigger t_trigger"), "t_trigger was reached");
		calls = calls_by_pttrace();
		assert_int_equal(calls.count, WORKERS + 1);
		assert_int_equal(calls.threads[0].letters[0], 't');
		assert_true(strlen(calls.threads[0].letters) < 50);
		for (unsigned i = 1; i <= WORKERS; i++)
			assert_same_text(calls.threads[i].tree, whole_tree(i), "a worker");
		assert_perf_agrees(&calls, *cpu);
	}
}

/* Tracing goes on for SIM_LAG steps on each CPU, in however many threads get a turn. */
static void a_trigger_fires_in_any_thread(void **state)
{
	struct calls calls;

	(void)state;
	assert_contains(record("SIM_CPU=cometlake SIM_LINUX=510 SIM_LAG=3000", "--trigger t_down"),
			"was reached");
	calls = calls_by_pttrace();
	assert_all_true_between_gaps(&calls);
	assert_int_equal(count_calls(&calls, "t"), 0);
	/* A call of t_down takes more than ten steps. */
	assert_in_range(count_calls(&calls, "d"), 1, 2 * 3000 / 10);
}

/* Four of the workers are there before, and the other four start later. */
static long start_server(void)
{
	return strtol(
		run_ok("rm -f ready; ./work 4 0 wait >ready & echo $!; until [ -s ready ]; do sleep 0.01; done"),
		NULL, 10);
}

static void attaching_follows_old_and_new_threads(void **state)
{
	long server = start_server();

	(void)state;
	for_each_cpu(cpu)
	{
		struct calls calls;

		record(*cpu, text("-p %ld -m 64K", server));
		calls = calls_by_pttrace();
		assert_int_equal(calls.count, WORKERS + 1);
		for (unsigned i = 0; i <= WORKERS; i++) {
			if (i >= 1 && i <= 4)
				assert_end_of_tree(calls.threads[i].tree, i);
			else
				assert_same_text(calls.threads[i].tree, whole_tree(i), "a thread");
		}
		assert_int_equal(calls.gaps, 0);
		assert_perf_agrees(&calls, *cpu);
	}
	run_ok("kill %ld", server);
}

static void a_turn_on_a_cpu_that_is_not_yet_traced_is_a_gap(void **state)
{
	long server = start_server();
	struct calls calls;

	(void)state;
	record("SIM_CPU=cometlake SIM_STAGGER=60000", text("-p %ld", server));
	run_ok("kill %ld", server);
	calls = calls_by_pttrace();
	assert_contains(run_ok(PTTRACE " tree"), "gap: changed CPU");
	assert_int_equal(calls.count, WORKERS + 1);
	for (unsigned i = 0; i <= WORKERS; i++)
		assert_true_between_gaps(calls.threads[i].tree, i);
}

static void a_filter_keeps_the_chosen_functions(void **state)
{
	(void)state;
	for (size_t cpu = 1; cpu < 3; cpu++) {
		struct calls calls, perf;

		record(cpus[cpu], "--only t_down --only t_round");
		calls = calls_by_pttrace();
		perf = calls_by_perf();
		assert_true(calls.count == WORKERS && perf.count == WORKERS);
		assert_int_equal(calls.gaps + perf.gaps, 0);
		for (unsigned i = 0; i < WORKERS; i++) {
			assert_same_text(calls.threads[i].tree, whole_tree(i + 1), "a worker");
			assert_int_equal(count_of(perf.threads[i].letters, "d"), (i + 1) * ROUNDS);
		}
	}
}

static void more_functions_than_filters_share_ranges(void **state)
{
	struct calls calls;

	(void)state;
	record("SIM_CPU=cometlake", "--only t_leaf --only t_round --only t_after --only exit");
	calls = calls_by_pttrace();
	assert_int_equal(calls.count, WORKERS + 1);
	assert_int_equal(count_of(calls.threads[0].letters, "al"), 100 * ROUNDS);
	assert_same_text(calls.threads[3].tree, whole_tree(3), "a worker");

	record("SIM_CPU=cometlake", "--only 'the work*'");
	assert_whole_trees();
}

/* One CPU's trace then ends earlier than the other's. */
static void a_full_file_has_no_wrong_calls(void **state)
{
	struct calls calls;

	(void)state;
	assert_contains(record("SIM_CPU=cometlake", "-m 128K --max-size 100K"),
			"size limit of 100 KiB");
	assert_true(strtol(run_ok("stat -c %%s pttrace.data"), NULL, 10) <= 100 * 1024);
	calls = calls_by_pttrace();
	assert_int_equal(calls.count, WORKERS);
	assert_all_true_between_gaps(&calls);
}

static void a_killed_recorders_file_has_no_wrong_calls(void **state)
{
	size_t size;
	char *bytes;

	(void)state;
	record("SIM_CPU=cometlake", "-m 64K");
	bytes = read_file("pttrace.data", &size);
	memset(bytes + DATA_SIZE_FIELD, 0, sizeof(uint64_t));
	for (size_t cut = size / 10; cut < size; cut += size / 10) {
		struct calls calls;

		write_file("pttrace.data", bytes, cut);
		calls = calls_by_pttrace();
		assert_true(calls.count > 0);
		assert_all_true_between_gaps(&calls);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(eight_moving_threads_give_unbroken_trees),
		cmocka_unit_test(any_schedule_gives_the_same_trees),
		cmocka_unit_test(the_first_time_slice_belongs_to_the_program),
		cmocka_unit_test(finer_timing_resolves_shorter_calls),
		cmocka_unit_test(a_full_ring_is_a_gap_and_tracing_goes_on),
		cmocka_unit_test(a_snapshot_holds_the_latest_history),
		cmocka_unit_test(the_pause_for_a_snapshot_is_a_gap),
		cmocka_unit_test(a_trigger_saves_what_led_up_to_it),
		cmocka_unit_test(a_trigger_fires_in_any_thread),
		cmocka_unit_test(attaching_follows_old_and_new_threads),
		cmocka_unit_test(a_turn_on_a_cpu_that_is_not_yet_traced_is_a_gap),
		cmocka_unit_test(a_filter_keeps_the_chosen_functions),
		cmocka_unit_test(more_functions_than_filters_share_ranges),
		cmocka_unit_test(a_full_file_has_no_wrong_calls),
		cmocka_unit_test(a_killed_recorders_file_has_no_wrong_calls),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, prepare_flow, leave_scratch);
}
