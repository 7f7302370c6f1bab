#include "tests/record/common.h"

#include <string.h>
#include <unistd.h>

int prepare_busy(void **state)
{
	return enter_scratch(state) || run("cc -O0 -o busy " FIXTURES "/record/busy.c").status;
}

int tidy_up(void **state)
{
	(void)state;
	return run("rm -f running done stop pttrace.data pttrace.data.old").status;
}

void need_root(void)
{
	if (geteuid())
		skip_because("it needs root");
}

void need_perf_events(void)
{
	if (run("perf stat -e dummy:u true").status)
		skip_because("perf events are not permitted");
}
