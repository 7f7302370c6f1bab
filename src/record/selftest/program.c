#include "src/record/selftest/shape.h"

#include <pthread.h>
#include <unistd.h>

/* The empty asm keeps the calls from being merged, dropped or turned into jumps. */
#define TRACED __attribute__((noinline))
#define KEEP() __asm__ volatile("" ::: "memory")

void test_leaf(void), test_step(void), test_last(void), *test_worker(void *unused);

TRACED void test_leaf(void)
{
	KEEP();
}

TRACED void test_step(void)
{
	test_leaf();
	test_leaf();
	KEEP();
}

TRACED void test_last(void)
{
	__asm__ volatile("nop");
}

/* Sleeping makes the threads take turns, and move between CPUs. */
TRACED void *test_worker(void *unused)
{
	for (int i = 0; i < SELF_TEST_STEPS; i++) {
		test_step();
		if (i % 16 == 0)
			usleep(1);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[SELF_TEST_THREADS];

	(void)argv;
	if (argc > 1) {
		alarm(SELF_TEST_SERVES);
		if (write(STDOUT_FILENO, "", 1) != 1)
			return 1;
		for (;;)
			test_worker(NULL);
	}
	for (int i = 0; i < SELF_TEST_THREADS; i++)
		if (pthread_create(&threads[i], NULL, test_worker, NULL))
			return 1;
	for (int i = 0; i < SELF_TEST_THREADS; i++)
		pthread_join(threads[i], NULL);
	test_last();
	return 0;
}
