/* Patterns, by themselves and through each engine, and the ranges that they mark. */
#include "symbolize/selection.h"
#include "tests/symbolize/common.h"

#include <string.h>
#include <unistd.h>

static void compare_ranges(struct module *module)
{
	range_list ranges = { 0 };

	require(module_ranges(module, &ranges) && ranges.count > 5);
	for (size_t i = 0; i < ranges.count; i++) {
		const struct code_range *range = &ranges.items[i];
		struct extent extent = module_function_at(module, range->end - 1);

		assert_int_equal(extent.start, range->start);
		assert_int_equal(extent.end, range->end);
		assert_int_equal(extent.function->entry, range->entry);
		assert_int_equal(extent.function->flags & (FUNCTION_PLT | FUNCTION_UNBOUNDED),
				 range->flags);
		assert_true(!i || range[-1].end == range->start);
	}
	vec_free(&ranges);
}

static void ranges_agree_with_functions(void **state)
{
	(void)state;
	run_ok("gcc -O2 " SHAPES " -o prog && strip prog -o bare");
	compare_ranges(load("prog"));
	compare_ranges(load("bare"));
	compare_ranges(load(LIBC));
}

/* How many ranges of @path the pattern marks, once it has seen the program ./prog. */
static size_t count_marked(enum choice choice, const char *pattern, const char *path)
{
	const char *paths[] = { absolute("prog"), absolute(path) };
	struct selection selection = { 0 };
	size_t count = 0;

	require(selection_add(&selection, choice, (const char *[]){ pattern, NULL }));
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		struct module *module = load(paths[i]);
		range_list ranges = { 0 };

		require(module_ranges(module, &ranges));
		selection_mark(&selection, module, !i, &ranges);
		for (size_t j = 0; i && j < ranges.count; j++)
			count += ranges.items[j].choices == choice;
		vec_free(&ranges);
	}
	selection_free(&selection);
	return count;
}

#define count_only(pattern, path) count_marked(CHOICE_ONLY, pattern, path)

static void functions_by_any_name(void **state)
{
	(void)state;
	run_ok("gcc -O2 " SHAPES " -o prog");
	assert_int_equal(count_only("help*", "prog"), 4); /* two, each with a .cold part */
	assert_int_equal(count_only("internal_long_name", "prog"), 2);
	assert_int_equal(count_only("dispatched", "prog"), 1);
	assert_int_equal(count_only("main@prog", "prog"), 1);
	assert_int_equal(count_only("main@./prog", "prog"), 1);
	assert_int_equal(count_only("main@other", "prog"), 0);
	run_ok("objcopy --redefine-sym 'main=generic[int]' --redefine-sym second=net/http.Get prog a");
	assert_int_equal(count_only("generic[int]", "a"), 1);
	assert_true(count_only("net/http.*", "a") >= 1);
	run_ok("g++ -O2 " SOURCES "/templates.cpp -o prog");
	assert_true(count_only("shop::Item::Item", "prog") >= 1);
}

static void functions_come_before_a_program_of_that_name(void **state)
{
	(void)state;
	run_ok("gcc -O2 " SHAPES " -o prog && cp prog main");
	assert_int_equal(count_only("main", "main"), 1);
	assert_true(count_only("prog", "prog") > 10);
	assert_int_equal(count_only("./main", "main"), count_only("prog", "prog"));
}

static void system_libraries_come_last(void **state)
{
	(void)state;
	run_ok("gcc -O2 " SHAPES " -o prog");
	assert_true(count_only("puts", LIBC) >= 1);
	assert_true(count_only("strlen", LIBC) >= 2); /* one for each kind of processor */
	assert_int_equal(count_only("p*", LIBC), 0);
	assert_true(count_only("p*@libc", LIBC) > 100);
	assert_true(count_marked(CHOICE_SKIP, "p*", LIBC) > 100);
}

