/* Full rings, and the sizes of rings, on the kernel's own PT driver. */
#include "tests/pmu/guest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* With the recorder stopped, this overflows a ring of 16 KiB several times over. */
#define FLOOD "stop 800 continue settle"

static double model_ticks(const char *kind)
{
	return strtod(run_ok("cat /sys/module/pt_model/parameters/%s_ticks", kind), NULL);
}

/* Records an actor that says "measure", and compares the share of lost time with the model's. */
static struct rounds record_with_losses(const char *words)
{
	double traced = -model_ticks("traced"), untraced = -model_ticks("untraced"), share;
	const char *said = record(text("-m 16K -- ./actor measure %s", words));
	const char *figure = strstr(said, ", and ");

	traced += model_ticks("traced");
	untraced += model_ticks("untraced");
	share = 100 * untraced / (traced + untraced);
	print_message("the model counts %.1f%% untraced; %s", share, said);
	require(figure && strstr(said, "the trace buffer was full"));
	assert_true(fabs(strtod(figure + strlen(", and "), NULL) - share) <= 5);
	return rounds_by_pttrace(DATA);
}

/* The thread stays on its CPU, so no context switch comes to its aid. */
static void tracing_resumes_on_each_cpu(void **state)
{
	(void)state;
	for (int cpu = 0; cpu < 4; cpu++) {
		struct rounds rounds = record_with_losses(
			text("cpu=%d " FLOOD " 30 settle 30 " FLOOD " 50 settle 50", cpu));

		assert_rounds_or_gaps(rounds, 1, 1760);
		assert_true(rounds.threads[0].gaps >= 2);
		assert_int_equal(rounds.threads[0].last, 1759);
	}
}

/* A thread that is switched in while the ring is full loses its event at some later time. */
static void every_thread_resumes_and_each_loss_is_a_gap(void **state)
{
#define SHARER(cpu) "[ cpu=" #cpu " meet=7 yield=300 meet=7 meet=7 nap=60 meet=7 meet=7 nap=40 ] "
	struct rounds rounds = record_with_losses(SHARER(0) SHARER(0) SHARER(1) SHARER(1) SHARER(
		2) SHARER(3) "stop meet=7 meet=7 "
			     "continue settle meet=7 meet=7 settle meet=7 join");

	(void)state;
	assert_rounds_or_gaps(rounds, 6, 400);
	for (size_t i = 0; i < rounds.count; i++)
		assert_true(rounds.threads[i].gaps > 0);
}

/* The recorder gets no help here: it drains when it can. */
static void a_ring_that_is_always_too_small_gives_no_wrong_calls(void **state)
{
	struct rounds rounds;

	(void)state;
	record("-m 8K --timing fine -- ./actor [ 1000 ] [ yield=1000 ] [ nap=1000 ] [ nap=1000 ] "
	       "[ cpu=0 yield=1000 ] cpu=0 1000 join");
	rounds = rounds_by_pttrace(DATA);
	assert_true(rounds.count > 0);
	assert_rounds_or_gaps(rounds, rounds.count, 1000);
}

/* Words for a thread that makes 400 rounds in four legs, each in some way on some CPU. */
static const char *random_thread(uint64_t *seed)
{
	static const char *const ways[] = { "", "yield=", "nap=" };
	const char *words = "[";

	for (int leg = 0; leg < 4; leg++) {
		int cpu = (int)random_below(seed, 4);

		words = text("%s cpu=%d %s100", words, cpu, ways[random_below(seed, 3)]);
	}
	return text("%s ]", words);
}

static void any_schedule_and_any_stalls_give_no_wrong_calls(void **state)
{
	(void)state;
	for (uint64_t first_seed = 1; first_seed <= 3; first_seed++) {
		uint64_t seed = first_seed;
		const char *words = "";
		struct rounds rounds;

		for (int i = 0; i < 6; i++)
			words = text("%s %s", words, random_thread(&seed));
		for (int i = 0; i < 6; i++)
			words = text("%s stop switch=%d continue switch=10", words,
				     (int)random_below(&seed, 40));
		record(text("-m %dK -- ./actor %s join", 8 << first_seed, words));
		rounds = rounds_by_pttrace(DATA);
		assert_true(rounds.count > 0);
		assert_rounds_or_gaps(rounds, rounds.count, 400);
	}
}

