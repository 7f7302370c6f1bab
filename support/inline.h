/* For the hot loops. */
#pragma once

#define HOT static inline __attribute__((always_inline))

/* Gives a loop the registers to itself. */
#define NEVER_INLINE static __attribute__((noinline))

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
