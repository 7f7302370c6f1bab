/* System calls for code that runs inside a traced program, where there may be no libc and errno
 * belongs to the program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

static inline long raw_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

#define RAW_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                          \
	raw_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* Takes the number and up to six arguments. Returns the result, or a negative errno. */
#define raw_syscall(...) RAW_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool raw_failed(long result)
{
	return (unsigned long)result > -4096UL;
}
