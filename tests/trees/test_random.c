/* Generated programs, with each engine. `trees_random FIRST COUNT` runs other seeds than the usual
 * few, and a third argument names a folder in which to keep the programs that fail.
 * PTTRACE_ENGINE chooses one engine. */
#include "tests/trees/generator.h"
#include "tests/trees/trial.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static uint64_t first_seed = 1, seed_count = BUILD_COUNT;
static const char *keep_in;

static void gives_the_reported_trees(void **state)
{
	const char *engine = *state;
	unsigned faults = 0;

	need_engine(engine);
	for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
		const char *program = text("./seed%" PRIu64, seed),
			   *source = text("%s.cpp", program);
		const char *build = builds[seed % BUILD_COUNT], *fault;
		bool shares_yield = seed % 2;
		/* The other engines have the stack pointer to tell coroutines apart. */
		unsigned leniency =
			shares_yield && !strcmp(engine, "emulate") ? UNKNOWN_CALLERS : 0;

		generate_program(source, seed, shares_yield);
		compile(build, source, program);
		fault = trial_fault(&(struct trial){ engine, program, ANY_NOTES | leniency });
		if (!fault)
			continue;
		print_error("seed %" PRIu64 " [%s]: %s\n", seed, build, fault);
		faults++;
		if (keep_in)
			run_ok("to=%s/%s-%" PRIu64 " && mkdir -p $to && "
			       "cp %s %s pttrace.data report.txt tree.txt $to",
			       keep_in, engine, seed, program, source);
	}
	assert_int_equal(faults, 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		{ "translate", gives_the_reported_trees, .initial_state = "translate" },
		{ "emulate", gives_the_reported_trees, .initial_state = "emulate" },
		{ "ftrace", gives_the_reported_trees, .initial_state = "ftrace" },
	};

	if (argc > 2) {
		first_seed = strtoull(argv[1], NULL, 10);
		seed_count = strtoull(argv[2], NULL, 10);
		keep_in = argv[3];
	}
	cmocka_set_test_filter(getenv("PTTRACE_ENGINE"));
	return run_in_scratch(tests);
}
