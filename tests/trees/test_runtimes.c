/* Runtimes that move or switch stacks, with each engine. An argument chooses tests by a glob. */
#include "support/vec.h"
#include "tests/trees/trial.h"

#include <stdlib.h>
#include <string.h>

#define COUNT_PATHS                                                                                \
	PTTRACE " tree -f tid | awk -f " SOURCE_DIR "/tests/trees/paths.awk | LC_ALL=C sort"

static const char *record_paths(const char *engine, const char *program)
{
	return run_ok("timeout -k 5 120 " PTTRACE " record --engine %s -- %s | LC_ALL=C sort",
		      engine, program);
}

/* The sum of the counts of the paths that end with @ending. */
static long count_ending(const char *paths, const char *ending)
{
	long sum = 0;

	for (const char *end; (end = strchr(paths, '\n')); paths = end + 1)
		if ((size_t)(end - paths) > strlen(ending) &&
		    !strncmp(end - strlen(ending), ending, strlen(ending)))
			sum += strtol(paths, NULL, 10);
	return sum;
}

/* No path is shown more often than it was taken, with or without its outer part. */
static void expect_true_paths(const char *traced, const char *reported)
{
	assert_int_equal(count_ending(traced, ""), count_ending(reported, ""));
	for (char *rest = (char *)text("%s", traced), *line; *(line = strsep(&rest, "\n"));) {
		const char *ending = strchr(line, '?') ? strchr(line, '/') + 1 : strchr(line, ' ');

		if (strtol(line, NULL, 10) > count_ending(reported, ending))
			give_up("the program did not make these calls: %s", line);
	}
}

static void goroutines_keep_their_callers(void **state)
{
	const char *engine = engine_of(state), *reported, *traced;

	need_program("go");
	run_ok("test -e goroutines || go build -o goroutines " CASES "/goroutines.go");
	reported = record_paths(engine, "./goroutines");
	traced = run_ok("%s", COUNT_PATHS);
	assert_contains(reported, "9 t_even/t_send/t_leaf\n");
	expect_true_paths(traced, reported);
	if (strcmp(engine, "emulate") != 0)
		assert_string_equal(traced, reported);
	assert_int_equal(value_of(run_ok(PTTRACE " info"), "gaps"), 0);
	assert_int_equal(report_cell("main.t_descend", "calls"), 9 * 7 + 9 * 4);

	assert_int_equal(report_cell("main.t_sleep", "calls"), 1);
	assert_true(report_cell("main.t_sleep", "min_ns") >= 99000000);
	assert_true(report_cell("main.t_sleep", "total_ns") + 90000000 <
		    report_cell("main.t_sleep", "max_ns"));
	assert_contains(run_ok(PTTRACE " slowest -F main.t_sleep"), " ms (suspended in between");
	assert_contains(run_ok(PTTRACE " tree -t 90ms"), "main.t_sleep(");
}

static void ocaml_exceptions_unwind(void **state)
{
	const char *engine = engine_of(state), *reported;

	need_program("ocamlopt");
	run_ok("cp " CASES "/exceptions.ml . && ocamlopt -inline 0 exceptions.ml -o exceptions");
	reported = record_paths(engine, "./exceptions");
	assert_contains(reported, "30 t_main/t_try\n");
	assert_string_equal(run_ok("%s", COUNT_PATHS), reported);
}

static void ocaml_fibers_keep_their_callers(void **state)
{
	const char *tree;

	need_program("ocamlopt");
	if (run("test $(ocamlopt -version | cut -d . -f 1) -ge 5").status)
		skip_because("OCaml is older than version 5, and has no effects");
	run_ok("cp " CASES "/effects.ml . && ocamlopt -inline 0 effects.ml -o effects");
	run_ok(PTTRACE " record --engine %s -- ./effects", engine_of(state));
	tree = run_ok(PTTRACE " tree -f none");
	assert_int_equal(count_of(tree, "unwound"), count_of(tree, "caml_runstack: unwound"));
	assert_contains(tree, "caml_call_realloc_stack");
	/* Only the program's stack and the fiber's ever have an outermost frame. */
	assert_string_equal(
		run_ok(PTTRACE
		       " tree -f none -D 1 | grep -v '^#\\|main\\|t_body\\|caml_runstack' | wc -l"),
		"0\n");
	assert_contains(run_ok(PTTRACE " report -F '*t_body*' -f calls,name | grep t_deep"),
			" 201 ");
}

/* A fiber cannot say that it will be unwound, since it waits until then. */
static void boost_fibers_are_unwound_on_their_own_stacks(void **state)
{
	static const char *const libraries[] = { "-lboost_context", "-l:libboost_context.a" };
	const char *engine = engine_of(state);

	if (run("echo '#include <boost/context/fiber.hpp>' | g++ -E -xc++ - >/dev/null").status)
		skip_because("boost.context is not installed");
	for (size_t i = 0; i < COUNT_OF(libraries); i++) {
		run_ok("test -e fibers%zu || g++ -O2 " CASES "/fibers.cpp -o fibers%zu %s", i, i,
		       libraries[i]);
		trial_check(&(struct trial){ engine, text("./fibers%zu", i), ANY_NOTES,
					     "sed s/unwound//" });
		assert_int_equal(count_of(read_file("tree.txt", NULL), "t_endless: unwound"), 1);
	}
}

