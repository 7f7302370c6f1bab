/* Time from the timing packets. TSC gives it whole, MTC counts crystal ticks since then, and CYC
 * counts core cycles since either, at a rate that has to be measured. The arithmetic gives the
 * same values as libipt's, which the tests compare. */
#pragma once

#include "decoder/model/recording.h"

#define CLOCK_RATE_SHIFT 8

struct clock {
	uint64_t ns; /* never steps back */

	/* The TSC is @coarse + @fine. */
	uint64_t coarse, fine;
	uint64_t rate;   /* TSC ticks for each cycle, shifted; 0 where not known */
	uint64_t cycles; /* since the PSB */
	/* Cycles have been counted since the last MTC, and have caught up with @ns. Then each tick
	 * adds @step to @ns and its @fraction, in units of 2^-32 ns. */
	bool is_running;
	uint64_t step;
	uint32_t fraction;

	uint32_t crystal;        /* at the last MTC or TMA */
	uint32_t crystal_at_cyc; /* at the first of these after the last CYC */
	bool has_tsc, has_tma, has_mtc, dropped_cyc;

	/* Where the current measurement of @rate began. */
	uint64_t calibration_cycles;
	uint32_t calibration_crystal;
	bool calibrating;

	const struct pt_setup *setup;
};

/* Forgets all but @ns, as at a PSB. */
void clock_restart(struct clock *clock, const struct pt_setup *setup);

/* @reference gives the top 8 bits, which the packet lacks. */
void clock_tsc(struct clock *clock, uint64_t tsc, uint64_t reference);
void clock_tma(struct clock *clock, uint16_t crystal, uint16_t fast_count);
void clock_mtc(struct clock *clock, uint8_t payload);
void clock_cbr(struct clock *clock, uint8_t ratio, bool in_header);
void clock_overflow(struct clock *clock);

void clock_cyc(struct clock *clock, uint64_t cycles);

/* The same for at most 4096 cycles, so that 64 bits are enough, and only while @is_running. The
 * caller keeps @ns, and gets the new one. */
static inline uint64_t clock_short_cyc(struct clock *clock, uint64_t ns, uint64_t cycles)
{
	uint64_t ticks = cycles * clock->rate >> CLOCK_RATE_SHIFT;
	uint64_t passed = ticks * clock->step + clock->fraction;

	clock->cycles += cycles;
	clock->fine += ticks;
	clock->fraction = (uint32_t)passed;
	return ns + (passed >> 32);
}
