/* Shared libraries: few at the start, and the others when they are needed. */
#include "tests/lib/harness.h"

#include <stdlib.h>

#define LIBRARIES_MAX 15
#define RECORDINGS FIXTURES "/recordings"

static void a_tree_loads_few_libraries(void **state)
{
	const char *loaded;

	(void)state;
	run_ok("tar -xf " RECORDINGS "/emulate.tar.zst");
	loaded = run_ok("PERF_BUILDID_DIR=. LD_DEBUG=libs " PTTRACE " tree 2>&1 >tree | "
			"grep 'calling init: ' | sort -u");
	assert_contains(read_file("tree", NULL), " eval() {");
	assert_contains(loaded, "/libc.so");
	assert_lacks(loaded, "libarchive");
	assert_lacks(loaded, "libcapstone");
	/* A sanitizer's runtime has libraries of its own. */
	if (run("nm " PTTRACE " | grep -q __[at]san_init").status)
		assert_in_range(count_of(loaded, "\n"), 1, LIBRARIES_MAX);
}

static void a_missing_library_is_named(void **state)
{
	struct outcome outcome;

	(void)state;
	run_ok("touch libarchive.so.13 libjansson.so.4");
	outcome = run("LD_LIBRARY_PATH=. " PTTRACE " tree " RECORDINGS "/emulate.tar.zst");
	assert_int_not_equal(outcome.status, 0);
	assert_contains(outcome.err, "install libarchive.so.13");
	outcome = run("LD_LIBRARY_PATH=. " PTTRACE " report --format json " RECORDINGS
		      "/python.data");
	assert_int_not_equal(outcome.status, 0);
	assert_contains(outcome.err, "install libjansson.so.4");
	run_ok("LD_LIBRARY_PATH=. " PTTRACE " tree " RECORDINGS "/python.data");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_tree_loads_few_libraries),
		cmocka_unit_test(a_missing_library_is_named),
	};

	return run_in_scratch(tests);
}
