/* --python. The emulate engine writes PT packets, so it stands in for the pt engine. */
#include "tests/lib/harness.h"

#include <stdlib.h>
#include <string.h>

#define SCRIPTS FIXTURES "/python"
#define PYTHON "/usr/bin/python3"
#define RECORD "PYTHONHASHSEED=0 timeout -k 5 500 " PTTRACE " record "

static void record(void **state, const char *arguments)
{
	run_ok(RECORD "--python --engine %s -- " PYTHON " -B -S %s", (const char *)*state,
	       arguments);
}

/* The call paths, with only the functions whose names begin like one of @names. */
static const char *paths_through(const char *names)
{
	return run_ok(PTTRACE " export --format folded -o - | sed 's/ [0-9]*$//' | "
			      "awk -F';' '{ path = \"\"; for (i = 1; i <= NF; i++) "
			      "if ($i ~ /^(%s)$/) path = path \">\" $i; print path }' | sort -u",
		      names);
}

static void check_query(const char *callers)
{
	const char *paths = paths_through(
		"in_child|Thread.run|query|Connection.execute|Cursor.fetchall|sqlite3_step|double");

	assert_contains(paths,
			text("\n%s>query>Connection.execute>sqlite3_step>double\n", callers));
	assert_lacks(paths, "query>sqlite3_step");
	assert_lacks(paths, "execute>double");
}

static void execute_opens_up_into_sqlite(void **state)
{
	const char *modules;

	record(state, SCRIPTS "/mixed.py query");
	check_query("");
	modules = run_ok(PTTRACE " report -F query --format tsv | cut -f2 | sort -u");
	assert_contains(modules, "libsqlite3");
	assert_lacks(modules, "\npython3");
	assert_lacks(modules, "pttrace-python");
	assert_contains(run_ok(PTTRACE " tree -F query"), "query() { /* def mixed.py:13 */");
	assert_int_equal(value_of(run_ok(PTTRACE " info"), "gaps"), 0);
}

/* Python's own frames, with their depths and notes, are those of the python engine. */
static void the_python_frames_are_those_of_the_python_engine(void **state)
{
	const char *const tree = PTTRACE " tree -f none -F main --only-module shapes.py "
					 "--only-module '\\[built-in\\]' | grep -v '#\\|off-CPU'";
	const char *wanted;

	run_ok(RECORD "--engine python -- " PYTHON " -B -S " SCRIPTS "/shapes.py");
	wanted = run_ok("%s", tree);
	assert_contains(wanted, "suspended");
	assert_contains(wanted, "unwound");
	record(state, SCRIPTS "/shapes.py");
	assert_string_equal(run_ok("%s", tree), wanted);
}

static void an_exception_ends_frames_on_both_sides_of_c(void **state)
{
	record(state, SCRIPTS "/mixed.py failing_query");
	assert_contains(paths_through("failing_query|Connection.execute|sqlite3_step|fail|double"),
			"\n>failing_query>Connection.execute>sqlite3_step>fail\n"
			">failing_query>double\n");
	assert_contains(run_ok(PTTRACE " tree -F fail"), "unwound");
}

static void threads_children_and_programs_are_followed(void **state)
{
	record(state, SCRIPTS "/mixed.py in_thread");
	check_query(">Thread.run");
	record(state, SCRIPTS "/mixed.py in_child");
	check_query(">in_child");
	record(state, SCRIPTS "/mixed.py after_exec");
	check_query("");
}

static void a_crash_is_shown_under_its_python_frames(void **state)
{
	const char *tree;

	assert_int_equal(run(RECORD "--python --engine %s -- " PYTHON " -B -S " SCRIPTS
				    "/mixed.py crash",
			     (const char *)*state)
				 .status,
			 139);
	tree = run_ok(PTTRACE " tree -F crash");
	assert_contains(tree, "string_at() {");
	assert_contains(tree, "ffi_call");
	assert_int_equal(count_of(tree, "SIGSEGV"), 1);
}

/* The history begins in the middle of some event, and most names are from long before. */
static void a_snapshot_has_the_names(void **state)
{
	run_ok(RECORD "--python --engine %s -S64K -- " PYTHON " -B -S -c '"
		      "import os\ndef leaf(): pass\ndef outer(): leaf()\n"
		      "for _ in range(20000): outer()\nos._exit(0)'",
	       (const char *)*state);
	assert_contains(paths_through("outer|leaf"), ">outer>leaf\n");
	assert_lacks(paths_through("outer|leaf"), "outer>outer");
	assert_lacks(run_ok(PTTRACE " tree"), "unknown Python");
}

static void what_cannot_work_is_refused(void **state)
{
	(void)state;
	assert_contains(run(RECORD "--python --engine python -- true").err,
			"does not work with --python");
	assert_contains(run(RECORD "--python -t 1ms -- true").err, "--python does not work with");
	assert_contains(run(RECORD "--python -- true").err, "no Python code was recorded");
}

/* An argument chooses tests by a glob. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		WITH_ENGINE("translate", execute_opens_up_into_sqlite),
		WITH_ENGINE("emulate", execute_opens_up_into_sqlite),
		WITH_ENGINE("translate", the_python_frames_are_those_of_the_python_engine),
		WITH_ENGINE("emulate", the_python_frames_are_those_of_the_python_engine),
		WITH_ENGINE("translate", an_exception_ends_frames_on_both_sides_of_c),
		WITH_ENGINE("translate", threads_children_and_programs_are_followed),
		WITH_ENGINE("translate", a_crash_is_shown_under_its_python_frames),
		WITH_ENGINE("translate", a_snapshot_has_the_names),
		WITH_ENGINE("emulate", a_snapshot_has_the_names),
		cmocka_unit_test(what_cannot_work_is_refused),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_in_scratch(tests);
}
