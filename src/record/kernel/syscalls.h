/* The system calls of x86-64. */
#pragma once

#include <stdint.h>

/* NULL for one that is newer than the headers that pttrace was built with. */
const char *syscall_name(uint64_t number);

/* -1 if there is none of that name. */
int syscall_number(const char *name);

/* The name that follows "sys_" in the kernel's function, which for a few is another. */
const char *syscall_handler(int number);
