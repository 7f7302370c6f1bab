/* The comparison that the other tests rest on must notice each kind of wrong tree. */
#include "tests/lib/harness.h"
#include "tests/trees/compare.h"

#include <string.h>

static const char tree[] = "#   TID    FUNCTION\n"
			   " [     7] | main() {\n"
			   " [     7] |   t_a() {\n"
			   " [     8] | t_a(); /* inherited */\n"
			   " [     7] |     helper();\n"
			   " [     7] |     t_b(); /* tail call */\n"
			   " [     7] |     will_unwind();\n"
			   " [     7] |   } /* t_a: unwound */\n"
			   " [     7] | } /* main */\n";

static const char report[] =
	"7 0 t_a @f0\n7 1 t_b @f0\nnote unwound\nnote inherited\ncalls 1 helper\ndeepest 2\n";

static const char *changed(const char *string, const char *old, const char *new)
{
	const char *at = strstr(string, old);

	return at ? text("%.*s%s%s", (int)(at - string), string, new, at + strlen(old)) : string;
}

static void expect_fault(const char *old, const char *new, const char *wanted)
{
	const char *fault = compare_tree(changed(tree, old, new), changed(report, old, new), 0);

	require(fault);
	assert_contains(fault, wanted);
}

static void accepts_the_right_tree(void **state)
{
	(void)state;
	assert_null(compare_tree(tree, report, 0));
}

static void notices_each_difference(void **state)
{
	(void)state;
	expect_fault("7 1 t_b", "7 0 t_b", "t_b at depth 0, not t_b at depth 1");
	expect_fault("t_b()", "t_c()", "not t_c");
	expect_fault("t_b()", "other()", "lacks call 2");
	expect_fault("/* inherited */", "", "t_a was not called");
	expect_fault("helper();", "/* gap: lost */", "gap");
	expect_fault("calls 1", "calls 2", "called 2 times, not 1");
	expect_fault("deepest 2", "deepest 1", "deeper than 1");
	expect_fault("note inherited", "note inherited\nnote suspended",
		     "no frame is marked 'suspended'");
	expect_fault(": unwound", "", "t_a is not marked 'unwound'");
	expect_fault("will_unwind", "has_unwound", "t_a is wrongly marked 'unwound'");
	expect_fault("tail call", "tail call, unwound", "t_b is wrongly marked 'unwound'");
	expect_fault("tail call", "tail call, signal", "t_b is wrongly marked 'signal'");
	expect_fault("t_a @f0", "t_a @f0 signal", "t_a is not marked 'signal'");
	expect_fault("/* tail call */", "", "t_b is not marked 'tail call'");
	expect_fault("t_b @f0", "t_b @e0", "t_b is wrongly marked 'tail call'");
	expect_fault("/* main */", "/* mainly */", "the open frame is main");
	expect_fault("} /* main */", "other();", "leaves frames open");
	assert_non_null(compare_tree("", "", 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(accepts_the_right_tree),
		cmocka_unit_test(notices_each_difference),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