static void a_library_goes_by_its_soname(void **state)
{
	(void)state;
	run_ok("gcc -O2 " SHAPES " -o prog && "
	       "gcc -O2 -shared -fPIC -Wl,-soname,libold.so.6 " SHAPES " -o libold-2.31.so");
	assert_true(count_only("libold.so.6", "libold-2.31.so") > 10);
	assert_true(count_only("libold", "libold-2.31.so") > 10);
	assert_int_equal(count_only("libol", "libold-2.31.so"), 0);
}

static const char *tree_of(const char *engine, const char *options, const char *program)
{
	run_ok(PTTRACE " record --engine %s %s -- ./%s", engine, options, program);
	return run_ok(PTTRACE " tree");
}

static void check_imports(const char *engine)
{
	static const char *const linkings[] = { "-Wl,-z,lazy", "-Wl,-z,now,-z,ibtplt", "-fno-plt" };

	for (size_t i = 0; i < COUNT_OF(linkings); i++) {
		run_ok("gcc -O2 %s " SOURCES "/imports.c -o imports", linkings[i]);
		tree_of(engine, "--only 't_*'", "imports");
		assert_string_equal(
			run_ok(PTTRACE
			       " events | awk -F'\\t' '$4 == \"enter\" { printf \"%%s %%s, \", $5, $6 }'"),
			"0 t_work, 1 qsort, 2 t_compare, 1 t_tail, 2 getppid, "
			"0 t_work, 1 qsort, 2 t_compare, 1 t_tail, 2 getppid, ");
	}
}

static void check_engine(const char *engine)
{
	static const char *const libraries[] = { "'libz.*'", "libz", "libz.so.1", "'*@libz'",
						 "/lib/x86_64-linux-gnu/libz.so.1" };
	const char *tree;

	run_ok("gcc -O1 " SOURCES "/compresses.c -o prog -lz && "
	       "gcc -O1 -DLATE " SOURCES "/compresses.c -o late");
	for (size_t i = 0; i < COUNT_OF(libraries); i++) {
		tree = tree_of(engine, text("--only %s", libraries[i]), i == 1 ? "late" : "prog");
		assert_contains(tree, " deflateEnd(");
		assert_lacks(tree, " printf(");
	}
	tree = tree_of(engine, "--only printf@libc.so.6", "prog");
	assert_contains(tree, " printf(");
	assert_lacks(tree, " compress");
	assert_contains(tree_of(engine, "--only printf", "prog"), " printf(");
	assert_lacks(tree_of(engine, "--only '*'", "prog"), "__libc_start_main");
	check_imports(engine);
}

static void emulate_engine(void **state)
{
	(void)state;
	need_program("qemu-x86_64");
	check_engine("emulate");
	tree_of("emulate", "", "prog");
	assert_contains(run_ok(PTTRACE " tree --module libz.so.1"), " deflateEnd(");
	assert_contains(run_ok(PTTRACE " tree --module compress@libz"), " compress2(");
	assert_lacks(run_ok(PTTRACE " tree --module compress@libz"), " deflateEnd(");
}

static void check_skipping(const char *engine)
{
	assert_contains(tree_of(engine, "--skip printf@libc.so.6", "prog"), " compress(");
	assert_lacks(run_ok(PTTRACE " tree"), " printf(");
	assert_lacks(tree_of(engine, "--skip libz", "prog"), " compress(");
}

static void translate_engine(void **state)
{
	(void)state;
	check_engine("translate");
	check_skipping("translate");
}

static void ftrace_engine(void **state)
{
	(void)state;
	if (geteuid())
		skip_because("probes need root");
	check_engine("ftrace");
	check_skipping("ftrace");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbolizer_test(ranges_agree_with_functions),
		symbolizer_test(functions_by_any_name),
		symbolizer_test(functions_come_before_a_program_of_that_name),
		symbolizer_test(system_libraries_come_last),
		symbolizer_test(a_library_goes_by_its_soname),
		symbolizer_test(emulate_engine),
		symbolizer_test(translate_engine),
		symbolizer_test(ftrace_engine),
	};

	return run_in_scratch(tests);
}