static void split_stacks_make_no_further_calls(void **state)
{
	compile("gcc -O2 -fsplit-stack", CASES "/split_stack.c", "split_stack");
	trial_check(&(struct trial){ engine_of(state), "./split_stack" });
	assert_contains(read_file("tree.txt", NULL), "__morestack");
}

static void a_label_in_assembly_does_not_hide_its_return(void **state)
{
	compile("gcc -O2", CASES "/other_stack.c", "other_stack");
	trial_check(&(struct trial){ engine_of(state), "./other_stack" });
	assert_int_equal(count_of(read_file("tree.txt", NULL), "} /* call_on */"), 2);
}

/* The depths at which functions that match @pattern were entered, among those that @options show.
 */
static const char *depths_of(const char *pattern, const char *options)
{
	return run_ok(PTTRACE
		      " events %s | awk '$4 == \"enter\" && $6 ~ /%s/ { printf \"%%d \", $5 }'",
		      options, pattern);
}

static void an_exception_unwinds_code_without_symbols(void **state)
{
	const char *engine = engine_of(state), *tree;

	compile("gcc -O1", CASES "/unnamed_throw.c", "unnamed_throw");
	run_ok(PTTRACE " record --engine %s -- ./unnamed_throw", engine);
	tree = run_ok(PTTRACE " tree -f none | grep -B1 t_caught");
	assert_int_equal(count_of(tree, "unwound"), 3);
	/* With no stack pointers, only the return after the last one shows its frame. */
	if (strcmp(engine, "translate") != 0)
		assert_int_equal(count_of(tree, "uncertain"), 2);
	else
		assert_string_equal(depths_of("t_caught", ""), "2 2 2 ");
}

static void a_recursive_function_catches_its_own_exception(void **state)
{
	need_program("ocamlopt");
	run_ok("cp " CASES
	       "/recursive_raise.ml . && ocamlopt recursive_raise.ml -o recursive_raise");
	run_ok(PTTRACE " record --engine %s -- ./recursive_raise", engine_of(state));
	assert_string_equal(depths_of("t_descend|t_caught", "-F '*t_descend*'"),
			    "0 1 2 3 4 5 6 2 ");
}

static void a_trampoline_leads_to_a_call(void **state)
{
	compile("gcc -O2 -Wl,-z,execstack", CASES "/trampoline.c", "trampoline");
	trial_check(&(struct trial){ engine_of(state), "./trampoline", ANY_GAPS });
}

static void a_flat_loop_in_node_stays_shallow(void **state)
{
	const char *engine = engine_of(state);

	need_program("node");
	run_ok(PTTRACE " record --engine %s -- node -e "
		       "'let s = 0; for (let i = 0; i < 2e4; i++) s += JSON.stringify(i).length'",
	       engine);
	assert_string_equal(run_ok(PTTRACE " graph --all -D 600 | wc -l"),
			    run_ok(PTTRACE " graph --all -D 601 | wc -l"));
}

static void exceptions_in_node_unwind_and_stay_shallow(void **state)
{
	const char *engine = engine_of(state);

	need_program("node");
	run_ok(PTTRACE " record --engine %s -- node -e '"
		       "function f(i) { throw i } function g(i) { f(i) + 1 }"
		       "function h(i) { try { g(i) } catch (e) {} }"
		       "for (let i = 0; i < 300; i++) try { g(i) } catch (e) {}"
		       "for (let i = 0; i < 300; i++) h(i)'",
	       engine);
	assert_string_equal(run_ok(PTTRACE " graph --all -D 600 | wc -l"),
			    run_ok(PTTRACE " graph --all -D 601 | wc -l"));
	assert_string_equal(
		run_ok(PTTRACE " tree --all -F '*CEntry*' -D 1 | awk '/CEntry.*suspended/'"), "");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		WITH_EACH_ENGINE(goroutines_keep_their_callers),
		WITH_EACH_ENGINE(ocaml_exceptions_unwind),
		WITH_EACH_ENGINE(ocaml_fibers_keep_their_callers),
		WITH_EACH_ENGINE(boost_fibers_are_unwound_on_their_own_stacks),
		WITH_EACH_ENGINE(split_stacks_make_no_further_calls),
		WITH_EACH_ENGINE(a_label_in_assembly_does_not_hide_its_return),
		WITH_EACH_ENGINE(a_trampoline_leads_to_a_call),
		WITH_ENGINE("translate", an_exception_unwinds_code_without_symbols),
		WITH_ENGINE("emulate", an_exception_unwinds_code_without_symbols),
		WITH_ENGINE("translate", a_recursive_function_catches_its_own_exception),
		WITH_ENGINE("emulate", a_recursive_function_catches_its_own_exception),
		WITH_ENGINE("translate", a_flat_loop_in_node_stays_shallow),
		WITH_ENGINE("emulate", a_flat_loop_in_node_stays_shallow),
		WITH_ENGINE("translate", exceptions_in_node_unwind_and_stay_shallow),
		WITH_ENGINE("emulate", exceptions_in_node_unwind_and_stay_shallow),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_in_scratch(tests);
}
