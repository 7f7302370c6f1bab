/* Runs on the system's python3, or on the interpreter that $PTTRACE_TEST_PYTHON names. */
#include "src/record/engines/python/hint.h"
#include "support/vec.h"
#include "tests/lib/harness.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SCRIPTS FIXTURES "/python"
#define RECORD PTTRACE " record --engine python -- "

static const char *python;
static int minor;

static int find_interpreter(void **state)
{
	enter_scratch(state);

	/* The name may be a wrapper script, which would be the recorder's child. */
	struct outcome found =
		run("%s -c 'import sys; print(sys.version_info[1], sys.executable)'", python);
	char *rest;

	minor = (int)strtol(found.out, &rest, 10);
	python = text("%.*s", (int)strcspn(rest, "\n"), rest);
	setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
	setenv("PYTHONHASHSEED", "0", 1);
	return 0;
}

static struct outcome record(const char *arguments)
{
	if (minor < 9)
		skip_because("there is no CPython 3.9 or later");
	return run(RECORD "%s %s", python, arguments);
}

static struct outcome live(const char *name, int status)
{
	struct outcome outcome = record(text(SCRIPTS "/lives.py %s", name));

	assert_int_equal(outcome.status, status);
	assert_lacks(outcome.err, "Traceback");
	return outcome;
}

static long column_of(const char *function, int column)
{
	return strtol(run_ok(PTTRACE " report --format tsv | awk -F '\\t' '$1 == \"%s\" "
				     "{ sum += $%d } END { printf \"%%.0f\", sum }'",
			     function, column),
		      NULL, 10);
}

static long calls_of(const char *function)
{
	return column_of(function, 3);
}

static uint64_t info(const char *key)
{
	return value_of(run_ok(PTTRACE " info"), key);
}

/* Without places of definition, or the class names that only later versions know. */
static const char *tree(const char *options)
{
	return run_ok(PTTRACE " tree -f none %s | sed -E '/^#/d; s/(, | ..\\s)def [^ ]* ..$/\\1@/; "
			      "s/, @/ *\\//; s/ ..\\s@//; s/Pause\\.|Stack\\.|[a-z]*.<locals>.//'",
		      options);
}

static void frames_begin_and_end_with_notes(void **state)
{
	(void)state;
	assert_int_equal(record(SCRIPTS "/shapes.py").status, 0);
	assert_string_equal(tree("-F main -N leaf"), read_file(SCRIPTS "/shapes.tree", NULL));
	assert_contains(run_ok(PTTRACE " tree"), "leaf() { /* def shapes.py:4 */");
	assert_memory_equal(tree(""), "<module>() {", strlen("<module>() {"));
	assert_int_equal(calls_of("counter"), 5);
	assert_int_equal(calls_of("len"), 4);
}

static void counts_are_those_of_cprofile(void **state)
{
	(void)state;
	assert_int_equal(record(SCRIPTS "/counts.py work").status, 0);

	const char *wanted = run_ok("%s " SCRIPTS "/counts.py profile", python);

	assert_true(count_of(wanted, "\n") > 150);
	assert_string_equal(
		run_ok(PTTRACE " events -F work | %s " SCRIPTS "/counts.py read", python), wanted);
	assert_int_equal(calls_of("fib"), 465);
	assert_int_equal(info("gaps"), 0);
}

static void every_way_to_start_is_recorded(void **state)
{
	static const char *const ways[] = {
		"-m lives one",       "-c 'import lives; lives.one()'",
		"-I -S lives.py one", "lives.pyc one",
		"- one <lives.py",    "-X dev lives.py one",
	};

	(void)state;
	run_ok("cp " SCRIPTS "/lives.py .");
	record("-c 'import py_compile; py_compile.compile(\"lives.py\", \"lives.pyc\")'");
	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		assert_int_equal(record(ways[i]).status, 0);
		assert_int_equal(calls_of("mark"), 1);
	}
}

static void threads_are_recorded(void **state)
{
	(void)state;
	live("threads", 0);
	assert_int_equal(calls_of("mark"), 300000);
	assert_int_equal(info("threads"), 102);
	assert_int_equal(info("gaps"), 0);
	live("bare_thread", 0);
	assert_int_equal(calls_of("mark"), 1);
}

static void tasks_are_recorded(void **state)
{
	(void)state;
	live("tasks", 0);
	assert_int_equal(calls_of(minor < 11 ? "step" : "tasks.<locals>.step"), 18);
	assert_int_equal(count_of(tree("-F '*step' -D 1"), "step(); /* suspended"), 15);
	assert_int_equal(info("gaps"), 0);
}

static void greenlets_are_separate_stacks(void **state)
{
	(void)state;
	if (run("%s -c 'import greenlet'", python).status)
		skip_because("this Python has no greenlet module");
	live("greenlets", 0);
	assert_contains(tree("-H greenlet.switch"), "} /* <module>: suspended */\n"
						    "ping(); /* suspended */\n"
						    "pong(); /* suspended */\n"
						    "ping() { /* resumed */\n"
						    "  mark();\n"
						    "} /* ping */\n"
						    "<module>() { /* resumed */\n");
	assert_int_equal(calls_of("greenlets"), 1);
	assert_int_equal(count_of(tree(""), "<module>() { /* resumed"), 1);
	assert_int_equal(info("gaps"), 0);
}

