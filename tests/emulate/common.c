#include "tests/emulate/common.h"

#include <stdlib.h>

int build_programs(void **state)
{
	if (enter_scratch(state))
		return -1;
	return run("for name in mirror starter load; do gcc -O1 -D_GNU_SOURCE -pthread " FIXTURES
		   "/emulate/$name.c -o $name || exit; done")
		.status;
}

uint64_t calls_of(const char *function)
{
	run_ok(PTTRACE " report --format tsv >report.tsv");
	return strtoull(run_ok("awk -F '\t' 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i } "
			       "$at[\"function\"] == \"%s\" { sum += $at[\"calls\"] } "
			       "END { print sum + 0 }' report.tsv",
			       function),
			NULL, 10);
}

uint64_t fact(const char *key)
{
	return value_of(run_ok(PTTRACE " info"), key);
}
