/* --only, on the kernel's own handling of address filters. */
#include "tests/pmu/guest.h"

#define ROUND "--only t_round --only t_zero --only t_one"
#define IN_LIBRARY "--only 't_*@./libround.so'"

static void assert_only_rounds(size_t threads, unsigned count)
{
	struct rounds rounds = rounds_by_pttrace(DATA);

	assert_all_rounds(rounds, threads, count);
	assert_int_equal(rounds.other_calls, 0);
}

/* How often perf finds @function called, which shows what the hardware traced. */
static size_t traced_calls_of(const char *function)
{
	return count_of(run_ok("perf script -f -i " DATA " --itrace=c -F addr,sym,ip"),
			text(" %s\n", function));
}

static void a_launched_program_is_filtered_from_its_start(void **state)
{
	(void)state;
	assert_lacks(record(ROUND " -- ./moving [ nap=50 ] [ cpu=1 50 ] trigger 50 join"),
		     "warning");
	assert_only_rounds(3, 50);
	if (has_capability("ip_filtering"))
		assert_int_equal(traced_calls_of("t_trigger"), 0);
}

static void attaching_works_on_the_first_page_of_text(void **state)
{
	(void)state;
	attach(ROUND, "./moving-lld [ meet=2 50 ] wait meet=2 trigger 50 join");
	assert_only_rounds(2, 50);
	if (has_capability("ip_filtering"))
		assert_int_equal(traced_calls_of("t_trigger"), 0);
}

static void attaching_works_on_a_whole_module(void **state)
{
	(void)state;
	attach("--only libround.so", "./loader load=./libround.so wait trigger 50 signal");
	assert_all_rounds(rounds_by_pttrace(DATA), 1, 50);
	if (has_capability("ip_filtering"))
		assert_int_equal(traced_calls_of("t_trigger") + traced_calls_of("getpid"), 0);
}

static void threads_under_a_wrapper_script_are_traced(void **state)
{
	(void)state;
	record("--only 't_*@./libround.so' -- sh -c './loader load=./libround.so [ 30 ] settle "
	       "trigger [ 30 ] 30 join; exit'");
	assert_only_rounds(3, 30);
	if (has_capability("ip_filtering"))
		assert_int_equal(traced_calls_of("t_trigger"), 0);
}

static void threads_from_before_a_dlopen_are_traced(void **state)
{
	(void)state;
	record(IN_LIBRARY " -- ./loader [ meet=2 30 meet=2 30 ] load=./libround.so meet=2 settle "
			  "meet=2 60 join");
	assert_only_rounds(2, 60);
}

/* The second has the code elsewhere, and the stopped recorder cannot move the filter in time. */
static void a_thread_that_outruns_the_filter_has_a_gap(void **state)
{
	struct rounds rounds;

	(void)state;
	record(IN_LIBRARY " -- sh -c './loader load=./libround.so settle 40 & wait $!; ./loader "
			  "load=./libround.so settle 40 & wait $!'");
	assert_only_rounds(2, 40);
	record(IN_LIBRARY
	       " -- sh -c 'mkfifo go; ./loader load=./libround.so settle 40 wait <>go | "
	       "{ read line; ./loader stop load=./libround.so [ 20 meet=2 meet=2 20 ] 40 "
	       "meet=2 continue settle meet=2 join; echo >go; }'");
	rounds = rounds_by_pttrace(DATA);
	assert_rounds_or_gaps(rounds, 3, 40);
	assert_int_equal(rounds.threads[1].count, 40);
	assert_int_equal(rounds.threads[2].last, 39);
}

/* The second thread starts while the recorder is stopped, and the third when it has caught up. */
static void a_child_stays_traced_when_its_parent_runs_another_program(void **state)
{
	struct rounds rounds;

	(void)state;
	record(ROUND
	       " -- ./moving stop fork [ 10 meet=2 meet=2 10 ] meet=2 continue switch=20 settle "
	       "meet=2 [ 20 ] 20 join");
	rounds = rounds_by_pttrace(DATA);
	assert_rounds_or_gaps(rounds, 3, 20);
	assert_int_equal(rounds.threads[0].count, 20);
	assert_int_equal(rounds.threads[1].last, 19);
	assert_int_equal(rounds.threads[2].count, 20);
}

/* As in Docker. The guest's /tmp is one. */
static void a_program_on_overlayfs_is_traced(void **state)
{
	(void)state;
	run_ok("cp moving /tmp/on-overlay");
	record(ROUND " -- /tmp/on-overlay [ 30 ] settle trigger 30 join");
	assert_only_rounds(2, 30);
	if (has_capability("ip_filtering"))
		assert_int_equal(traced_calls_of("t_trigger"), 0);
}

