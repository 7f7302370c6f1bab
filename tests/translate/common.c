#include "tests/translate/common.h"

#include <stdlib.h>
#include <unistd.h>

struct outcome expect_same(const char *options, const char *command)
{
	struct outcome alone = run("%s; exit", command);
	struct outcome traced = run(RECORD "%s -- %s", options, command);

	assert_string_equal(traced.out, alone.out);
	assert_int_equal(traced.status, alone.status);
	return traced;
}

uint64_t calls_of(const char *function)
{
	return strtoull(run_ok(PTTRACE " report --all --format tsv | "
				       "awk -F'\\t' '$1 == \"%s\" { n += $3 } END { print n }'",
			       function),
			NULL, 10);
}

uint64_t gap_count(void)
{
	return value_of(run_ok(PTTRACE " info"), "gaps");
}

void wait_for_file(const char *path)
{
	for (int i = 0; i < 12000 && access(path, F_OK); i++)
		usleep(10000);
	require(!access(path, F_OK));
}
