/* The scope and --inline, on real programs under the emulator. */
#include "tests/lib/harness.h"

#include <string.h>

static void record(const char *compiler, const char *source)
{
	if (run("command -v qemu-x86_64").status)
		skip_because("qemu-user is not installed");
	run_ok("%s -pthread -o prog " FIXTURES "/filter/%s", compiler, source);
	run_ok(PTTRACE " record --engine emulate -- ./prog");
}

/* A line for each frame, with its indentation, of the thread that came @nth. */
static const char *outline(int nth, const char *options)
{
	return run_ok(
		PTTRACE
		" events %s | awk -F '\\t' 'NR > 1 && $3 ~ /^[0-9]+$/ { "
		"if (!($3 in seen)) seen[$3] = threads++; "
		"if (seen[$3] == %d && $4 == \"enter\") printf \"%%*s%%s\\n\", $5, \"\", $6 }'",
		options, nth);
}

static const char *outermost(const char *options)
{
	return outline(0, text("-D 1 %s", options));
}

static void a_dynamic_program_reads_like_its_source(void **state)
{
	(void)state;
	record("gcc -O0", "scope.c");
	assert_string_equal(outline(0, "-N atexit"), "constructor\n leaf\n"
						     "main\n"
						     " qsort\n  compare\n"
						     " signal\n"
						     " raise\n  handler\n"
						     " pthread_create\n pthread_join\n"
						     "at_exit\n leaf\n"
						     "destructor\n leaf\n");
	assert_string_equal(outline(1, ""), "worker\n leaf\n");
	assert_contains(outline(0, "--all"), "__libc_start_main");
}

static void unfolding_libc_leaves_start_up_hidden(void **state)
{
	(void)state;
	record("gcc -O0", "scope.c");
	assert_string_equal(outermost("--module libc"), "constructor\nmain\nat_exit\ndestructor\n");
	assert_string_equal(outline(1, "--module libc"), "worker\n leaf\n");
	assert_contains(outline(0, "--module libc -F qsort"), "qsort\n qsort_r\n");
	assert_string_equal(outline(0, "--only-module prog -F qsort"), "compare\n");
}

static void start_up_is_hidden_in_a_static_program(void **state)
{
	(void)state;
	record("gcc -O2 -static", "scope.c");
	assert_string_equal(outermost(""), "constructor\nmain\nat_exit\ndestructor\n");
	assert_string_equal(outline(1, ""), "worker\n leaf\n");
}

static void start_up_is_hidden_in_a_stripped_program(void **state)
{
	static const char *const builds[] = { "gcc -O0 -s",
					      "gcc -O0 -s -fno-asynchronous-unwind-tables" };

	(void)state;
	for (size_t i = 0; i < 2; i++) {
		record(builds[i], "scope.c");
		assert_int_equal(count_of(outermost(""), "prog+0x"), 4);
		assert_int_equal(count_of(outermost("--module libc"), "\n"), 4);
		assert_contains(outline(0, ""), "\n qsort\n  prog+0x");
	}
}

static void without_libc_the_entry_point_is_shown(void **state)
{
	(void)state;
	record("gcc -O0 -static -nostdlib -e begin", "bare.c");
	assert_string_equal(outline(0, ""), "begin\n leave\n");
}

static void an_executable_among_the_system_libraries_is_shown(void **state)
{
	const char *path = strtok((char *)run_ok("gcc -print-prog-name=collect2"), "\n");

	(void)state;
	if (!path || strncmp(path, "/usr/lib/", strlen("/usr/lib/")) != 0)
		skip_because("gcc has no collect2 under /usr/lib");
	record("gcc -O0", "inlined.c");
	run(PTTRACE " record --engine emulate -- %s --version", path);
	assert_contains(run_ok(PTTRACE " report --format tsv"), "\tcollect2\t");
}

static void inlined_functions_get_frames_but_no_counts(void **state)
{
	(void)state;
	record("gcc -O2 -g", "inlined.c");
	assert_string_equal(outline(0, "--inline"), "main\n"
						    " outer\n  inner\n   leaf\n   leaf\n  leaf\n"
						    " inner\n  leaf\n  leaf\n"
						    " inner\n  leaf\n  leaf\n"
						    " leaf\n");
	assert_string_equal(outline(0, "--inline -F outer -N inner"), "outer\n leaf\n");
	assert_contains(run_ok(PTTRACE " tree --inline"), "outer() { /* inlined */");
	assert_contains(run_ok(PTTRACE " report --inline --format tsv"), "inner\tprog\t0\t");

	record("gcc -O2", "inlined.c");
	assert_contains(run(PTTRACE " tree --inline").err, "no debug information");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_dynamic_program_reads_like_its_source),
		cmocka_unit_test(unfolding_libc_leaves_start_up_hidden),
		cmocka_unit_test(start_up_is_hidden_in_a_static_program),
		cmocka_unit_test(start_up_is_hidden_in_a_stripped_program),
		cmocka_unit_test(without_libc_the_entry_point_is_shown),
		cmocka_unit_test(an_executable_among_the_system_libraries_is_shown),
		cmocka_unit_test(inlined_functions_get_frames_but_no_counts),
	};

	return run_in_scratch(tests);
}
