/* slow_calls FILE NANOSECONDS: prints each call that took at least that long, and its call site. */
#include <pttrace/pttrace.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void print_call(struct pttrace *trace, int32_t tid, const struct pttrace_event *leave)
{
	printf("%s took %" PRIu64 " ns in thread %" PRId32,
	       pttrace_function(trace, leave->function).name, pttrace_call_duration(leave), tid);
	if (leave->site) {
		struct pttrace_location site = pttrace_locate(trace, leave->site, true);

		printf(", called by %s", site.function);
		if (site.file)
			printf(" at %s:%" PRIu32, site.file, site.line);
	}
	putchar('\n');
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fputs("usage: slow_calls FILE NANOSECONDS\n", stderr);
		return 2;
	}

	struct pttrace_options options = {
		.size = sizeof(options),
		.min_duration = strtoull(argv[2], NULL, 10),
	};
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(argv[1], &options, &error);
	struct pttrace_batch batch;
	int status = -1;

	while (trace && (status = pttrace_next(trace, &batch, &error)) > 0)
		for (size_t i = 0; i < batch.count; i++)
			if (batch.events[i].kind == PTTRACE_LEAVE &&
			    pttrace_ends_whole_call(&batch.events[i]))
				print_call(trace, batch.thread->tid, &batch.events[i]);
	if (status < 0)
		fprintf(stderr, "%s\n", error.message);
	pttrace_close(trace);
	return status < 0;
}
