/* How the kernel appears in a trace, be it from saved text or recorded live. */
#pragma once

#include <stdint.h>

/* Modules. A kernel module's is its name in brackets. */
#define KERNEL_MODULE "[kernel]"
#define SECTION_MODULE "[section]"

#define KERNEL_GAP_REASON "the kernel's trace buffer overflowed"

/* Stands for a CPU's idle task, since all of those have id 0, or for its unnamed thread. */
static inline int32_t tid_of_cpu(uint32_t cpu)
{
	return -2 - (int32_t)cpu;
}
