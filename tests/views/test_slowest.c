#include "tests/views/parse.h"
#include "tests/views/script.h"

#include <string.h>

static void a_small_call_is_shown_whole(void **state)
{
	(void)state;
	record_words(
		"pttrace.data",
		"main{ serve{ handle{ 10 } 5 handle{ parse{ 1 } query{ 900 } } handle{ 30 } } }");
	assert_string_equal(view("slowest -n 2 -F handle"),
			    "# engine: ftrace\n"
			    "\n"
			    "1. handle: 901 ns\n"
			    "   thread:  4242 (prog)\n"
			    "   range:   0.000000015s~0.000000916s\n"
			    "   callers: main > serve\n"
			    "            | handle() {\n"
			    "   1.000 ns |   parse();\n"
			    " 900.000 ns |   query();\n"
			    " 901.000 ns | } /* handle */\n"
			    "\n"
			    "2. handle: 30 ns\n"
			    "   thread:  4242 (prog)\n"
			    "   range:   0.000000916s~0.000000946s\n"
			    "   callers: main > serve\n"
			    "  30.000 ns | handle();\n");
	assert_contains(view("slowest -n 1 -F handle -D 1"),
			"main > serve\n 901.000 ns | handle();\n");
	assert_contains(view("tree -f none -r 0.000000015s~0.000000916s"),
			"      query();\n    } /* handle */\n");
	assert_contains(try_view("slowest -F handel").err, "did you mean handle?");
}

static void short_calls_are_added_up(void **state)
{
	struct script *script = script_new("pttrace.data");
	const char *inside = "            | grow() {\n"
			     "  30.000 us |   flush();\n"
			     "  50.000 us |   copy(); /* 5000 calls */\n"
			     "   3.000 us |   /* 30 other calls */\n"
			     "  83.000 us | } /* grow */\n";

	(void)state;
	script_play(script, "main{ grow{");
	for (int i = 0; i < 5000; i++)
		script_play(script, "copy{ hash{ 4 } 6 }");
	for (int i = 0; i < 30; i++)
		script_call(script, text("helper%d", i), 100);
	script_play(script, "flush{ 30000 } } 17000 }");
	script_end(script);
	assert_contains(view("slowest -F grow"), inside);
	assert_contains(view("slowest -n 3"), inside);
	assert_contains(view("slowest -n 3"), "  50.000 us |     copy(); /* 5000 calls */\n");
}

static void record_at_random(uint64_t seed)
{
	struct script *script = script_new("pttrace.data");
	int depths[2] = { 0 }, index = 0;

	for (int step = 0; step < 20000; step++) {
		index ^= !random_below(&seed, 50);
		script_thread(script, 4242, 4242 + index, NULL);
		script_wait(script, random_below(&seed, UINT64_C(1) << random_below(&seed, 20)));
		if (depths[index] < 3 || (depths[index] < 40 && random_below(&seed, 2))) {
			script_enter(script, (char[]){ 'a' + random_below(&seed, 8), 0 }, 0);
			depths[index]++;
		} else {
			script_leave(script, 0);
			depths[index]--;
		}
	}
	script_end(script);
}

/* The longer the list, the more of a call's inside comes second hand, from calls within it. */
static void the_length_of_the_list_does_not_change_its_start(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 5; seed++) {
		const char *few;

		record_at_random(seed);
		few = view("slowest -n 2");
		assert_string_equal(text("%.*s", (int)strlen(few), view("slowest -n 400")), few);
	}
}

static void the_ranking_is_that_of_a_full_sort(void **state)
{
	(void)state;
	record_at_random(9);
	assert_string_equal(
		view("slowest -n 50 -F '[ab]' | awk -F '[ ~s]+' '/range:/ { printf \"%%.0f\\n\", ($4 - $3) * 1e9 }'"),
		view("events --format json | sed -n 's/.*\"function\":\"[ab]\".*\"duration_ns\":\\([0-9]*\\).*/\\1/p' | sort -rn | head -50"));
}

