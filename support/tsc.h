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

/* How ticks turn into time from @base up to the count @end. */
struct tsc_segment {
	struct tsc_reading base;
	uint64_t rate, end;
};

/* The one that holds @ticks: between two of the @readings, which are in order and at least one, or
 * outside them at their mean rate. */
static inline struct tsc_segment tsc_segment(const struct tsc_reading *readings, size_t count,
					     uint64_t ticks)
{
	size_t low = 0, high = count;

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		*(readings[middle].ticks <= ticks ? &low : &high) = middle;
	}
	if (high == count || ticks < readings->ticks)
		return (struct tsc_segment){ readings[low],
					     tsc_rate(*readings, readings[count - 1]),
					     high == count ? UINT64_MAX : 0 };
	return (struct tsc_segment){ readings[low], tsc_rate(readings[low], readings[high]),
				     readings[high].ticks };
}

enum {
	/* At 3 GHz these are about 20 us and 3 ms. The first bounds the error even where the
	 * counters of the CPUs disagree, or jump. */
	TSC_TRUSTED_TICKS = 1 << 16,
	TSC_RATE_TICKS_MIN = 1 << 23,
};

/* CLOCK_MONOTONIC for one thread, at less cost: for some microseconds after each reading, the time
 * comes from the counter. It may step back a little. All zeros is a new one. */
struct tsc_clock {
	struct tsc_reading last, rate_base;
	uint64_t rate;
	uint64_t trusted; /* ticks after @last; 0 until the rate is known */
};

/* Takes a new reading, and returns its time. */
__attribute__((noinline, unused)) static uint64_t tsc_clock_read(struct tsc_clock *clock)
{
	clock->last = tsc_read();
	if (clock->last.ticks - clock->rate_base.ticks >= TSC_RATE_TICKS_MIN) {
		uint64_t rate = clock->rate_base.time ? tsc_rate(clock->rate_base, clock->last) : 0;

		/* A counter that seems slower than 500 MHz has jumped. */
		if (rate && rate < UINT64_C(2) << 32) {
			clock->rate = rate;
			clock->trusted = TSC_TRUSTED_TICKS;
		}
		clock->rate_base = clock->last;
	}
	return clock->last.time;
}

static inline uint64_t tsc_clock_now(struct tsc_clock *clock)
{
	uint64_t ticks = __builtin_ia32_rdtsc() - clock->last.ticks;

	if (__builtin_expect(ticks >= clock->trusted, 0))
		return clock->rate || !clock->last.time || ticks >= TSC_RATE_TICKS_MIN
			       ? tsc_clock_read(clock)
			       : monotonic_now();
	return clock->last.time + (ticks * clock->rate >> 32);
}
