/* Names come from the traced program, and must stay text in every output. */
#include "tests/views/parse.h"
#include "tests/views/script.h"

#include "support/vec.h"

#include <string.h>

#define AS_RECORDED "--demangle no"

static const struct {
	const char *name, *in_json;
} names[] = {
	{ "say \"hi\" \\ 'there'" },
	{ "</script><script>document.title='taken'</script>" },
	{ "<!--<script><img src=x onerror=\"document.title='taken'\">" },
	{ "\033[31mred\a\r\n\ttab\177" },
	{ "csi\xc2\x9b and \xe2\x80\xae reversed" },
	{ "=cmd|' /C calc'!A0" },
	{ " +1" },
	{ "\"open" },
	{ "[u8; 4]" },
	{ "caf\xc3\xa9" },
	{ "bad\xff\xc3(\xed\xa0\x80", "bad\\xff\\xc3(\\xed\\xa0\\x80" },
};

static int record_names(void **state)
{
	struct script *script;

	if (enter_scratch(state))
		return -1;
	script = script_new("pttrace.data");
	script_fact(script, "slowed", names[3].name);
	script_fact(script, "warning", names[3].name);
	script_fact(script, names[3].name, names[10].name);
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		script_thread(script, 100 + i, 100 + i, names[i].name);
		script_module(script, names[i].name);
		script_enter(script, names[i].name, 0);
		for (int kind = PTTRACE_MARKER_TEXT; kind <= PTTRACE_MARKER_ASYNC_END; kind++)
			script_marker(script, kind, names[i].name, 0);
		script_call(script, names[i].name, 1000);
		script_gap(script, names[i].name, 10);
		script_leave(script, 0);
	}
	script_end(script);
	return 0;
}

static const char *in_json(size_t i)
{
	return names[i].in_json ? names[i].in_json : names[i].name;
}

static void assert_is_text(const char *output)
{
	json_t *utf8 = json_string(output);

	assert_non_null(utf8);
	json_decref(utf8);
	assert_null(strpbrk(output, "\033\a\r\177"));
	assert_lacks(output, "\xc2\x9b");
	assert_lacks(output, "\xe2\x80\xae");
}

static void terminals_get_no_controls(void **state)
{
	static const char *const commands[] = {
		"tree -f +task,module",
		"events",
		"events --format json",
		"info",
		"graph",
		"graph --callers '*'",
		"report",
		"report --by module",
		"report --by thread",
		"report --format tsv",
		"report --format json",
		"report --diff pttrace.data",
		"report --histogram '*'",
		"slowest -n 99",
		"export --format folded",
		"export --format chrome",
		"export --format html",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		struct outcome outcome = try_view("%s", commands[i]);

		assert_int_equal(outcome.status, 0);
		assert_is_text(outcome.out);
		assert_is_text(outcome.err);
	}
	assert_contains(view("tree"), "\\x1b[31mred\\x07\\x0d\\x0a\\x09tab\\x7f() {\n");
	assert_contains(view("tree"), "caf\xc3\xa9() {\n");
	assert_is_text(try_view("graph --callers '31mred'").err);
}

static void spreadsheets_get_no_formulas(void **state)
{
	static const char *const commands[] = { "events", "report --format tsv",
						"report --format tsv --by thread" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		assert_string_equal(
			view("%s | awk -F '\\t' 'NR == 1 { columns = NF } NF != columns || /(^|\\t) *[-=+@\"]/'",
			     commands[i]),
			"");
		assert_contains(view("%s", commands[i]), "'=cmd|");
	}
}

static void json_keeps_the_names(void **state)
{
	json_t *rows = report_rows(AS_RECORDED), *events;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_int_equal(integer_in(find_object(rows, "function", in_json(i)), "calls"), 2);
	events = json_object_get(parse_json(view("export --format chrome " AS_RECORDED)),
				 "traceEvents");
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_string_equal(string_in(find_object(events, "name", in_json(i)), "ph"), "B");
	events =
		parse_json(text("[%s]", view("events --format json " AS_RECORDED " | paste -sd,")));
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_int_equal(integer_in(find_object(events, "function", in_json(i)), "tid"),
				 100 + i);
}

static void folded_and_perfetto_keep_their_structure(void **state)
{
	(void)state;
	assert_contains(view("export --format folded"), "[u8\\x3b 4];[u8\\x3b 4] 1000\n");
	assert_string_equal(view("export --format folded | sed -E '/^[^;]+(;[^;]+)? [0-9]+$/d'"),
			    "");
	assert_contains(perfetto_text(""), "name: \"bad\\\\xff\\\\xc3(\\\\xed\\\\xa0\\\\x80\"");
}

static void the_page_runs_nothing(void **state)
{
	(void)state;
	assert_string_equal(
		in_browser(
			AS_RECORDED,
			"const cells = [...document.querySelectorAll('td, .frame')].map((e) => e.textContent);"
			"say(document.scripts.length, document.images.length, document.title == 'taken',"
			"cells.filter((name) => name.startsWith('\\x3c/script>\\x3cscript>')).length);"),
		"3 0 false 4\n");
}

static void long_names_come_through(void **state)
{
	struct script *script = script_new("long.data");
	char name[15001] = "";

	(void)state;
	memset(name, '\377', sizeof(name) - 1);
	script_module(script, name);
	for (int i = 0; i < 20; i++)
		script_call(script, name, 1);
	script_end(script);
	assert_int_equal(count_of(view("tree -f +module long.data"), "\\xff"), 20 * 2 * 15000);
	assert_int_equal(strlen(string_in(json_array_get(report_rows("long.data"), 0), "function")),
			 4 * 15000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(terminals_get_no_controls),
		cmocka_unit_test(spreadsheets_get_no_formulas),
		cmocka_unit_test(json_keeps_the_names),
		cmocka_unit_test(folded_and_perfetto_keep_their_structure),
		cmocka_unit_test(the_page_runs_nothing),
		cmocka_unit_test(long_names_come_through),
	};

	return cmocka_run_group_tests(tests, record_names, leave_scratch);
}
