/* count_calls FILE: prints how often each function was called. */
#include <pttrace/pttrace.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Function ids are small and dense, so they index an array. */
struct counts {
	unsigned long long *calls;
	size_t size;
};

static void count(struct counts *counts, uint32_t function)
{
	if (function >= counts->size) {
		size_t size = 2 * (size_t)function + 1;
		void *calls = realloc(counts->calls, size * sizeof(*counts->calls));

		if (!calls)
			abort();
		counts->calls = calls;
		memset(counts->calls + counts->size, 0,
		       (size - counts->size) * sizeof(*counts->calls));
		counts->size = size;
	}
	counts->calls[function]++;
}

int main(int argc, char **argv)
{
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(argc > 1 ? argv[1] : "pttrace.data", NULL, &error);
	struct pttrace_batch batch;
	struct counts counts = { 0 };
	int status = -1;

	while (trace && (status = pttrace_next(trace, &batch, &error)) > 0)
		for (size_t i = 0; i < batch.count; i++)
			if (batch.events[i].kind == PTTRACE_ENTER &&
			    !(batch.events[i].notes & PTTRACE_NOT_A_CALL))
				count(&counts, batch.events[i].function);
	if (status < 0)
		fprintf(stderr, "%s\n", error.message);
	for (uint32_t id = 0; status == 0 && id < counts.size; id++)
		if (counts.calls[id])
			printf("%llu %s\n", counts.calls[id], pttrace_function(trace, id).name);
	free(counts.calls);
	pttrace_close(trace);
	return status < 0;
}