static void children_are_recorded(void **state)
{
	(void)state;
	live("children", 0);
	assert_int_equal(calls_of("mark"), 22);
	assert_int_equal(info("gaps"), 0);
	live("forks", 0);
	assert_contains(tree(""), "  forks() { /* inherited */\n"
				  "    posix.fork()");
	assert_int_equal(calls_of("forks"), 1);
	assert_int_equal(calls_of("mark"), 1);
	live("replaces", 0);
	assert_contains(tree(""), "} /* <module>: never returned */\n<module>() {");
	assert_int_equal(calls_of("mark"), 2);
}

static void a_sudden_end_loses_nothing(void **state)
{
	(void)state;
	live("exits", 3);
	assert_int_equal(calls_of("mark"), 1000000);
	assert_contains(tree("-N marks"), "posix._exit(); /* never returned */");
	live("killed", 128 + 9);
	assert_int_equal(calls_of("mark"), 1000);
	live("dies_asleep", 128 + 14);
	assert_true(column_of("dies_asleep", 4) >= 200000000);
}

static void times_are_on_the_monotonic_clock(void **state)
{
	enum {
		SLACK_NS = 2000
	};
	char *told = (char *)live("tells_time", 0).out;
	char *logged =
		(char *)run_ok(PTTRACE " events -F time.monotonic_ns | cut -f 1 | tail -n +2");

	(void)state;
	for (int i = 0; i < 2000; i++) {
		uint64_t enter = strtoull(logged, &logged, 10),
			 leave = strtoull(logged, &logged, 10);

		assert_in_range(strtoull(told, &told, 10), enter - SLACK_NS, leave + SLACK_NS);
	}
}

static void the_program_sees_no_change(void **state)
{
	(void)state;
	const char *traced = live("closes_descriptors", 0).out;

	assert_string_equal(traced, run_ok("%s " SCRIPTS "/lives.py closes_descriptors", python));
	assert_int_equal(calls_of("mark"), 1000000);
	assert_string_equal(live("makes_code", 0).out, "freed\n");
	assert_int_equal(calls_of("mark"), 20000);
	assert_contains(run_ok(PTTRACE " report --format tsv"), "<module>\tmade1\t10000\t");
}

static void the_program_outlives_the_recorder(void **state)
{
	(void)state;
	assert_string_equal(record(SCRIPTS "/lives.py outlives_recorder | cat").out, "unharmed\n");
}

static void deep_recursion_is_followed(void **state)
{
	(void)state;
	if (minor < 11)
		skip_because("before 3.11, the C stack is too small");
	live("recurses", 0);
	assert_int_equal(calls_of("recurses"), 20001);
}

static void the_program_can_profile_itself(void **state)
{
	(void)state;
	assert_string_equal(live("profiles_itself", 0).out, "5\n");
	assert_contains(tree(""), "\n    one() {\n      mark();\n");
	assert_int_equal(calls_of("mark"), minor < 12 ? 1 : 6);
	assert_int_equal(info("gaps"), minor < 12);
}

static void a_thread_without_a_buffer_is_reported(void **state)
{
	struct outcome outcome =
		run("ulimit -f 6000; " RECORD "%s " SCRIPTS "/lives.py bare_thread", python);

	(void)state;
	assert_contains(outcome.err, "1 threads of process");
	assert_int_equal(calls_of("mark"), 0);
	live("limits_files", 0);
	assert_int_equal(calls_of("mark"), 1);
}

static void other_programs_get_a_warning(void **state)
{
	struct outcome outcome = run(RECORD "echo fine");

	(void)state;
	assert_string_equal(outcome.out, "fine\n");
	assert_contains(outcome.err, "no Python code was recorded");
}

static void interpreters_and_scripts_are_recognized(void **state)
{
	(void)state;
	run_ok("printf '#!/usr/bin/env python3\\n' >yes; printf '#!/bin/sh\\npython\\n' >no");
	assert_true(is_python_program("./yes"));
	assert_true(is_python_program("/opt/python"));
	assert_true(is_python_program("/opt/python3.13t"));
	assert_false(is_python_program("./no"));
	assert_false(is_python_program("/opt/python/pythonic"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_begin_and_end_with_notes),
		cmocka_unit_test(counts_are_those_of_cprofile),
		cmocka_unit_test(every_way_to_start_is_recorded),
		cmocka_unit_test(threads_are_recorded),
		cmocka_unit_test(tasks_are_recorded),
		cmocka_unit_test(greenlets_are_separate_stacks),
		cmocka_unit_test(children_are_recorded),
		cmocka_unit_test(a_sudden_end_loses_nothing),
		cmocka_unit_test(times_are_on_the_monotonic_clock),
		cmocka_unit_test(the_program_sees_no_change),
		cmocka_unit_test(the_program_outlives_the_recorder),
		cmocka_unit_test(deep_recursion_is_followed),
		cmocka_unit_test(the_program_can_profile_itself),
		cmocka_unit_test(a_thread_without_a_buffer_is_reported),
		cmocka_unit_test(other_programs_get_a_warning),
		cmocka_unit_test(interpreters_and_scripts_are_recognized),
	};

	python = getenv("PTTRACE_TEST_PYTHON");
	if (!python)
		python = access("/usr/bin/python3", X_OK) == 0 ? "/usr/bin/python3" : "python3";
	return cmocka_run_group_tests(tests, find_interpreter, leave_scratch);
}
