/* For the hot loops. */
#pragma once

#define HOT static inline __attribute__((always_inline))

/* Gives a loop the registers to itself. */
#define NEVER_INLINE static __attribute__((noinline))
