/* Time from the timing packets. TSC gives it whole, MTC counts crystal ticks since then, and CYC
 * counts core cycles since either, at a rate that has to be measured. The arithmetic gives the
 * same values as libipt's, which the tests compare. */
#pragma once

#include "decoder/recording.h"

#define CLOCK_RATE_SHIFT 8

struct clock {
	uint64_t ns; /* never steps back */

	/* The TSC is @coarse + @fine. */
	uint64_t coarse, fine;
	uint64_t rate;   /* TSC ticks for each cycle, shifted; 0 where not known */
	uint64_t cycles; /* since the PSB */
	uint64_t zero;
	uint32_t mult;
	uint32_t shift;

	uint32_t crystal;        /* at the last MTC or TMA */
	uint32_t crystal_at_cyc; /* at the first of these after the last CYC */
	bool has_tsc, has_tma, has_mtc, dropped_cyc;

	/* Where the current measurement of @rate began. */
	uint64_t gauge_cycles;
	uint32_t gauge_crystal;
	bool gauging;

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

/* For the first CYC after an MTC: how many of its cycles came after that MTC. */
uint64_t clock_cycles_since_mtc(struct clock *clock, uint64_t cycles);

static inline void clock_publish(struct clock *clock, uint64_t tsc)
{
	uint64_t ns = clock->zero +
		      (uint64_t)((unsigned __int128)tsc * clock->mult >> (clock->shift & 63));

	clock->ns = ns > clock->ns ? ns : clock->ns;
}

static inline void clock_cyc(struct clock *clock, uint64_t cycles)
{
	clock->cycles += cycles;
	if (__builtin_expect(!clock->fine || !clock->rate, 0)) {
		if (!clock->rate) {
			clock->dropped_cyc = true;
			return;
		}
		cycles = clock_cycles_since_mtc(clock, cycles);
	}
	clock->fine += cycles * clock->rate >> CLOCK_RATE_SHIFT;
	clock_publish(clock, clock->coarse + clock->fine);
}
