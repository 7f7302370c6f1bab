#include "tests/views/parse.h"
#include "tests/views/script.h"

#include <stdlib.h>
#include <string.h>

#define FUNCTIONS 6
#define THREADS 3
#define STEPS 20000
#define DEEPEST 12

static void the_table_shows_every_statistic(void **state)
{
	(void)state;
	record_words("pttrace.data",
		     "main{ 10 parse{ 20 } parse{ 40 } parse{ 120 } eval{ 2000 } }");
	assert_string_equal(
		view("report"),
		"# engine: ftrace\n"
		"# CALLS    TOTAL     SELF      MIN     MEAN      P50      P99      MAX  FUNCTION  MODULE\n"
		"      1  2.19 us    10 ns  2.19 us  2.19 us  2.19 us  2.19 us  2.19 us  main      prog\n"
		"      1  2.00 us  2.00 us  2.00 us  2.00 us  2.00 us  2.00 us  2.00 us  eval      prog\n"
		"      3   180 ns   180 ns    20 ns    60 ns    40 ns   120 ns   120 ns  parse     prog\n");
	assert_string_equal(
		view("report --format tsv -s calls -n 1"),
		"function\tmodule\tcalls\ttotal_ns\tself_ns\tmin_ns\tmean_ns\tp50_ns\tp99_ns\tmax_ns\n"
		"parse\tprog\t3\t180\t180\t20\t60\t40\t120\t120\n");
	assert_string_equal(view("report --format tsv -f name -s self"),
			    "function\neval\nparse\nmain\n");
	assert_string_equal(view("report --format tsv -f name -s calls,name"),
			    "function\nparse\neval\nmain\n");
	assert_int_equal(try_view("report -s speed").status, 2);
}

/* What the report should say, worked out the slow and obvious way. */
struct model {
	struct {
		int functions[DEEPEST], depth;
		uint64_t entered[DEEPEST], inside[DEEPEST];
	} threads[THREADS];
	struct {
		uint64_t total, self, durations[STEPS];
		size_t calls;
	} functions[FUNCTIONS];
	uint64_t time;
};

static void model_leave(struct model *model, int index)
{
	__typeof__(*model->threads) *thread = &model->threads[index];
	int depth = --thread->depth, function = thread->functions[depth];
	__typeof__(*model->functions) *row = &model->functions[function];
	uint64_t duration = model->time - thread->entered[depth];
	bool recursive = false;

	for (int i = 0; i < depth; i++)
		recursive |= thread->functions[i] == function;
	row->total += recursive ? 0 : duration;
	row->self += duration - thread->inside[depth];
	row->durations[row->calls++] = duration;
	if (depth)
		thread->inside[depth - 1] += duration;
}

static void play_at_random(struct model *model, uint64_t seed)
{
	struct script *script = script_new("pttrace.data");
	int index = 0;

	for (int step = 0; step < STEPS + THREADS * DEEPEST; step++) {
		uint64_t wait = random_below(&seed, UINT64_C(1) << random_below(&seed, 24));
		int function = random_below(&seed, FUNCTIONS), depth;

		if (step >= STEPS || !random_below(&seed, 20))
			index = step >= STEPS ? step % THREADS : (int)random_below(&seed, THREADS);
		depth = model->threads[index].depth;
		script_thread(script, 4242, 4242 + index, NULL);
		script_wait(script, wait);
		model->time += wait;
		if (step < STEPS && depth < DEEPEST && (!depth || random_below(&seed, 2))) {
			script_enter(script, (char[]){ 'a' + function, 0 }, 0);
			model->threads[index].functions[depth] = function;
			model->threads[index].entered[depth] = model->time;
			model->threads[index].inside[depth] = 0;
			model->threads[index].depth++;
		} else if (depth) {
			script_leave(script, 0);
			model_leave(model, index);
		}
	}
	script_end(script);
}

