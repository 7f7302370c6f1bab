/* Values in generated programs, against what the program passed and what gdb shows. */
#include "support/vec.h"
#include "tests/values/common.h"
#include "tests/values/generator.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct generated_call calls[GENERATED_FUNCTIONS];

/* The line that begins with @start, without that; NULL if there is none. */
static const char *line_after(const char *lines, const char *start)
{
	const char *line = strstr(lines, text("\n%s", start));

	line = line ? line + 1 + strlen(start) : NULL;
	return line ? text("%.*s", (int)strcspn(line, "\n"), line) : NULL;
}

static const char *expected_line(const struct generated_call *call)
{
	return text("%s)%s%s", call->arguments, *call->result ? " = " : "", call->result);
}

static bool gdb_lacks_some[GENERATED_FUNCTIONS];

/* A ? stands for any one value, and must not be a guess. */
static bool agrees(const char *shown, const char *expected)
{
	char *glob = (char *)text("%s", shown);

	for (char *at = glob; (at = strchr(at, '?'));)
		*at = '*';
	return fnmatch(glob, expected, 0) == 0;
}

static void check_recording(const char *engine, bool is_optimized)
{
	const char *tree;

	tree_with(engine, "-A 'f[0-9]*'", "./prog");
	tree = run_ok(PTTRACE " tree -f none | sed 's/^ *//; s/;.*//'");
	for (unsigned i = 0; i < GENERATED_FUNCTIONS; i++) {
		const char *shown = line_after(tree, text("f%u(", i)),
			   *expected = expected_line(&calls[i]);
		bool has_all = !calls[i].has_floats || !has_probes(engine);

		require(shown);
		if (is_optimized || !has_all) {
			if (!agrees(shown, expected))
				assert_string_equal(shown, expected);
		} else {
			assert_string_equal(shown, expected);
		}
		/* clang's debug information leaves out parameters now and then. */
		if (!calls[i].is_static && has_all && !gdb_lacks_some[i])
			assert_string_equal(shown, expected);
	}
}

/* gdb confirms the expected lines. In optimized code it lacks some values, and reads others before
 * the prologue has stored them. */
static void check_with_gdb(bool is_optimized)
{
	FILE *script = fopen("script", "w");
	unsigned confirmed = 0;
	const char *lines;

	require(script);
	fprintf(script, "set print frame-arguments all\nset print address off\nset width 0\n"
			"set print entry-values no\nbreak main\nrun\n");
	for (unsigned i = 0; i < GENERATED_FUNCTIONS; i++)
		if (!calls[i].is_static)
			fprintf(script, "tbreak f%u\ncontinue\nfinish\n", i);
	fclose(script);
	lines = run_ok("gdb -q -nx -batch -x script ./prog | sed -nE \""
		       "s/ = /=/g; s/[0-9]+ ('.')/\\1/g;"
		       "s/^Temporary breakpoint [0-9]+, (f[0-9]+) (.*) at .*/\\n\\1\\2/p;"
		       "s/^Value returned is .[0-9]+=/ = /p\" | sed -z 's/\\n = / = /g'");
	for (unsigned i = 0; i < GENERATED_FUNCTIONS; i++) {
		const char *line = line_after(lines, text("f%u(", i));

		if (!is_optimized && !calls[i].is_static)
			assert_string_equal(line ? line : "", expected_line(&calls[i]));
		gdb_lacks_some[i] = !line || strstr(line, "<optimized out>");
		confirmed += line && strcmp(line, expected_line(&calls[i])) == 0;
	}
	assert_true(confirmed >= GENERATED_FUNCTIONS / 8);
}

static void check_compiler(const char *compiler, uint64_t seed)
{
	static const char *const levels[] = { "-O0", "-O2" };
	const char *engine, *chosen = getenv("SEED");

	if (run("command -v gdb && command -v %s", compiler).status)
		skip_because(text("gdb or %s is not installed", compiler));
	for (size_t level = 0; level < COUNT_OF(levels); level++) {
		generate_program("prog.c", seed + level + (chosen ? strtoull(chosen, NULL, 10) : 0),
				 calls);
		print_message("%s %s\n", compiler, levels[level]);
		run_ok("%s %s -g -w prog.c -o prog", compiler, levels[level]);
		check_with_gdb(level);
		for_each_engine(engine) check_recording(engine, level);
	}
}

static void gcc(void **state)
{
	(void)state;
	check_compiler("gcc", 1);
}

static void clang(void **state)
{
	(void)state;
	check_compiler("clang", 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(gcc), cmocka_unit_test(clang) };

	return run_in_scratch(tests);
}
