#include "tests/views/parse.h"
#include "tests/views/script.h"

#include <string.h>

static void record_everything(void)
{
	struct script *script = script_new("pttrace.data");

	script_fact(script, "slowed", "by probes");
	script_play(script, "main{ 1000 parse{ next{ } 1204 }");
	script_marker(script, PTTRACE_MARKER_TEXT, "hello", 0);
	script_marker(script, PTTRACE_MARKER_COUNTER, "queue", -3);
	script_marker(script, PTTRACE_MARKER_ASYNC_BEGIN, "load", 7);
	script_marker(script, PTTRACE_MARKER_BEGIN, "frame", 0);
	script_wait(script, 96);
	script_marker(script, PTTRACE_MARKER_END, "frame", 96);
	script_thread(script, 4242, 4243, "worker");
	script_enter(script, "parse", PTTRACE_SIGNAL);
	script_off_cpu(script, 700);
	script_section(script, "lock wait", NULL, 500);
	script_marker(script, PTTRACE_MARKER_ASYNC_END, "load", 7);
	script_leave(script, 0);
	script_thread(script, 4242, 4242, NULL);
	script_play(script, "}");
	script_end(script);
}

/* The events of a thread, as "phase name time;" each. */
static const char *chrome_events(json_t *events, int tid)
{
	const char *list = "";

	for (size_t i = 0; i < json_array_size(events); i++) {
		json_t *event = json_array_get(events, i);

		if (integer_in(event, "tid") == tid && strcmp(string_in(event, "ph"), "M") != 0)
			list = text("%s%s %s %.7g;", list, string_in(event, "ph"),
				    string_in(event, "name"),
				    json_number_value(json_object_get(event, "ts")));
	}
	return list;
}

static void chrome_has_calls_markers_and_names(void **state)
{
	json_t *trace, *events;

	(void)state;
	record_everything();
	trace = parse_json(view("export --format chrome"));
	events = json_object_get(trace, "traceEvents");
	assert_string_equal(
		chrome_events(events, 4242),
		"B main 1e-06;B parse 1;B next 1.000001;E next 1.000002;E parse 2.204;i hello 2.204;"
		"C queue 2.204;b load 2.204;b frame 2.204;e frame 2.3;E main 3;");
	assert_string_equal(
		chrome_events(events, 4243),
		"B parse 2.3;b off CPU 2.3;e off CPU 3;b lock wait 2.5;e lock wait 3;e load 3;E parse 3;");
	assert_int_equal(
		integer_in(json_object_get(find_object(events, "ph", "C"), "args"), "value"), -3);
	assert_string_equal(
		string_in(json_object_get(find_object(events, "name", "thread_name"), "args"),
			  "name"),
		"prog");
	assert_string_equal(string_in(json_object_get(trace, "otherData"), "slowed"), "by probes");
}

static void perfetto_has_a_track_and_interned_names_for_each_thread(void **state)
{
	const char *trace;

	(void)state;
	record_everything();
	trace = perfetto_text("");
	assert_contains(trace, "name: \"ftrace (times are slowed: by probes)\"");
	assert_contains(trace, "thread { pid: 4242 tid: 4243 thread_name: \"worker\" }");
	assert_int_equal(count_of(trace, "event_names { iid: 2 name: \"parse\" }"), 2);
	assert_contains(
		trace,
		"packet { timestamp: 1000 trusted_packet_sequence_id: 2 track_event { type: TYPE_SLICE_BEGIN name_iid: 2 } sequence_flags: 2 }");
	assert_contains(
		trace,
		"packet { timestamp: 2204 trusted_packet_sequence_id: 2 track_event { type: TYPE_SLICE_END } sequence_flags: 2 }");
	assert_contains(trace, "debug_annotations { string_value: \"signal\" name: \"began\" }");
	assert_contains(trace, "counter_value: -3");
	assert_int_equal(count_of(trace, "TYPE_SLICE_BEGIN"), 8);
	assert_int_equal(count_of(trace, "TYPE_SLICE_END"), 8);
	/* The wait and the section overlap, so each needs a track. */
	assert_int_equal(count_of(trace, "\"waits and gaps\""), 2);
}

