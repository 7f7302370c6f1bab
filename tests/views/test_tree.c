#include "tests/views/parse.h"
#include "tests/views/script.h"

#include <stdlib.h>
#include <string.h>

static void record_example(void)
{
	struct script *script = script_new("pttrace.data");

	script_play(script, "main{ 1000 parse{ 1204 } eval{ 9000");
	script_enter(script, "lookup", PTTRACE_TAIL_CALL);
	script_play(script, "310 } 560 } 50803 }");
	script_end(script);
}

static void tree_has_the_fixed_format(void **state)
{
	(void)state;
	record_example();
	assert_string_equal(view("tree"), "# engine: ftrace\n"
					  "#  DURATION     TID    FUNCTION\n"
					  "            [  4242] | main() {\n"
					  "   1.204 us [  4242] |   parse();\n"
					  "            [  4242] |   eval() {\n"
					  " 310.000 ns [  4242] |     lookup(); /* tail call */\n"
					  "   9.870 us [  4242] |   } /* eval */\n"
					  "  62.877 us [  4242] | } /* main */\n");
}

static void fields_choose_the_columns(void **state)
{
	(void)state;
	record_example();
	assert_contains(view("tree -f tid"), "\n [  4242] |   parse();\n");
	assert_contains(view("tree -f none"), "\nmain() {\n  parse();\n");
	assert_contains(view("tree -f +depth"), "\n   1.204 us [  4242]      1 |   parse();\n");
	assert_contains(
		view("tree -f module,task,delta,elapsed,time,pid"),
		"\n [  4242]       5.000001000   0.000001000s   1.000 us            prog                 prog |   parse();\n");
	assert_int_equal(try_view("tree -f tid,colour").status, 2);
	assert_contains(try_view("tree -f tid,colour").err, "'colour'; choose from duration, pid");
}

static void durations_keep_three_decimals_in_every_unit(void **state)
{
	(void)state;
	record_words("pttrace.data", "a{ } a{ 7 } a{ 999 } a{ 1000 } a{ 999999 } a{ 1000000 } "
				     "a{ 999999999 } a{ 5001000000 } a{ 86400000000000 }");
	assert_contains(view("tree -f duration"), "   0.000 ns | a();\n"
						  "   7.000 ns | a();\n"
						  " 999.000 ns | a();\n"
						  "   1.000 us | a();\n"
						  " 999.999 us | a();\n"
						  "   1.000 ms | a();\n"
						  " 999.999 ms | a();\n"
						  "    5.001 s | a();\n"
						  " 86400.000 s | a();\n");
}

static void notes_go_on_the_line_that_they_are_about(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_enter(script, "main", 0);
	script_enter(script, "handler", PTTRACE_SIGNAL);
	script_enter(script, "jump", PTTRACE_TAIL_CALL);
	script_leave(script, PTTRACE_UNWOUND);
	script_leave(script, PTTRACE_UNWOUND);
	script_end(script);
	assert_contains(view("tree -f none"), "main() {\n"
					      "  handler() { /* signal */\n"
					      "    jump(); /* tail call, unwound */\n"
					      "  } /* handler: unwound */\n"
					      "} /* main: never returned */\n");
}

static void markers_gaps_and_waits_are_comments(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_play(script, "main{");
	script_marker(script, PTTRACE_MARKER_TEXT, "hello", 0);
	script_marker(script, PTTRACE_MARKER_COUNTER, "queue", -3);
	script_marker(script, PTTRACE_MARKER_ASYNC_BEGIN, "load", 7);
	script_play(script, "read{");
	script_off_cpu(script, 2500000);
	script_play(script, "}");
	script_gap(script, "trace overflow", 41200);
	script_play(script, "}");
	script_end(script);
	assert_contains(view("tree -f none"), "main() {\n"
					      "  /* marker: hello */\n"
					      "  /* counter: queue = -3 */\n"
					      "  /* async begin: load #7 */\n"
					      "  read();\n"
					      "  /* gap: trace overflow, 41.2 us */\n");
	assert_contains(view("tree -f none --off-cpu"), "  read() {\n    /* off CPU: 2.50 ms */\n");
	assert_contains(view("events"), "\tmarker\t1\tqueue\t\tcounter -3\n");
	assert_contains(view("events"), "\tgap\t1\ttrace overflow\t\t41200 ns\n");
	assert_lacks(view("events"), "off-cpu");
	assert_contains(view("events --off-cpu"), "\toff-cpu\t2\t\t\t2500000 ns\n");
	assert_contains(try_view("tree").err, "the trace has 1 gap");
}

