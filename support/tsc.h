/* The time-stamp counter as a clock: readings of it beside CLOCK_MONOTONIC turn ticks into time. */
#pragma once

#include "support/now.h"

struct tsc_reading {
	uint64_t ticks, time;
};

/* Both clocks at one moment. Tries again if the thread was held up in between. */
static inline struct tsc_reading tsc_read(void)
{
	for (uint64_t patience = 256;; patience *= 2) {
		uint64_t before = __builtin_ia32_rdtsc(), time = monotonic_now();
		uint64_t ticks = __builtin_ia32_rdtsc() - before;

		if (ticks < patience)
			return (struct tsc_reading){ before + ticks / 2, time };
	}
}

/* Nanoseconds for 2^32 ticks; 0 if the counter or the time did not advance. */
static inline uint64_t tsc_rate(struct tsc_reading first, struct tsc_reading last)
{
	double rate = (double)(last.time - first.time) / (double)(last.ticks - first.ticks);

	return last.ticks > first.ticks && rate < 0x1p20 ? (uint64_t)(rate * 0x1p32) : 0;
}

/* The time at @ticks, which may lie on either side of @base. */
static inline uint64_t tsc_time(struct tsc_reading base, uint64_t rate, uint64_t ticks)
{
	return base.time + (uint64_t)((__int128_t)(int64_t)(ticks - base.ticks) * rate >> 32);
}