static void any_number_of_functions_and_files_is_exact(void **state)
{
	const char *report;

	(void)state;
	run_ok("cp loader 'the loader, renamed'");
	record(IN_LIBRARY " --only t_trigger --only t_handler --only sched_yield -- "
			  "'./the loader, renamed' load=./libround.so settle quick trigger signal "
			  "yield=5");
	assert_all_rounds(rounds_by_pttrace(DATA), 1, 5);
	report = run_ok("./pttrace report");
	assert_contains(report, "t_trigger");
	assert_contains(report, "t_handler");
	assert_contains(report, "sched_yield");
	assert_lacks(report, "t_slow");
	record("--only t_trigger -- './the loader, renamed' quick trigger");
	assert_contains(run_ok("./pttrace tree"), "t_trigger();");
}

/* One range spans the program, and with erratum SKL014 the trace does not say which call left it.
 */
static void code_between_chosen_functions_leaves_no_gap(void **state)
{
	const char *tree;

	(void)state;
	record("--only _start --only main --only t_trigger --only sched_yield -- ./actor settle "
	       "trigger pass=3 settle nest=2");
	tree = run_ok("./pttrace tree --all");
	assert_int_equal(count_of(tree, "t_trigger();\n"), 3);
	assert_int_equal(count_of(tree, "sched_yield();\n"), 3);
	assert_int_equal(rounds_by_pttrace(DATA).gaps, 0);
}

/* Only direct calls lead from code that was not chosen, through t_outer, to t_inner. */
static void a_chosen_function_is_whole_whether_or_not_its_caller_is_traced(void **state)
{
	static const char *const choices[] = {
		"--only _start --only main --only t_inner --only sched_yield -- ./moving",
		"--only _start --only main --only t_inner --only sched_yield -- ./actor",
		"--only t_inner --only t_slow --only main -- ./moving",
		"--only t_inner --only t_slow --only main -- ./actor",
	};

	(void)state;
	for (size_t i = 0; i < sizeof(choices) / sizeof(*choices); i++) {
		const char *tree;

		record(text("%s settle nest=3", choices[i]));
		tree = run_ok("./pttrace tree --all");
		assert_int_equal(count_of(tree, "t_inner() {\n"), 3);
		assert_int_equal(count_of(tree, "t_inner("), 3);
		assert_int_equal(count_of(tree, " getppid();\n"), 3);
		assert_lacks(tree, "suspended");
		assert_int_equal(rounds_by_pttrace(DATA).gaps, 0);
	}
}

/* The callee goes straight to a system call, whether it is traced or not. */
static void calls_that_leave_the_chosen_code_are_leaves(void **state)
{
	const char *tree;

	(void)state;
	record("--only t_outer --only t_inner -- ./actor nest=3");
	tree = run_ok("./pttrace tree --all | cut -d '|' -f 2");
	assert_int_equal(
		count_of(
			tree,
			" t_outer() {\n   t_inner() {\n     getppid();\n     sched_getcpu();\n   } /* t_inner */\n"),
		3);
	assert_lacks(tree, "gap");
}

static void a_recording_without_the_chosen_code_says_so(void **state)
{
	(void)state;
	assert_contains(record(IN_LIBRARY " -- ./loader"), "libround.so was never loaded");
	if (!has_capability("ip_filtering")) {
		assert_contains(record("--only t_trigger -- ./actor 10"), "has no address filters");
		assert_contains(run("./pttrace tree").err, "nothing that --only selects ran");
		return;
	}
	assert_contains(record("--only t_trigger -- ./actor 10"),
			"nothing that --only selects ran");
	assert_contains(run_ok("./pttrace info"), "no calls were recorded");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		everyones_test(a_launched_program_is_filtered_from_its_start),
		everyones_test(attaching_works_on_the_first_page_of_text),
		root_test(attaching_works_on_a_whole_module),
		everyones_test(threads_under_a_wrapper_script_are_traced),
		root_test(threads_from_before_a_dlopen_are_traced),
		root_test(a_thread_that_outruns_the_filter_has_a_gap),
		root_test(a_child_stays_traced_when_its_parent_runs_another_program),
		test_as(without_ipc_lock, a_program_on_overlayfs_is_traced),
		root_test(any_number_of_functions_and_files_is_exact),
		root_test(code_between_chosen_functions_leaves_no_gap),
		root_test(a_chosen_function_is_whole_whether_or_not_its_caller_is_traced),
		root_test(calls_that_leave_the_chosen_code_are_leaves),
		root_test(a_recording_without_the_chosen_code_says_so),
	};

	return run_in_guest(tests, argc, argv);
}
