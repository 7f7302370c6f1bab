/* Generated code, named from a perf map or read from a jitdump. */
#include "tests/symbolize/common.h"

#include <string.h>
#include <unistd.h>

static int build(void **state)
{
	if (enter_scratch(state))
		return -1;
	run_ok("gcc -O1 " SOURCES "/generates.c -o prog");
	return 0;
}

static void the_map_is_saved_with_the_recording(void **state)
{
	const char *engine;

	(void)state;
	for_each_engine(engine)
	{
		run_ok("rm $(" PTTRACE " record --engine %s -- ./prog map)", engine);
		assert_contains(call_paths(""), "main;outer 1\n");
		assert_contains(call_paths(""), ";callback 1\n");
		run_ok(PTTRACE " archive -o packed");
		assert_contains(call_paths("packed"), "main;outer 1\n");
	}
	run_ok("rm $(" PTTRACE " record --engine translate -- ./prog map)");
	assert_contains(call_paths(""), "main;outer;inner;callback 1\n");
}

static void a_name_whose_address_was_reused_says_so(void **state)
{
	(void)state;
	run_ok("sed 's|/tmp/perf|other|' " SOURCES "/generates.c | gcc -O1 -xc - -o unnamed");
	run_ok("map=$(" PTTRACE
	       " record --engine translate -- ./unnamed map) && mkdir -p root/tmp &&"
	       "{ sed -n 's/outer/older/p' $map; grep inner $map; cat $map; } >root/tmp/perf${map#other}");
	assert_contains(call_paths("--symfs root"),
			"main;outer [or earlier code];inner;callback 1\n");
}

/* There the program has another pid, and a /tmp that ends with it. */
static void the_map_of_a_container(void **state)
{
	const char *engine;

	(void)state;
	if (run("unshare --mount --pid --fork true").status)
		skip_because("mount namespaces are not permitted");
	for_each_engine(engine)
	{
		if (!strcmp(engine, "emulate")) /* QEMU cannot start threads in a new namespace */
			continue;
		run_ok(PTTRACE " record --engine %s -- unshare --mount --pid --fork sh -c "
			       "'mount -t tmpfs none /tmp && ./prog map'",
		       engine);
		assert_contains(call_paths(""), "main;outer 1\n");
	}
}

static void a_jitdump_gives_code_over_time(void **state)
{
	const char *engine;

	(void)state;
	for_each_engine(engine)
	{
		const char *paths;

		run_ok(PTTRACE " record --engine %s -- ./prog dump && rm jit-*.dump", engine);
		paths = call_paths("");
		assert_contains(paths, "main;outer 1\n");
		assert_contains(paths, "main;later;callback 1\n");
		if (strcmp(engine, "ftrace") != 0) /* it has no probes there */
			assert_contains(paths, "main;outer;inner;callback 1\n");
		assert_lacks(run_ok(PTTRACE " tree"), "JIT code");
	}
}

static void unnamed_code_goes_by_its_address(void **state)
{
	(void)state;
	run_ok("sed 's|/tmp/perf|other|' " SOURCES "/generates.c | gcc -O1 -xc - -o unnamed");
	run_ok(PTTRACE " record --engine translate -- ./unnamed map");
	assert_contains(call_paths(""), "040;callback 1\n");
	assert_contains(call_paths(""), "main;[jit]+0x");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbolizer_test(the_map_is_saved_with_the_recording),
		symbolizer_test(a_name_whose_address_was_reused_says_so),
		symbolizer_test(the_map_of_a_container),
		symbolizer_test(a_jitdump_gives_code_over_time),
		symbolizer_test(unnamed_code_goes_by_its_address),
	};

	return cmocka_run_group_tests(tests, build, leave_scratch);
}
