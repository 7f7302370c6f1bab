/* Prints the tree and the slowest calls of a recording. */
#include "src/view/views.h"

#include <stdio.h>

static int write_out(void *context, const char *bytes, size_t size, struct pttrace_error *error)
{
	(void)error;
	fwrite(bytes, 1, size, context);
	return 0;
}

int main(int argc, char **argv)
{
	struct view_sink sink = { .write = write_out, .context = stdout };
	struct view_options options = { 0 };
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(argv[argc - 1], NULL, &error);
	bool failed = !trace || view_run(view_tree, trace, &options, &sink, &error) ||
		      pttrace_rewind(trace, &error) ||
		      view_run(view_slowest, trace, &options, &sink, &error);

	if (failed)
		fprintf(stderr, "%s\n", error.message);
	pttrace_close(trace);
	return failed;
}
