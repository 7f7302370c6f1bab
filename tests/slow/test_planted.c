/* record -t, against the tree of a full recording that a view's -t has filtered. */
#include "support/vec.h"
#include "tests/lib/harness.h"

#include <pttrace/pttrace.h>

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LEAST 20000000 /* nanoseconds; a nap is three times that */
#define RECORD "timeout -k 5 300 " PTTRACE " record "
#define THREADS_MAX 4

struct scene {
	const char *engine, *name;
	size_t naps;
	bool grows; /* each round leaves something in the file */
};

static const char *program(const char *engine)
{
	if (!strcmp(engine, "ftrace") && geteuid())
		skip_because("the ftrace engine needs root");
	if (!strcmp(engine, "python"))
		return "/usr/bin/python3 " FIXTURES "/slow/planted.py";
	if (access("planted", F_OK))
		run_ok("g++ -O2 -pthread " FIXTURES "/slow/planted.cpp -o planted");
	return "./planted";
}

/* Each nap and each of its callers, as it ends. On a busy machine other calls are slow as well. */
static const char *naps_and_callers(const char *path, uint64_t least)
{
	struct pttrace_options options = { sizeof(options), .min_duration = least };
	const char *lines[THREADS_MAX] = { "", "", "", "" };
	uint32_t callers[THREADS_MAX] = { 0 };
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(path, &options, &error);
	struct pttrace_batch batch;
	int result;

	require(trace);
	while ((result = pttrace_next(trace, &batch, &error)) > 0) {
		uint32_t thread = batch.thread->index;

		require(thread < THREADS_MAX);
		for (const struct pttrace_event *event = batch.events;
		     event < batch.events + batch.count; event++) {
			const char *name = pttrace_function(trace, event->function).name;

			assert_int_not_equal(event->kind, PTTRACE_GAP);
			if (event->kind != PTTRACE_LEAVE)
				continue;
			assert_true(pttrace_call_duration(event) >= LEAST ||
				    event->depth < callers[thread] || event->notes);
			if (strcmp(name, "nap") != 0 && event->depth >= callers[thread])
				continue;
			callers[thread] = event->depth;
			lines[thread] = text("%s%u %s() %#x\n", lines[thread], event->depth, name,
					     event->notes);
		}
	}
	assert_int_equal(result, 0);
	pttrace_close(trace);
	return text("%s-\n%s-\n%s-\n%s", lines[0], lines[1], lines[2], lines[3]);
}

static off_t size_of(const char *path)
{
	struct stat file;

	require(!stat(path, &file));
	return file.st_size;
}

static void the_slow_calls_are_those_of_a_full_recording(void **state)
{
	const struct scene *scene = *state;
	const char *command =
		text("--engine %s -- %s %s", scene->engine, program(scene->engine), scene->name);
	const char *wanted;
	size_t waits;

	run_ok(RECORD "-o full.data %s 1000", command);
	run_ok(RECORD "-o slow.data -t %dns %s 1000", LEAST, command);
	wanted = naps_and_callers("full.data", LEAST);
	assert_int_equal(count_of(wanted, " nap() "), scene->naps);
	assert_string_equal(naps_and_callers("slow.data", 0), wanted);
	if (scene->grows)
		return;
	/* The least that a round could leave is two branches of 4 bytes. On a busy machine, each
	 * long wait for a CPU makes some calls slow. */
	run_ok(RECORD "-o long.data -t %dns %s 11000", LEAST, command);
	waits = count_of(run_ok(PTTRACE " tree --off-cpu long.data"), "off CPU");
	assert_in_range(size_of("long.data"), 0, size_of("slow.data") + 30000 + 500 * waits);
}

/* The recorder is killed too, so it has no chance to write what it holds. */
static void a_kill_loses_no_open_call(void **state)
{
	const char *engine = *state;
	struct outcome tree;

	run_ok("rm -f pttrace.data; " PTTRACE " record -t 20ms --engine %s -- "
	       "sh -c 'echo $$ >pid; exec %s hang 1' >out & "
	       "for i in $(seq 600); do " PTTRACE " tree 2>&1 | grep -q 'hang()' && break; "
	       "sleep 0.1; done; kill -KILL $! $(cat pid); wait",
	       engine, program(engine));
	tree = run(PTTRACE " tree");
	assert_contains(tree.out, "hang() {");
	assert_contains(tree.out, "never returned");
	assert_contains(tree.err, "cut short");
}

static void views_say_what_the_counts_cover(void **state)
{
	static const char *const views[] = { "tree", "report", "graph", "summary", "slowest" };

	(void)state;
	run_ok(RECORD "-t 20ms -- %s calls 1000", program("translate"));
	for (size_t i = 0; i < COUNT_OF(views); i++)
		assert_contains(run(PTTRACE " %s", views[i]).err,
				"recorded with -t, so counts and totals cover only calls of 20ms");
	assert_contains(run_ok(PTTRACE " tree --off-cpu"), "off CPU: ");
	assert_lacks(run_ok(PTTRACE " tree -t 10m"), "nap");
}

static void beside_a_program_it_stays_a_view_filter(void **state)
{
	(void)state;
	assert_contains(run_ok(PTTRACE " -t 20ms -- %s calls 1000", program("translate")), "nap");
	assert_int_equal(count_of(run_ok(PTTRACE " tree"), "quick()"), 2000);
}

static void what_cannot_work_is_refused(void **state)
{
	(void)state;
	assert_contains(run(RECORD "-t 1ms --engine emulate -- true").err, "does not work with -t");
	assert_contains(run(RECORD "-t 1ms -S -- true").err, "-t does not work with -S");
	assert_contains(run(RECORD "-t 0 -- true").err, "-t must be more than 0");
}

#define NATIVE_SCENES(engine)                                                                      \
	{ engine, "calls", 1 }, { engine, "tail_calls", 1 }, { engine, "tail_loop", 1 },           \
		{ engine, "jumps", 2 }, { engine, "exceptions", 2 }, { engine, "signals", 1 },     \
		{ engine, "forks", 2 }, { engine, "execs", 2 }, { engine, "threads", 1 },          \
	{                                                                                          \
		engine, "coroutines", 2, true                                                      \
	}

/* An argument chooses tests by a glob. */
int main(int argc, char **argv)
{
	static struct scene scenes[] = {
		NATIVE_SCENES("translate"),
		NATIVE_SCENES("ftrace"),
		{ "translate", "moved_returns", 1 },
		{ "python", "calls", 1 },
		{ "python", "exceptions", 2 },
		{ "python", "generators", 2 },
		{ "python", "forks", 2 },
		{ "python", "threads", 2 },
	};
	const struct CMUnitTest others[] = {
		WITH_ENGINE("translate", a_kill_loses_no_open_call),
		WITH_ENGINE("python", a_kill_loses_no_open_call),
		cmocka_unit_test(views_say_what_the_counts_cover),
		cmocka_unit_test(beside_a_program_it_stays_a_view_filter),
		cmocka_unit_test(what_cannot_work_is_refused),
	};
	struct CMUnitTest tests[COUNT_OF(scenes) + COUNT_OF(others)];

	for (size_t i = 0; i < COUNT_OF(scenes); i++)
		tests[i] = (struct CMUnitTest){ text("%s %s", scenes[i].engine, scenes[i].name),
						the_slow_calls_are_those_of_a_full_recording,
						.initial_state = &scenes[i] };
	memcpy(tests + COUNT_OF(scenes), others, sizeof(others));
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_in_scratch(tests);
}
