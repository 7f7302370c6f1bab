#include "tests/values/common.h"

#include "support/vec.h"

#include <string.h>
#include <unistd.h>

const char *engine_at(size_t index)
{
	static const char *const engines[] = { "translate", "ftrace" };

	if (index >= COUNT_OF(engines) - (geteuid() != 0))
		return NULL;
	print_message("%s\n", engines[index]);
	return engines[index];
}

bool has_probes(const char *engine)
{
	return strcmp(engine, "ftrace") == 0;
}

const char *tree_with(const char *engine, const char *options, const char *command)
{
	run_ok(PTTRACE " record --engine %s %s -- %s", engine, options, command);
	return run_ok(PTTRACE " tree -f none");
}
