/* serial VIEW RECORDING: runs a view on two threads, and says how much of its CPU time only the
 * calling thread could have spent. That includes opening the recording, and printing. */
#include "src/view/views.h"
#include "support/now.h"

#include <stdio.h>
#include <string.h>

static int discard(void *context, const char *bytes, size_t size, struct pttrace_error *error)
{
	(void)context, (void)bytes, (void)size, (void)error;
	return 0;
}

static void ignore(void *context, const struct pttrace_info *info)
{
	(void)context, (void)info;
}

static view_fn *view_named(const char *name)
{
	if (!strcmp(name, "report"))
		return view_report;
	if (!strcmp(name, "graph"))
		return view_graph;
	return strcmp(name, "tree") != 0 ? NULL : view_tree;
}

int main(int argc, char **argv)
{
	struct pttrace_options options = {
		.size = sizeof(options), .all = true, .threads = 2, .subtract_cost = true
	};
	struct pttrace_error error = { .message = "usage: serial report|graph|tree RECORDING" };
	view_fn *view = argc == 3 ? view_named(argv[1]) : NULL;
	struct pttrace *trace = view ? pttrace_open(argv[2], &options, &error) : NULL;
	uint64_t parallel;

	if (!trace || view_run(view, trace, &(struct view_options){ .trace = &options },
			       &(struct view_sink){ discard, ignore }, &error)) {
		fprintf(stderr, "%s\n", error.message);
		pttrace_close(trace);
		return 1;
	}
	parallel = pttrace_info(trace)->parallel_time;
	pttrace_close(trace);
	printf("cpu ns: %lu\nparallel ns: %lu\n", nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID),
	       parallel);
	return 0;
}
