/* Inputs that are cut or have a byte changed give no crash and no hang, in bounded memory.
 * With a folder's full path as its argument, this only makes the seeds there. */
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/targets.h"
#include "tests/lib/harness.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#define MEMORY_CAP (1UL << 30)
#define HANG_SECONDS 20

static char current_case[256];

static void report_case(int signal_number)
{
	if (write(STDERR_FILENO, current_case, strlen(current_case)) >= 0)
		signal(signal_number, SIG_DFL);
	raise(signal_number);
}

/* The sanitizers reserve terabytes of address space. */
static void cap_memory(void)
{
	FILE *statm = fopen("/proc/self/statm", "r");
	unsigned long pages = 0;

	require(statm && fscanf(statm, "%lu", &pages) == 1 && fclose(statm) == 0);
	if (pages * (unsigned long)getpagesize() < MEMORY_CAP)
		require(setrlimit(RLIMIT_AS, &(struct rlimit){ MEMORY_CAP, MEMORY_CAP }) == 0);
}

static int set_up(void **state)
{
	enter_scratch(state);
	make_seeds();
	signal(SIGABRT, report_case);
	signal(SIGPROF, report_case);
	return 0;
}

/* Counts CPU time, so that a busy machine is no hang. */
static size_t run_case(const struct fuzz_target *target, const uint8_t *bytes, size_t size)
{
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value = { HANG_SECONDS } }, NULL);
	return target->run(bytes, size);
}

static void damage(const struct fuzz_target *target, const char *path, size_t count)
{
	size_t size, whole, harmed = 0;
	uint8_t *bytes = (uint8_t *)read_file(path, &size);
	uint64_t seed = 1;

	cap_memory();
	snprintf(current_case, sizeof(current_case), "%s, whole\n", path);
	whole = run_case(target, bytes, size);
	if (!whole)
		give_up("%s gives nothing even when whole", path);
	for (size_t i = 0; i < count; i++) {
		size_t cut = i * size / count, at = random_below(&seed, size);
		uint8_t change = (uint8_t)(1 + random_below(&seed, 255));

		snprintf(current_case, sizeof(current_case), "%s, cut at %zu\n", path, cut);
		harmed += run_case(target, bytes, cut) != whole;
		snprintf(current_case, sizeof(current_case), "%s, byte %zu ^ %#x\n", path, at,
			 change);
		bytes[at] ^= change;
		harmed += run_case(target, bytes, size) != whole;
		bytes[at] ^= change;
	}
	assert_true(harmed > 0);
}

static void a_recording_cut_and_changed_in_1000_places(void **state)
{
	static const char source[] =
		"static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n"
		"static long call(long n) { asm volatile(\"syscall\" : \"+a\"(n) : \"D\"(0) : "
		"\"rcx\", \"r11\"); return n; }\n"
		"void _start(void) { call(57); fib(10); call(60); }\n";

	(void)state;
	write_file("small.c", source, strlen(source));
	run_ok("cc -static -nostdlib -o small small.c && " PTTRACE
	       " record --engine emulate -o small.data -- ./small");
	damage(fuzz_target_named("perfdata"), "small.data", 1000);
}

static void every_kind_of_input_cut_and_changed(void **state)
{
	(void)state;
	for (const struct fuzz_target *target = fuzz_targets; target->name; target++) {
		glob_t seeds;

		require(glob(text("seeds/%s/*", target->name), 0, NULL, &seeds) == 0);
		for (size_t i = 0; i < seeds.gl_pathc; i++)
			damage(target, seeds.gl_pathv[i], 100);
		globfree(&seeds);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_of_input_cut_and_changed),
		cmocka_unit_test(a_recording_cut_and_changed_in_1000_places),
	};

	if (argc < 2)
		return cmocka_run_group_tests(tests, set_up, leave_scratch);
	if (enter_scratch(NULL) != 0 || chdir(argv[1]) != 0) {
		perror(argv[1]);
		return 1;
	}
	make_seeds();
	return leave_scratch(NULL);
}
