/* A view's memory does not follow the number of context switches. */
#include "tests/input/perf_file.h"
#include "tests/lib/harness.h"

#include <stdlib.h>

/* Two threads take turns. The records of each come in stretches, as from two rings. */
static void save_switches(uint64_t count)
{
	enum {
		STRETCH = 1000
	};
	struct perf_file file = { 0 };

	add_fact(&file, "engine", "none");
	for (uint64_t first = 0; first < count; first += STRETCH)
		for (int32_t tid = 1; tid <= 2; tid++)
			for (uint64_t i = first; i < first + STRETCH; i++)
				add_switch(&file, (i + tid) % 2 ? MISC_OUT : 0,
					   (struct who){ tid, tid, 1000 + 10 * i + tid, tid - 1 });
	save_perf_file(&file, "switches.data");
}

static long peak_kilobytes(uint64_t count)
{
	save_switches(count);
	return strtol(
		run_ok("ASAN_OPTIONS=quarantine_size_mb=0 /usr/bin/time -f %%M -o peak " PTTRACE
		       " report switches.data >/dev/null && cat peak"),
		NULL, 10);
}

static void ten_times_the_switches_take_no_more_memory(void **state)
{
	long few = peak_kilobytes(40000), many = peak_kilobytes(400000);

	(void)state;
	/* The further records would take 40 MB. */
	assert_in_range(many, 1, few + 10000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ten_times_the_switches_take_no_more_memory),
	};

	return run_in_scratch(tests);
}
