#include "decoder/pt/clock.h"

enum {
	TSC_BITS = 56,
	TMA_BITS = 16,
	MTC_BITS = 8
};

void clock_restart(struct clock *clock, const struct pt_setup *setup)
{
	*clock = (struct clock){ .ns = clock->ns, .setup = setup };
}

/* Returns the time of @tsc, which can be earlier than the clock's. */
static uint64_t publish(struct clock *clock, uint64_t tsc)
{
	uint64_t ns =
		clock->has_tsc && clock->setup->time_mult ? pt_setup_time(clock->setup, tsc) : 0;

	clock->is_running = false;
	if (ns > clock->ns)
		clock->ns = ns;
	return ns;
}

/* The limits keep clock_short_cyc() exact, whatever a damaged file's clock settings are. */
static void start_running(struct clock *clock, uint64_t tsc)
{
	const struct pt_setup *setup = clock->setup;
	uint64_t mult = clock->has_tsc ? setup->time_mult : 0;
	unsigned shift = setup->time_shift & 63;

	if (shift > 32 || mult >> shift >= 256 || clock->rate >> 19 || clock->ns >> 63)
		return;
	clock->step = mult << (32 - shift);
	clock->fraction = (uint32_t)(tsc * clock->step);
	clock->is_running = true;
}

void clock_tsc(struct clock *clock, uint64_t tsc, uint64_t reference)
{
	int64_t ahead = (int64_t)((tsc - reference) << (64 - TSC_BITS)) >> (64 - TSC_BITS);

	if (reference >> TSC_BITS)
		tsc = reference + ahead;
	clock->coarse = tsc;
	clock->fine = 0;
	clock->crystal = 0;
	clock->has_tsc = true;
	clock->has_tma = clock->has_mtc = clock->dropped_cyc = false;
	publish(clock, tsc);
}

static unsigned crystal_bits(const struct clock *clock)
{
	return (clock->setup->mtc_period & 15) + MTC_BITS;
}

/* TSC ticks from one crystal count to a later one, which may have wrapped once. */
static uint64_t ticks_between(const struct clock *clock, uint32_t earlier, uint32_t later)
{
	const struct pt_setup *setup = clock->setup;
	uint64_t elapsed = (later - earlier) & ((1U << crystal_bits(clock)) - 1);

	if (!setup->tsc_ratio_denominator)
		return 0;
	return elapsed * setup->tsc_ratio_numerator / setup->tsc_ratio_denominator;
}

void clock_tma(struct clock *clock, uint16_t crystal, uint16_t fast_count)
{
	if (!clock->has_tsc || clock->has_tma)
		return;
	clock->has_tma = true;
	clock->has_mtc = crystal_bits(clock) <= TMA_BITS;
	clock->coarse -= fast_count;
	clock->fine += fast_count;
	clock->crystal = clock->crystal_at_cyc = crystal & ((1U << crystal_bits(clock)) - 1);
}

/* Core frequency changes unannounced, so the rate is measured between MTCs. */
static void measure_rate(struct clock *clock, uint32_t crystal)
{
	uint64_t cycles = clock->cycles - clock->calibration_cycles;

	if (clock->calibrating) {
		uint64_t ticks = ticks_between(clock, clock->calibration_crystal, crystal);

		if (!cycles)
			return;
		if (ticks)
			clock->rate = (ticks << CLOCK_RATE_SHIFT) / cycles;
		clock->is_running = false;
	}
	clock->calibrating = true;
	clock->calibration_cycles = clock->cycles;
	clock->calibration_crystal = crystal;
}

void clock_mtc(struct clock *clock, uint8_t payload)
{
	uint32_t crystal = (uint32_t)payload << (crystal_bits(clock) - MTC_BITS);
	uint32_t previous = clock->crystal;

	measure_rate(clock, crystal);
	if (!clock->has_tma || !clock->setup->tsc_ratio_numerator)
		return;
	if (clock->fine || clock->dropped_cyc || !clock->has_mtc)
		clock->crystal_at_cyc = crystal;
	/* TMA had too few bits for this period: take the nearest count with those low bits. */
	if (!clock->has_mtc)
		previous = crystal - (uint16_t)(crystal - previous);
	clock->has_mtc = true;
	clock->dropped_cyc = false;
	clock->crystal = crystal;
	clock->fine = 0;
	clock->coarse += ticks_between(clock, previous, crystal);
	publish(clock, clock->coarse);
}

void clock_cbr(struct clock *clock, uint8_t ratio, bool in_header)
{
	if (!in_header)
		clock_overflow(clock);
	if (ratio && clock->setup->nominal_ratio)
		clock->rate = ((uint64_t)clock->setup->nominal_ratio << CLOCK_RATE_SHIFT) / ratio;
}

void clock_overflow(struct clock *clock)
{
	clock->rate = 0;
	clock->is_running = false;
	clock->calibrating = false;
}

/* For the first CYC after an MTC: how many of its cycles came after that MTC. */
static uint64_t cycles_since_mtc(const struct clock *clock, uint64_t cycles)
{
	uint64_t before;

	if (clock->crystal == clock->crystal_at_cyc)
		return cycles;
	before = (ticks_between(clock, clock->crystal_at_cyc, clock->crystal) << CLOCK_RATE_SHIFT) /
		 clock->rate;
	return cycles > before ? cycles - before : 0;
}

void clock_cyc(struct clock *clock, uint64_t cycles)
{
	uint64_t ns;

	clock->cycles += cycles;
	if (!clock->rate) {
		clock->dropped_cyc = true;
		return;
	}
	if (!clock->fine)
		cycles = cycles_since_mtc(clock, cycles);
	clock->fine += cycles * clock->rate >> CLOCK_RATE_SHIFT;
	ns = publish(clock, clock->coarse + clock->fine);
	if (clock->fine && ns == clock->ns)
		start_running(clock, clock->coarse + clock->fine);
}