static void marker_spans_are_ranked_and_counted(void **state)
{
	struct script *script = script_new("pttrace.data");
	json_t *row;

	(void)state;
	script_play(script, "main{");
	for (int i = 1; i <= 3; i++) {
		script_play(script, "idle{ 10 } write{ 1");
		script_marker(script, PTTRACE_MARKER_BEGIN, "frame", 0);
		script_play(script, "1 }");
		script_call(script, "draw", i == 2 ? 9000 : 100);
		script_play(script, "1");
		script_marker(script, PTTRACE_MARKER_END, "frame", i == 2 ? 9002 : 102);
	}
	script_play(script, "}");
	script_end(script);
	assert_contains(view("slowest -n 1 -F frame"), "1. frame: 9.00 us\n");
	assert_contains(view("slowest -n 1 -F frame"), "callers: main\n   9.000 us | draw();\n");
	row = find_object(report_rows(""), "function", "frame");
	assert_string_equal(string_in(row, "module"), "[marker]");
	assert_int_equal(integer_in(row, "calls"), 3);
	assert_int_equal(integer_in(row, "total_ns"), 9206);
	assert_int_equal(integer_in(row, "self_ns"), 0);
}

static void kernel_sections_come_before_calls(void **state)
{
	struct script *script = script_new("pttrace.data");
	const char *list;

	(void)state;
	script_fact(script, "sections", "irqsoff,preemptoff");
	script_play(script, "main{ 100000 ioctl{ 10 spin{ 5000 } 10");
	script_section(script, "irqsoff: a -> b", "do_syscall_64;drv_ioctl", 5015);
	script_wait(script, 500);
	script_section(script, "preemptoff: c -> d", NULL, 600);
	script_play(script, "} }");
	script_end(script);
	list = view("slowest");
	assert_contains(list, "1. irqsoff: a -> b: 5.02 us\n");
	assert_contains(list, "   callers: main > ioctl\n"
			      "   kernel:  do_syscall_64 > drv_ioctl\n"
			      "   5.000 us | spin();\n");
	assert_contains(list, "2. preemptoff: c -> d: 600 ns\n");
	assert_lacks(list, "3. ");
	assert_contains(view("slowest -F main"), "1. main: ");
}

/* The winners lie far apart, among events that share their times, so each takes a seek. */
static void distant_calls_keep_their_callers(void **state)
{
	struct script *script = script_new("pttrace.data");
	const char *slowest;

	(void)state;
	script_gap(script, "lost", 10);
	for (int i = 0; i < 4; i++) {
		script_thread(script, 4242, 4242 + i % 2, "prog");
		script_play(script, text("outer%d{", i));
		for (int j = 0; j < 300000; j++)
			script_call(script, "filler", j % 100 == 0);
		script_play(script, text("slow{ } slow{ inner%d{ %d } } slow{ }", i, 5000 + i));
		for (int j = 0; j < 200000; j++)
			script_call(script, "filler", 1);
	}
	script_end(script);
	slowest = view("slowest -n 4 -F slow -f none");
	assert_contains(slowest, "callers: outer0\nslow() {\n  inner0();\n} /* slow */\n");
	assert_contains(slowest, "callers: outer1\nslow() {\n  inner1();\n} /* slow */\n");
	assert_contains(slowest, "callers: outer0 > outer2\nslow() {\n  inner2();\n} /* slow */\n");
	assert_contains(slowest, "callers: outer1 > outer3\nslow() {\n  inner3();\n} /* slow */\n");
	assert_contains(try_view("slowest -n 1 -F inner1 -N absent").err, "absent");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_small_call_is_shown_whole),
		cmocka_unit_test(short_calls_are_added_up),
		cmocka_unit_test(distant_calls_keep_their_callers),
		cmocka_unit_test(the_length_of_the_list_does_not_change_its_start),
		cmocka_unit_test(the_ranking_is_that_of_a_full_sort),
		cmocka_unit_test(marker_spans_are_ranked_and_counted),
		cmocka_unit_test(kernel_sections_come_before_calls),
	};

	return run_in_scratch(tests);
}
