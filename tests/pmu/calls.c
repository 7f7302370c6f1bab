#include "tests/pmu/calls.h"

#include "tests/pmu/flow.h"

#include <pttrace/pttrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TREE_MAX (1 << 20)

int prepare_flow(void **state)
{
	if (enter_scratch(state))
		return -1;
	/* The kernel's filter syntax cannot take this name. */
	run_ok("cc -O0 -static -pthread -o 'the work, static' " FIXTURES
	       "/record/work.c && ln -s 'the work, static' work");
	flow_make("flow", text("%s/the work, static", getenv("HOME")),
		  text("%d %d", WORKERS, ROUNDS));
	return 0;
}

struct outcome simulate(const char *settings, const char *options)
{
	return run("rm -f sim.log sim.attrs; SIM_FLOW=flow %s " SIMULATED " record %s %s", settings,
		   options, strstr(options, "-p ") ? "" : "-- ./work 0 0");
}

struct builder {
	struct calls calls;
	uint64_t time;
	size_t letter_counts[WORKERS + 1], tree_sizes[WORKERS + 1];
	char letters[WORKERS + 1][TREE_MAX], trees[WORKERS + 1][TREE_MAX];
};

static void add(struct builder *builder, int32_t tid, char letter)
{
	size_t i = 0;

	while (i < builder->calls.count && builder->calls.threads[i].tid != tid)
		i++;
	require(i <= WORKERS && builder->tree_sizes[i] < TREE_MAX - 1);
	builder->calls.count += i == builder->calls.count;
	builder->calls.threads[i].tid = tid;
	builder->trees[i][builder->tree_sizes[i]++] = letter;
	if (letter >= 'a' && letter <= 'z')
		builder->letters[i][builder->letter_counts[i]++] = letter;
}

static int compare_tids(const void *a, const void *b)
{
	return ((const struct thread_calls *)a)->tid - ((const struct thread_calls *)b)->tid;
}

static struct calls finish(struct builder *builder)
{
	struct calls calls = builder->calls;

	calls.count = 0;
	for (size_t i = 0; i < builder->calls.count; i++)
		if (builder->letter_counts[i])
			calls.threads[calls.count++] =
				(struct thread_calls){ builder->calls.threads[i].tid,
						       (char *)text("%s", builder->letters[i]),
						       (char *)text("%s", builder->trees[i]) };
	qsort(calls.threads, calls.count, sizeof(*calls.threads), compare_tids);
	free(builder);
	return calls;
}

static void add_event(struct builder *builder, int32_t tid, const char *name,
		      const struct pttrace_event *event)
{
	if (event->kind == PTTRACE_GAP) {
		builder->calls.gaps++;
		if (tid > 0)
			add(builder, tid, '|');
	}
	if (strncmp(name, "t_", 2) != 0)
		return;
	if (event->kind == PTTRACE_ENTER)
		add(builder, tid, event->notes & PTTRACE_NOT_A_CALL ? '?' : name[2]);
	if (event->kind == PTTRACE_LEAVE)
		add(builder, tid, ')');
	builder->calls.distinct_times += event->time != builder->time;
	builder->time = event->time;
}

struct calls calls_by_pttrace(void)
{
	struct builder *builder = calloc(1, sizeof(*builder));
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open("pttrace.data", NULL, &error);
	struct pttrace_batch batch;
	int more = trace ? 1 : -1;

	require(builder);
	while (more > 0 && (more = pttrace_next(trace, &batch, &error)) > 0)
		for (const struct pttrace_event *event = batch.events;
		     event < batch.events + batch.count; event++)
			add_event(builder, batch.thread->tid,
				  pttrace_function(trace, event->function).name, event);
	if (more < 0)
		give_up("%s", error.message);
	pttrace_close(trace);
	return finish(builder);
}

/* perf prints "TID FROM SYMBOL => TO SYMBOL" for each call, and for each return into the trace. */
struct calls calls_by_perf(void)
{
	struct builder *builder = calloc(1, sizeof(*builder));
	char *rest =
		(char *)run_ok("perf script -i pttrace.data --itrace=ce -F tid,flags,ip,addr,sym");

	require(builder);
	for (char *line; (line = strsep(&rest, "\n"));) {
		char *target = strstr(line, "=> ");
		const char *name = target ? strrchr(target, ' ') + 1 : "";

		builder->calls.gaps += strstr(line, "trace error") != NULL;
		if (strstr(line, " call ") && !strncmp(name, "t_", 2))
			add(builder, strtol(line, NULL, 10), name[2]);
	}
	return finish(builder);
}

const char *whole_tree(unsigned number)
{
	const char *unit =
		number ? text("r%.*sl%.*s", number, "dddddddd", number + 2, "))))))))))") : "al))";
	size_t times = number ? ROUNDS : 100 * ROUNDS;
	char *tree = (char *)text("%*s", (int)(times * strlen(unit) + 2), ""),
	     *end = stpcpy(tree, number ? "" : "t)");

	while (times--)
		end = stpcpy(end, unit);
	return tree;
}