static int compare_durations(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void assert_within_a_percent(int64_t got, uint64_t wanted)
{
	assert_in_range(got, wanted - wanted / 100, wanted + wanted / 100);
}

static void check_against(struct model *model)
{
	json_t *rows = report_rows("");
	uint64_t traced = 0;

	for (int i = 0; i < FUNCTIONS; i++) {
		json_t *row = find_object(rows, "function", (char[]){ 'a' + i, 0 });
		uint64_t *durations = model->functions[i].durations;
		size_t calls = model->functions[i].calls;

		qsort(durations, calls, sizeof(*durations), compare_durations);
		assert_int_equal(integer_in(row, "calls"), calls);
		assert_int_equal(integer_in(row, "total_ns"), model->functions[i].total);
		assert_int_equal(integer_in(row, "self_ns"), model->functions[i].self);
		assert_int_equal(integer_in(row, "min_ns"), durations[0]);
		assert_int_equal(integer_in(row, "max_ns"), durations[calls - 1]);
		assert_within_a_percent(integer_in(row, "p50_ns"), durations[(calls + 1) / 2 - 1]);
		assert_within_a_percent(integer_in(row, "p99_ns"),
					durations[(calls * 99 + 99) / 100 - 1]);
		traced += model->functions[i].self;
	}
	assert_int_equal(
		integer_in(find_object(report_rows("--by module"), "module", "prog"), "total_ns"),
		traced);
	for (int i = 0; i < FUNCTIONS; i++)
		assert_int_equal(
			strtoull(
				view("export --format folded | awk '/%c [0-9]+$/ { sum += $2 } END { printf \"%%.0f\", sum }'",
				     'a' + i),
				NULL, 10),
			model->functions[i].self);
}

static void random_threads_match_a_plain_model(void **state)
{
	static struct model model;

	(void)state;
	for (uint64_t seed = 1; seed <= 4; seed++) {
		memset(&model, 0, sizeof(model));
		play_at_random(&model, seed);
		check_against(&model);
	}
}

static void counts_do_not_wrap(void **state)
{
	struct script *script = script_new("pttrace.data");
	json_t *row;

	(void)state;
	for (int i = 0; i < 140000; i++)
		script_call(script, i % 2 ? "odd" : "even", i < 139000 ? 50 : 90);
	script_end(script);
	row = find_object(report_rows(""), "function", "odd");
	assert_int_equal(integer_in(row, "calls"), 70000);
	assert_int_equal(integer_in(row, "p99_ns"), 50);
	assert_contains(view("report --histogram '*' --format tsv"), "\n50\t52\t139000\n");
}

static void partial_frames_stay_out_of_the_percentiles(void **state)
{
	struct script *script = script_new("pttrace.data");
	json_t *rows, *row;

	(void)state;
	script_enter(script, "f", PTTRACE_ENTERED_EARLIER);
	script_play(script, "1000 } f{ 10 } f{ 500 g{ }");
	script_gap(script, "trace overflow", 7000);
	script_play(script, "g{ } } f{ 300 g{ }");
	script_end(script);
	rows = report_rows("");
	row = find_object(rows, "function", "f");
	assert_int_equal(integer_in(row, "calls"), 3);
	assert_int_equal(integer_in(row, "max_ns"), 10);
	assert_int_equal(integer_in(row, "total_ns"), 8810);
	assert_int_equal(integer_in(row, "self_ns"), 1810);
	assert_int_equal(integer_in(find_object(rows, "function", "[gap]"), "self_ns"), 7000);
	assert_contains(view("export --format folded"), "f;[gap] 7000\n");
	assert_contains(view("slowest"), "1. f: 7.50 us (with a gap inside)\n");
	assert_contains(view("report --histogram f"), "2 more seen only in part");
}

static void rows_can_be_modules_or_threads_with_time_off_the_cpu(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_play(script, "main{ 5");
	script_module(script, "libz.so");
	script_play(script, "deflate{ 10 pump{ 20");
	script_off_cpu(script, 400);
	script_play(script, "} } }");
	script_thread(script, 4242, 4250, "worker");
	script_play(script, "pump{ 7 }");
	script_end(script);
	assert_string_equal(view("report --by module --format tsv"),
			    "module\tcalls\ttotal_ns\tself_ns\toff_cpu_ns\tself_off_cpu_ns\n"
			    "libz.so\t3\t437\t437\t400\t400\n"
			    "prog\t1\t435\t5\t400\t0\n");
	assert_contains(view("report --by thread"),
			"#  PID   TID  CALLS   TOTAL  OFF-CPU  THREAD\n"
			"  4242  4242      3  435 ns   400 ns  prog\n"
			"  4242  4250      1    7 ns     0 ns  worker\n");
}

static void a_histogram_shows_one_outlier(void **state)
{
	struct script *script = script_new("pttrace.data");
	const char *bars;

	(void)state;
	for (int i = 0; i < 1000; i++)
		script_call(script, "handle", i == 500 ? 50000000 : 1500);
	script_end(script);
	bars = view("report --histogram handle");
	assert_contains(
		bars, "# handle: 1000 calls, min 1.50 us, p50 1.50 us, p99 1.50 us, max 50.0 ms\n");
	assert_contains(bars,
			"1.02 us  1.54 us    999  ########################################\n");
	assert_contains(bars, "33.6 ms  50.3 ms      1  #\n");
	assert_int_equal(try_view("report --histogram handel").status, 1);
	assert_contains(try_view("report --histogram handel").err, "did you mean handle?");
}

static void a_diff_matches_functions_across_builds(void **state)
{
	struct script *script = script_new("new.data");

	(void)state;
	record_words("old.data", "main{ parse{ 100 } gone{ 30 } same{ 5 } }");
	script_module(script, "prog-new");
	script_play(script, "main{ parse{ 400 } parse{ 400 } same{ 5 } }");
	script_end(script);
	assert_string_equal(
		view("report old.data --diff new.data --format tsv -f name,total,self,calls"),
		"function\ttotal_change_ns\tself_change_ns\tcalls_change\n"
		"parse\t700\t700\t1\n"
		"main\t670\t0\t0\n"
		"gone\t-30\t-30\t-1\n"
		"same\t0\t0\t0\n");
	assert_contains(view("report old.data --diff new.data"),
			"100 ns  +700 ns  100 ns  +700 ns      1      +1  parse");
}

static void a_graph_merges_paths_and_can_be_turned_round(void **state)
{
	(void)state;
	record_words(
		"pttrace.data",
		"main{ 1 parse{ 2 alloc{ 10 } alloc{ 10 } } eval{ 100 alloc{ 5 alloc{ 1 } } } }");
	assert_string_equal(view("graph"), "# engine: ftrace\n"
					   "#     TOTAL       SELF      CALLS   FUNCTION\n"
					   " 129.000 ns   1.000 ns          1 | main\n"
					   " 106.000 ns 100.000 ns          1 |   eval\n"
					   "   6.000 ns   5.000 ns          1 |     alloc\n"
					   "   1.000 ns   1.000 ns          1 |       alloc\n"
					   "  22.000 ns   2.000 ns          1 |   parse\n"
					   "  20.000 ns  20.000 ns          2 |     alloc\n");
	assert_contains(view("graph -s first -D 2"),
			"|   parse\n 106.000 ns 106.000 ns          1 |   eval\n");
	assert_string_equal(view("graph --callers alloc -D 2"),
			    "# engine: ftrace\n"
			    "#     TOTAL      CALLS   FUNCTION\n"
			    "  26.000 ns          4 | alloc\n"
			    "  20.000 ns          2 |   <- parse\n"
			    "   6.000 ns          1 |   <- eval\n"
			    "   0.000 ns          1 |   <- alloc\n");
	assert_contains(try_view("graph --callers aloc").err, "did you mean alloc?");
}

static void chosen_columns_keep_the_name(void **state)
{
	(void)state;
	record_words("pttrace.data", "main{ 5 }");
	assert_string_equal(view("report --format tsv -f calls"), "function\tcalls\nmain\t1\n");
}

static void a_cost_that_dwarfs_the_work_is_warned_of(void **state)
{
	static const char *const views[] = { "report", "graph", "summary" };
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_probe_cost(script, 1000);
	script_play(script, "main{");
	for (int i = 0; i < 100; i++)
		script_play(script, "1010 tiny{ 1010 }");
	script_play(script, "1010 }");
	script_end(script);
	assert_int_equal(integer_in(find_object(report_rows(""), "function", "tiny"), "total_ns"),
			 1000);
	for (size_t i = 0; i < sizeof(views) / sizeof(*views); i++) {
		assert_contains(view("%s 2>&1", views[i]), "the ranking cannot be trusted");
		assert_lacks(view("%s --raw-times 2>&1", views[i]), "trusted");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cost_that_dwarfs_the_work_is_warned_of),
		cmocka_unit_test(chosen_columns_keep_the_name),
		cmocka_unit_test(the_table_shows_every_statistic),
		cmocka_unit_test(random_threads_match_a_plain_model),
		cmocka_unit_test(counts_do_not_wrap),
		cmocka_unit_test(partial_frames_stay_out_of_the_percentiles),
		cmocka_unit_test(rows_can_be_modules_or_threads_with_time_off_the_cpu),
		cmocka_unit_test(a_histogram_shows_one_outlier),
		cmocka_unit_test(a_diff_matches_functions_across_builds),
		cmocka_unit_test(a_graph_merges_paths_and_can_be_turned_round),
	};

	return run_in_scratch(tests);
}