/* The first thread overflows the records of CPU 1, and the second has CPU 2 to itself. */
static void lost_records_harm_only_their_cpu_and_time(void **state)
{
	struct rounds rounds;

	(void)state;
	assert_contains(
		record("-m 256K -- ./actor [ cpu=1 meet=3 50 stop switch=1500 continue settle "
		       "switch=2 settle meet=3 450 ] [ cpu=2 meet=3 meet=3 settle 100 settle 100 "
		       "settle 100 settle 200 ] meet=3 meet=3 join"),
		"the kernel dropped");
	rounds = rounds_by_pttrace(DATA);
	assert_rounds_or_gaps(rounds, 2, 500);
	assert_true(rounds.threads[0].gaps > 0 && rounds.threads[0].unbroken > 100);
	assert_int_equal(rounds.threads[1].count, 500);
}

static const char *ring_size(const char *prefix, const char *options)
{
	struct outcome outcome =
		run_script(text("%s ./pttrace record --engine pt %s -- ./actor && ./pttrace info",
				prefix, options));
	char *size = strstr(outcome.out, "buffer size: ");

	if (!size)
		give_up("%s", outcome.err);
	return text("%.*s", (int)strcspn(size, "\n"), size) + strlen("buffer size: ");
}

/* The kernel allows 516 KiB for each of the 4 CPUs, and then the limit of 8 MiB or 64 KiB. */
static void rings_are_as_large_as_the_limit_allows(void **state)
{
	const char *const *sizes = *state == as_root   ? (const char *[]){ "32 MiB", "32 MiB" }
				   : *state == as_user ? (const char *[]){ "2 MiB", "8 MiB" }
						       : (const char *[]){ "256 KiB", "1 MiB" };

	assert_string_equal(ring_size("", ""), sizes[0]);
	assert_string_equal(ring_size("taskset -c 2", ""), sizes[1]);
	if (*state == as_user)
		assert_string_equal(ring_size("", "-m 1G"), sizes[0]);
	if (*state != as_root)
		assert_contains(record("-- ./actor"), *state == as_user ? "sudo" : "IPC_LOCK");
}

static void a_cpu_outside_the_first_affinity_is_traced(void **state)
{
	(void)state;
	assert_int_equal(
		run_script("taskset -c 0 ./pttrace record --engine pt -- ./actor 20 cpu=3 20")
			.status,
		0);
	assert_all_rounds(rounds_by_pttrace(DATA), 1, 40);
}

static void a_cpu_that_comes_online_is_traced(void **state)
{
	(void)state;
	run_ok("echo 0 >/sys/devices/system/cpu/cpu3/online");
	record("-- ./actor 20 online=3 cpu=3 20 cpu=0 20");
	assert_all_rounds(rounds_by_pttrace(DATA), 1, 60);
}

/* 41 threads on 4 CPUs take 369 descriptors, and on one CPU 123. */
static void many_threads_fit_into_few_descriptors(void **state)
{
	(void)state;
	assert_contains(attach("", "ulimit -n 200; taskset -c 1 ./actor idle=40 wait 50"),
			"only on the CPUs");
	assert_all_rounds(rounds_by_pttrace(DATA), 1, 50);
	assert_contains(run_attached("", "ulimit -n 200; ./actor idle=40 wait").err, "ulimit -Hn");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		everyones_test(tracing_resumes_on_each_cpu),
		everyones_test(every_thread_resumes_and_each_loss_is_a_gap),
		root_test(a_ring_that_is_always_too_small_gives_no_wrong_calls),
		root_test(any_schedule_and_any_stalls_give_no_wrong_calls),
		test_as(without_ipc_lock, lost_records_harm_only_their_cpu_and_time),
		everyones_test(rings_are_as_large_as_the_limit_allows),
		test_as(as_user, a_cpu_outside_the_first_affinity_is_traced),
		root_test(a_cpu_that_comes_online_is_traced),
		test_as(as_user, many_threads_fit_into_few_descriptors),
	};

	return run_in_guest(tests, argc, argv);
}
