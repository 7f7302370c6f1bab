/* Programs that cannot report their calls still must give a tree with no gap and no drift: every
 * frame that was entered is seen to begin, and few are left open at the end. */
#include "tests/trees/trial.h"

#include <stdlib.h>

enum {
	OPEN_AT_EXIT_MAX = 16, /* from _start through exit() or execve(), with tail calls */
};

static void expect_steady_tree(void **state, const char *command, unsigned deepest)
{
	const char *tree, *fault;
	uint64_t threads;

	run_ok(PTTRACE " record --engine %s -- %s >/dev/null", engine_of(state), command);
	threads = value_of(run_ok(PTTRACE " info"), "threads");
	tree = run_ok(PTTRACE " tree --all -f tid");
	fault = compare_tree(tree, text("deepest %u", deepest), 0);
	if (fault)
		give_up("%s: %s", command, fault);
	assert_int_equal(count_of(tree, "entered earlier"), 0);
	assert_int_equal(count_of(tree, "unwound"), 0);
	assert_in_range(count_of(tree, "never returned"), 1, 2 * threads * OPEN_AT_EXIT_MAX);
}

static void python(void **state)
{
	need_program("/usr/bin/python3");
	expect_steady_tree(state, "/usr/bin/python3 -ISc 'print(sorted(map(str, range(999))))'",
			   200);
}

static void compiler(void **state)
{
	run_ok("echo 'int sum(int n) { return n ? n + sum(n - 1) : 0; }' >small.c");
	expect_steady_tree(state, "$(gcc -print-prog-name=cc1) -quiet -nostdinc small.c -o small.s",
			   200);
}

static void git(void **state)
{
	need_program("git");
	run_ok("rm -rf repository && git init -q repository && cp " CASES "/*.c repository");
	expect_steady_tree(state, "git -C repository add .", 80);
}

static void pipeline(void **state)
{
	expect_steady_tree(state, "sh -c 'seq 300 | sort -r | head -n 300 | wc -l; echo $(date)'",
			   60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_ENGINE("translate", python),   WITH_ENGINE("emulate", python),
		WITH_ENGINE("translate", compiler), WITH_ENGINE("emulate", compiler),
		WITH_ENGINE("translate", git),      WITH_ENGINE("emulate", git),
		WITH_ENGINE("translate", pipeline), WITH_ENGINE("emulate", pipeline),
	};

	return run_in_scratch(tests);
}