static void perfetto_times_take_every_length(void **state)
{
	struct script *script = script_new("pttrace.data");
	const char *trace;

	(void)state;
	for (int bit = 0; bit < 58; bit++)
		script_call(script, "f", UINT64_C(1) << bit);
	script_end(script);
	trace = perfetto_text("");
	for (int bit = 1; bit <= 58; bit++)
		assert_contains(trace, text("timestamp: %llu ", (1ULL << bit) - 1));
}

/* Perfetto drops slices past 255 levels, and would take their ends for those of their callers. */
static void timelines_leave_out_both_ends_of_deep_frames(void **state)
{
	struct script *script = script_new("pttrace.data");
	struct outcome chrome;
	const char *trace;

	(void)state;
	for (int i = 0; i < 600; i++)
		script_play(script, "down{ 10");
	for (int i = 0; i < 600; i++)
		script_play(script, "} 10");
	script_end(script);
	trace = perfetto_text("");
	assert_int_equal(count_of(trace, "TYPE_SLICE_BEGIN"), 254);
	assert_int_equal(count_of(trace, "TYPE_SLICE_END"), 254);
	assert_contains(trace, "timestamp: 11990 ");
	assert_int_equal(count_of(trace, "deeper frames are left out"), 1);
	chrome = try_view("export --format chrome");
	assert_int_equal(count_of(chrome.out, "\"ph\":\"B\""), 254);
	assert_int_equal(count_of(chrome.out, "\"ph\":\"E\""), 254);
	find_object(json_object_get(parse_json(chrome.out), "traceEvents"), "name",
		    "deeper frames are left out");
	assert_contains(chrome.err, "left out 346 frames deeper than 254 levels");
	assert_string_equal(try_view("export --format chrome -D 254").err, "");
}

static void timelines_give_each_cpu_a_positive_id(void **state)
{
	static const char trace[] =
		" 0)   1.000 us    |  first();\n 1)   2.000 us    |  second();\n";
	json_t *events;
	int64_t first;

	(void)state;
	write_file("pttrace.data", trace, strlen(trace));
	events = json_object_get(parse_json(view("export --format chrome")), "traceEvents");
	first = integer_in(find_object(events, "name", "first"), "tid");
	assert_in_range(first, 1 << 22, INT32_MAX);
	assert_in_range(integer_in(find_object(events, "name", "second"), "tid"), first + 1,
			INT32_MAX);
	assert_lacks(perfetto_text(""), "id: -");
}

static void folded_stacks_weigh_their_self_time(void **state)
{
	(void)state;
	record_everything();
	assert_string_equal(view("export --format folded"),
			    "main 1796\n"
			    "main;parse 1204\n"
			    "parse 700\n"
			    "# engine: ftrace (times are slowed: by probes) 0\n");
}

static void the_page_zooms_searches_and_sorts(void **state)
{
	(void)state;
	record_words(
		"pttrace.data",
		"main{ parse{ lex{ 100 } lex{ 100 } 50 } eval{ lookup{ 700 } 49 } tiny{ 1 } }");
	assert_string_equal(
		in_browser(
			"",
			"const all = (selector) => [...document.querySelectorAll(selector)];"
			"const named = (selector, name) => all(selector).find((e) => e.textContent == name);"
			"const width = (name) => Math.round(100 * named('.frame', name).offsetWidth / named('.frame', 'all').offsetWidth);"
			"const rows = () => all('#rows td:first-child').map((e) => e.textContent);"
			"const search = document.querySelector('#search');"
			"say(width('parse'), width('lex'), width('lookup'));"
			"named('.frame', 'parse').click();"
			"say(width('parse'), width('lex'), named('.frame', 'lookup'));"
			"document.querySelector('#reset').click();"
			"say(width('parse'), rows());"
			"named('th', 'Self').click(); say(rows());"
			"named('th', 'Self').click(); say(rows());"
			"named('th', 'Function').click(); say(rows());"
			"search.value = 'LOOK'; search.dispatchEvent(new Event('input'));"
			"say(all('.match').map((e) => e.textContent), rows(), document.querySelector('#matched').textContent);"
			"const paper = () => getComputedStyle(document.body).backgroundColor, before = paper();"
			"document.querySelector('#theme').click(); say(paper() != before);"),
		"25 20 70\n"
		"100 80 \n"
		"25 main,eval,lookup,parse,lex,tiny\n"
		"lookup,lex,parse,eval,tiny,main\n"
		"main,tiny,eval,parse,lex,lookup\n"
		"eval,lex,lookup,main,parse,tiny\n"
		"lookup lookup 700 ns (70.0%) matched\n"
		"true\n");
}

