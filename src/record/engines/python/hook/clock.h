/* CLOCK_MONOTONIC in nanoseconds. Reading it would be most of the hook's cost, so for some
 * microseconds after each reading, the time comes from the processor's counter. */
#pragma once

#include <stdint.h>
#include <x86intrin.h>

struct clock_reading {
	uint64_t ticks, time;
};

/* For one thread at a time. All zeros is one that does not know the counter's rate yet. */
struct clock {
	struct clock_reading last, rate_base;
	uint64_t rate;  /* nanoseconds for 2^32 ticks */
	uint64_t reach; /* how many ticks after the last reading the rate is relied on */
};

/* Takes a new reading, and returns its time. */
uint64_t clock_read(struct clock *clock);

static inline uint64_t clock_now(struct clock *clock)
{
	uint64_t ticks = __rdtsc() - clock->last.ticks;

	return ticks < clock->reach ? clock->last.time + (ticks * clock->rate >> 32)
				    : clock_read(clock);
}
