/* Each process gets only its own trace buffers. */
#include "tests/record/common.h"

#include <stdio.h>

static void check_siblings(const char *engine)
{
	unsigned long root, nobody, parent;
	const char *out;

	need_root();
	out = run_ok(PTTRACE " record --engine %s -- /usr/bin/python3 -S " FIXTURES
			     "/record/siblings.py",
		     engine);
	/* One file each, and no two the same. */
	if (sscanf(out, "root %lu nobody %lu opened 0 of 1 parent %lu", &root, &nobody, &parent) !=
	    3)
		give_up("%s", out);
	assert_string_equal(out, text("root %lu\nnobody %lu\nopened 0 of 1\nparent %lu\n", root,
				      nobody, parent));
	assert_true(root != nobody && root != parent && nobody != parent);
	assert_int_equal(value_of(run_ok(PTTRACE " info"), "threads"), 3);
}

static void python_children_are_apart(void **state)
{
	(void)state;
	check_siblings("python");
}

static void emulated_children_are_apart(void **state)
{
	(void)state;
	check_siblings("emulate");
}

static void a_wrong_token_gets_no_channel(void **state)
{
	struct outcome outcome = run(
		PTTRACE
		" record --engine python -- sh -c '"
		"PTTRACE_PYTHON=$(echo $PTTRACE_PYTHON | sed s/./z/40) /usr/bin/python3 -c \"print(1)\"'");

	(void)state;
	assert_string_equal(outcome.out, "1\n");
	assert_contains(outcome.err, "no Python code was recorded");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(python_children_are_apart),
		cmocka_unit_test(emulated_children_are_apart),
		cmocka_unit_test(a_wrong_token_gets_no_channel),
	};

	return run_in_scratch(tests);
}