static void the_page_has_the_summary_and_details(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_play(script, "main{ serve{");
	for (int i = 0; i < 50; i++)
		script_play(script, i == 30 ? "handle{ reload{ 9000000 } }" : "handle{ 1000 }");
	script_play(script, "} warm{ handle{ 2000 } } }");
	script_end(script);
	assert_string_equal(
		in_browser(
			"",
			"const all = (selector) => [...document.querySelectorAll(selector)];"
			"const texts = (selector) => all(selector).map((e) => e.textContent.replace('\\u00b5', 'u').replace(/[^ -~]|>/g, ''));"
			"say(texts('#summary')[0].includes('in reload (1 call)'), all('#details')[0].hidden);"
			"all('#rows tr').find((e) => e.firstChild.textContent == 'handle').click();"
			"all('#callers summary')[1].click();"
			"say(texts('#subject'), texts('#callers summary').join('|'));"
			"say(texts('.bin').filter(Boolean));"
			"say(texts('#slowest td').slice(0, 8));"
			"all('.frame').find((e) => e.textContent == 'reload').click();"
			"say(texts('#subject'));"),
		"true true\n"
		"handle serve9.05 ms  50 calls|warm2.00 us  1 call|main2.00 us  1 call\n"
		"49,1,1\n"
		"9.00 ms,4242,0.000030000s~0.009030000s,main  serve,2.00 us,4242,0.009049000s~0.009051000s,main  warm\n"
		"reload\n");
}

static void the_page_stays_small_by_merging_thin_frames(void **state)
{
	struct script *script = script_new("pttrace.data");
	char name[300];

	(void)state;
	script_play(script, "main{ wide{ 100000000 }");
	for (int i = 0; i < 60000; i++) {
		snprintf(name, sizeof(name), "%0250d", i);
		script_call(script, name, 1000);
	}
	script_play(script, "}");
	script_end(script);
	assert_in_range(strlen(view("export --format html")), 1000000, 10000000);
	assert_string_equal(
		in_browser(
			"",
			"for (const frame of document.querySelectorAll('.frame')) say(frame.textContent, parseFloat(frame.style.width))"),
		"all 100\nmain 100\nthinner frames 37.5\nwide 62.5\n");
}

static void a_failed_export_keeps_the_older_file(void **state)
{
	(void)state;
	record_everything();
	view("export -o out.folded");
	assert_contains(read_file("out.folded", NULL), "main;parse 1204\n");
	assert_int_equal(
		run("trap '' XFSZ; ulimit -f 1; " PTTRACE " export --format html -o out.folded")
			.status,
		1);
	assert_contains(read_file("out.folded", NULL), "main;parse 1204\n");
	assert_string_equal(run_ok("ls out.folded*"), "out.folded\n");
	assert_contains(try_view("export --format html -o ./pttrace.data").err, "is the recording");
	assert_contains(try_view("export --format html -o /dev/full").err, "No space left");
	assert_int_equal(try_view("export -o out.txt").status, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(chrome_has_calls_markers_and_names),
		cmocka_unit_test(perfetto_has_a_track_and_interned_names_for_each_thread),
		cmocka_unit_test(perfetto_times_take_every_length),
		cmocka_unit_test(timelines_leave_out_both_ends_of_deep_frames),
		cmocka_unit_test(timelines_give_each_cpu_a_positive_id),
		cmocka_unit_test(the_page_has_the_summary_and_details),
		cmocka_unit_test(folded_stacks_weigh_their_self_time),
		cmocka_unit_test(the_page_zooms_searches_and_sorts),
		cmocka_unit_test(the_page_stays_small_by_merging_thin_frames),
		cmocka_unit_test(a_failed_export_keeps_the_older_file),
	};

	return run_in_scratch(tests);
}
