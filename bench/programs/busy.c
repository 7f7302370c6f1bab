/* busy THREADS: each makes the same number of calls, of about 100 ns each. */
#include <pthread.h>
#include <stdlib.h>

__attribute__((noinline)) static unsigned step(unsigned value)
{
	for (int i = 0; i < 100; i++)
		value = value * 31 + (value >> 7);
	return value;
}

static void *work(void *result)
{
	unsigned value = 1;

	for (int i = 0; i < 8000000; i++)
		value = step(value);
	*(unsigned *)result = value;
	return NULL;
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) % 64 : 1;
	pthread_t threads[64];
	unsigned results[64];

	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, &results[i]);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}
