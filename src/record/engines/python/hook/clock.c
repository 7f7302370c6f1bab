#include "src/record/engines/python/hook/clock.h"

#include "support/now.h"

#include <time.h>

/* At 3 GHz these are about 20 us, 1 us and 3 ms. The first bounds the error even where the
 * counters of the CPUs disagree. */
#define REACH_TICKS (1 << 16)
#define READING_TICKS_MAX (1 << 12)
#define RATE_TICKS_MIN (1 << 23)

static void measure_rate(struct clock *clock)
{
	uint64_t ticks = clock->last.ticks - clock->rate_base.ticks;
	uint64_t time = clock->last.time - clock->rate_base.time;

	if (ticks < RATE_TICKS_MIN)
		return;
	/* A counter that seems slower than 500 MHz has jumped. */
	if (clock->rate_base.time && time / 2 < ticks)
		clock->rate = (uint64_t)((double)time / (double)ticks * 0x1p32);
	clock->rate_base = clock->last;
}

uint64_t clock_read(struct clock *clock)
{
	uint64_t before = __rdtsc(), time = monotonic_now(), ticks = __rdtsc() - before;

	clock->reach = 0;
	/* If the thread was interrupted, the two do not belong together. */
	if (ticks < READING_TICKS_MAX) {
		clock->last = (struct clock_reading){ before + ticks / 2, time };
		measure_rate(clock);
		clock->reach = clock->rate ? REACH_TICKS : 0;
	}
	return time;
}
