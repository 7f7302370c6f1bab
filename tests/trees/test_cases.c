/* Each program of fixtures/cases, in several builds, with each engine.
 * An argument chooses tests by a glob. With PTTRACE_ALL_BUILDS set, no build is left out. */
#include "support/vec.h"
#include "tests/trees/trial.h"

#include <string.h>

/* Both ask for one address, since QEMU would not use a freed one again. */
#define LIBRARY_FLAGS "-shared -fPIC -Wl,-Ttext-segment=0x200000000"

enum {
	STATIC_BUILD = 3,
	/* Of each program, to save time; setting up probes takes long. */
	BUILDS_EMULATED = 4,
	BUILDS_PROBED = 2,
};

struct example {
	const char *source, *argument;
	const char *probed_argument; /* where probes would be too slow for the other */
	bool needs_loader;
	unsigned leniency;
};

static const struct example examples[] = {
	{ "calls.c" },
	{ "jumps.c" },
	{ "tail_calls.c" },
	{ "mutual_tail_calls.c", "200000", "20000" },
	{ "binding.c", .needs_loader = true },
	{ "longjmp.c" },
	{ "exceptions.cpp" },
	{ "thread_exit.cpp" },
	{ "signals.c" },
	{ "nested_signals.c" },
	{ "signal_storm.c" },
	{ "coroutines.c" },
	{ "own_stacks.c" },
	{ "other_stack.c" },
	{ "threads.c" },
	{ "fork.c" },
	{ "exec.c" },
	{ "crash.c", "fault" },
	{ "crash.c", "abort" },
	{ "crash.c", "kill" },
	{ "crash.c", "exit" },
	{ "reload.c", .needs_loader = true },
	{ "jit.c", .leniency = ANY_GAPS },
};

struct pairing {
	const struct example *example;
	const char *engine;
};

static const char *fault_in_build(const struct example *example, const char *engine, unsigned build)
{
	const char *program = text("./%s-%u", example->source, build);
	const char *argument = example->argument ? example->argument : "";

	if (example->probed_argument && !strcmp(engine, "ftrace"))
		argument = example->probed_argument;
	compile(builds[build], text(CASES "/%s", example->source), program);
	return trial_fault(
		&(struct trial){ engine, text("%s %s", program, argument), example->leniency });
}

static void gives_the_reported_tree(void **state)
{
	const struct pairing *pairing = *state;
	const struct example *example = pairing->example;
	bool is_probed = !strcmp(pairing->engine, "ftrace");
	unsigned count = is_probed ? BUILDS_PROBED : BUILDS_EMULATED;
	unsigned faults = 0;

	need_engine(pairing->engine);
	if (getenv("PTTRACE_ALL_BUILDS") || !strcmp(pairing->engine, "translate"))
		count = BUILD_COUNT;
	compile("gcc -O2 " LIBRARY_FLAGS " -DENTRY=t_one", CASES "/reload.c", "libone.so");
	compile("gcc -O1 " LIBRARY_FLAGS " -DENTRY=t_two", CASES "/reload.c", "libtwo.so");
	for (unsigned i = 0; i < count; i++) {
		/* The first build, then the others from one that depends on the program. */
		unsigned build = i ? 1 + (i + (example - examples)) % (BUILD_COUNT - 1) : 0;
		const char *fault;

		if (example->needs_loader && build == STATIC_BUILD)
			continue;
		fault = fault_in_build(example, pairing->engine, build);
		if (fault)
			print_error("%s [%s]: %s\n", example->source, builds[build], fault);
		faults += fault != NULL;
	}
	assert_int_equal(faults, 0);
}

int main(int argc, char **argv)
{
	static const char *const engines[] = { "translate", "emulate", "ftrace" };
	static struct pairing pairings[COUNT_OF(engines) * COUNT_OF(examples)];
	static struct CMUnitTest tests[COUNT_OF(pairings)];

	for (size_t i = 0; i < COUNT_OF(tests); i++) {
		const struct example *example = &examples[i / COUNT_OF(engines)];

		pairings[i] = (struct pairing){ example, engines[i % COUNT_OF(engines)] };
		tests[i] = (struct CMUnitTest){
			.name = text("%s %s %s", pairings[i].engine, example->source,
				     example->argument ? example->argument : ""),
			.test_func = gives_the_reported_tree,
			.initial_state = &pairings[i],
		};
	}
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_in_scratch(tests);
}
