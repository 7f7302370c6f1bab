/* iterate RECORDING: reads every event through the public API, on one thread. */
#include <pttrace/pttrace.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct pttrace_options options = { .size = sizeof(options), .all = true, .threads = 1 };
	struct pttrace_error error = { .message = "usage: iterate RECORDING" };
	struct pttrace *trace = argc == 2 ? pttrace_open(argv[1], &options, &error) : NULL;
	struct pttrace_batch batch;
	uint64_t calls = 0;
	int result = -1;

	while (trace && (result = pttrace_next(trace, &batch, &error)) > 0)
		for (size_t i = 0; i < batch.count; i++)
			calls += batch.events[i].kind == PTTRACE_ENTER;
	if (result)
		fprintf(stderr, "%s\n", error.message);
	else
		printf("calls: %lu\n", calls);
	pttrace_close(trace);
	return result != 0;
}
