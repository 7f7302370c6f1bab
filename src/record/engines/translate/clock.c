#include "src/record/engines/translate/translator.h"

#include <sys/param.h>

enum {
	ROUNDS = 8,
	REPEATS = 128,
	/* What the sequences in runtime/sequences.c add to a program, in processor cycles. */
	EVENT_CYCLES = 8,
	STAMP_CYCLES = 4, /* besides rdtsc */
};

void clock_update(struct translator *translator, uint64_t age)
{
	size_t count = translator->readings.count;
	struct tsc_reading reading;

	if (count && __builtin_ia32_rdtsc() - translator->readings.items[count - 1].ticks < age)
		return;
	reading = tsc_read();
	if ((!count || reading.ticks > translator->readings.items[count - 1].ticks) &&
	    vec_push(&translator->readings, reading))
		perf_writer_note(translator->recorder->writer, NOTE_TSC, 0, &reading,
				 sizeof(reading));
}

uint64_t clock_time(struct translator *translator, uint64_t ticks)
{
	struct tsc_segment segment;

	if (ticks >= translator->readings.items[translator->readings.count - 1].ticks)
		clock_update(translator, 0);
	segment = tsc_segment(translator->readings.items, translator->readings.count, ticks);
	/* The program can have written anything. */
	return MIN(tsc_time(segment.base, segment.rate, ticks), monotonic_now());
}

/* Both give the least ticks that REPEATS repetitions took. */

static uint64_t time_rdtsc(void)
{
	uint64_t best = UINT64_MAX;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = __builtin_ia32_rdtsc(), end = start;

		for (int i = 0; i < REPEATS; i++)
			end = __builtin_ia32_rdtsc();
		best = MIN(best, end - start);
	}
	return best;
}

static uint64_t time_32_cycles(void)
{
	uint64_t best = UINT64_MAX, value = 1;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = __builtin_ia32_rdtsc(), ticks;

		for (int i = 0; i < REPEATS; i++)
			__asm__ volatile(".rept 32\n\trol $1, %0\n\t.endr" : "+r"(value));
		ticks = __builtin_ia32_rdtsc() - start;
		best = MIN(best, ticks);
	}
	return best;
}

void clock_write_costs(struct translator *translator)
{
	struct tsc_reading first = tsc_read();
	double stamp = (double)time_rdtsc() / REPEATS,
	       cycle = (double)time_32_cycles() / REPEATS / 32;
	double picoseconds = (double)tsc_rate(first, tsc_read()) * 0x1p-32 * 1000;
	struct call_costs costs = { (uint32_t)(EVENT_CYCLES * cycle * picoseconds),
				    (uint32_t)((stamp + STAMP_CYCLES * cycle) * picoseconds) };
	struct perf_writer *writer = translator->recorder->writer;
	bool is_coarse = translator->settings.coarse;

	perf_writer_note(writer, NOTE_COSTS, 0, &costs, sizeof(costs));
	perf_writer_fact(writer, "slowed", "tracing adds up to %.0f ns to each call%s",
			 2e-3 * (costs.event + (is_coarse ? 0 : costs.stamp)),
			 is_coarse ? ", and times are sampled" : "");
}