static void a_leaf_stays_one_line_while_other_threads_run(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_play(script, "main{ wait{ 10");
	script_thread(script, 4242, 4243, "worker");
	script_play(script, "work{ 20 } 5");
	script_thread(script, 4242, 4242, NULL);
	script_play(script, "} }");
	script_end(script);
	assert_contains(view("tree"), "  35.000 ns [  4242] |   wait();\n");
	assert_string_equal(view("events | cut -f 1,3,4,6 | tail -n +3"),
			    "5000000000\t4242\tenter\twait\n"
			    "5000000010\t4243\tenter\twork\n"
			    "5000000030\t4243\tleave\twork\n"
			    "5000000035\t4242\tleave\twait\n"
			    "5000000035\t4242\tleave\tmain\n");
}

static void events_are_tsv_or_json_lines(void **state)
{
	json_t *event;

	(void)state;
	record_example();
	assert_string_equal(view("events | head -3"),
			    "time_ns\tpid\ttid\tkind\tdepth\tfunction\tmodule\tsite\n"
			    "5000000000\t4242\t4242\tenter\t0\tmain\tprog\t\n"
			    "5000001000\t4242\t4242\tenter\t1\tparse\tprog\t\n");
	assert_contains(try_view("events").err, "engine: ftrace");
	event = parse_json(view("events --format json | sed -n 6p"));
	assert_int_equal(integer_in(event, "time_ns"), SCRIPT_START + 11514);
	assert_int_equal(integer_in(event, "duration_ns"), 310);
	assert_int_equal(integer_in(event, "depth"), 2);
	assert_string_equal(string_in(event, "kind"), "leave");
	assert_string_equal(string_in(event, "function"), "lookup");
	assert_string_equal(json_string_value(json_array_get(json_object_get(event, "notes"), 0)),
			    "tail call");
}

static void deep_recursion_stays_on_the_screen_in_every_view(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	for (int i = 0; i < 100000; i++)
		script_play(script, "down{ 1");
	for (int i = 0; i < 100000; i++)
		script_leave(script, 0);
	script_end(script);
	assert_in_range(strtol(view("tree -f none | wc -L"), NULL, 10), 100, 220);
	assert_in_range(strtol(view("graph | wc -L"), NULL, 10), 100, 250);
	/* The margin and the indentation together give the depth. */
	assert_string_equal(
		view("tree -f depth | awk '/^# the margin/ { margin = $NF } /^#/ { next } "
		     "{ match($0, /\\| +/); right += $1 == margin + (RLENGTH - 2) / 2 } END { print right }'"),
		"199999\n");
	assert_int_equal(integer_in(find_object(report_rows(""), "function", "down"), "total_ns"),
			 100000);
	assert_string_equal(
		view("export --format folded | awk '{ sum += $NF } END { print sum, NR }'"),
		"100000 1002\n");
	assert_contains(view("graph --callers down"), " 100.000 us     100000 | down\n");
	assert_contains(view("slowest -n 3"), "callers: down (2 deep)\n");
	assert_true(strlen(view("export --format html")) < 100000);
}

static void info_prints_keys_and_values(void **state)
{
	(void)state;
	record_example();
	assert_contains(view("info"), "engine: ftrace\ntimed: yes\n");
	assert_int_equal(value_of(view("info - <pttrace.data"), "threads"), 1);
	assert_int_equal(value_of(view("info -i pttrace.data"), "gaps"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tree_has_the_fixed_format),
		cmocka_unit_test(fields_choose_the_columns),
		cmocka_unit_test(durations_keep_three_decimals_in_every_unit),
		cmocka_unit_test(notes_go_on_the_line_that_they_are_about),
		cmocka_unit_test(markers_gaps_and_waits_are_comments),
		cmocka_unit_test(a_leaf_stays_one_line_while_other_threads_run),
		cmocka_unit_test(events_are_tsv_or_json_lines),
		cmocka_unit_test(deep_recursion_stays_on_the_screen_in_every_view),
		cmocka_unit_test(info_prints_keys_and_values),
	};

	return run_in_scratch(tests);
}
