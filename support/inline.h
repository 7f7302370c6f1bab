/* What the hot loops share. */
#pragma once

#include <stdint.h>

#define HOT static inline __attribute__((always_inline))

static inline uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}
