/* The system calls of x86-64, and those that it has for 32-bit programs. */
#pragma once

#include <stdint.h>

enum syscall_abi {
	ABI_X86_64,
	ABI_I386,
	ABI_COUNT
};

/* NULL for one that is newer than the headers that pttrace was built with. */
const char *syscall_name(enum syscall_abi abi, uint64_t number);

/* -1 if there is none of that name. */
int syscall_number(enum syscall_abi abi, const char *name);

/* The name that follows "sys_" in the kernel's function, which for a few is another. @number is
 * that of x86-64. */
const char *syscall_handler(int number);

/* That of the program which the thread runs now; x86-64 if it cannot be read. */
enum syscall_abi syscall_abi_of(int32_t tid);
