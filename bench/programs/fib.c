/* fib [N [TIMES]]: little but calls. */
#include <stdio.h>
#include <stdlib.h>

static long fib(long n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

int main(int argc, char **argv)
{
	volatile long n = argc > 1 ? strtol(argv[1], NULL, 10) : 0;

	for (long times = argc > 2 ? strtol(argv[2], NULL, 10) : 1; times > 0; times--)
		printf("%ld\n", fib(n));
	return 0;
}
