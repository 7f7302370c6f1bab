#include "src/record/engines/translate/translator.h"

#include <sys/param.h>

enum {
	ROUNDS = 8,
	REPEATS = 128,
	SIFTED_READINGS = 8192,
	WORK_CYCLES = 20,
	/* What the sequences in runtime/sequences.c add besides rdtsc: where they overlap with the
	 * program's work, and where a fence keeps them from it. */
	EVENT_CYCLES = 5,
	FENCED_EVENT_CYCLES = 24,
};

/* With -t, ticks become times as they come, so old readings are of little use. */
static void thin_out(struct translator *translator)
{
	struct tsc_reading *readings = translator->readings.items;

	translator->readings.count /= 2;
	for (size_t i = 1; i < translator->readings.count; i++)
		readings[i] = readings[2 * i + 1];
}

void clock_update(struct translator *translator, uint64_t age)
{
	size_t count = translator->readings.count;
	struct tsc_reading reading;

	if (count && __builtin_ia32_rdtsc() - translator->readings.items[count - 1].ticks < age)
		return;
	reading = tsc_read();
	if ((!count || reading.ticks > translator->readings.items[count - 1].ticks) &&
	    vec_push(&translator->readings, reading) && !translator->sifter)
		perf_writer_note(translator->recorder->writer, NOTE_TSC, 0, &reading,
				 sizeof(reading));
	if (translator->sifter && translator->readings.count == SIFTED_READINGS)
		thin_out(translator);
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

enum ending {
	NOTHING,
	RDTSC,
	FENCED_RDTSC,
};

/* The ticks that a short function's work takes, with each way to end it. The least of several. */
static double time_work(enum ending ending)
{
	uint64_t best = UINT64_MAX, value = 1;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = __builtin_ia32_rdtsc(), ticks;

		for (int i = 0; i < REPEATS; i++) {
			__asm__ volatile(".rept %c1\n\trol $1, %0\n\t.endr"
					 : "+r"(value)
					 : "i"(WORK_CYCLES));
			if (ending == FENCED_RDTSC)
				__builtin_ia32_lfence();
			if (ending != NOTHING)
				__asm__ volatile("rdtsc" : : : "rax", "rdx");
		}
		ticks = __builtin_ia32_rdtsc() - start;
		best = MIN(best, ticks);
	}
	return (double)best / REPEATS;
}

/* Work goes on while rdtsc runs, so a stamp adds less than it takes by itself. */
void clock_write_costs(struct translator *translator)
{
	struct perf_writer *writer = translator->recorder->writer;
	struct runtime_settings *settings = &translator->settings;
	struct tsc_reading first = tsc_read();
	double work = time_work(NOTHING), cycle = work / WORK_CYCLES;
	double stamp = MAX(time_work(settings->stamps_all ? FENCED_RDTSC : RDTSC) - work, 0);
	double picoseconds = (double)tsc_rate(first, tsc_read()) * 0x1p-32 * 1000;
	double event = (settings->stamps_all ? FENCED_EVENT_CYCLES : EVENT_CYCLES) * cycle;
	struct call_costs costs = { (uint32_t)(event * picoseconds),
				    (uint32_t)(stamp * picoseconds) };
	uint64_t trigger_time = translator->recorder->options->trigger_time;

	/* A call and its return take about four bytes, and one stamp. */
	settings->byte_cost = (uint32_t)((2 * event + (settings->coarse ? 0 : stamp)) * 256 / 4);
	translator->trigger_ticks =
		trigger_time ? (uint64_t)(1000.0 * trigger_time / picoseconds) + 1 : 0;
	translator->costs = costs;
	if (!translator->sifter)
		perf_writer_note(writer, NOTE_COSTS, 0, &costs, sizeof(costs));
	perf_writer_fact(writer, FACT_COSTS, "logged");
	perf_writer_fact(writer, "slowed", "tracing adds about %.0f ns to each call%s",
			 2e-3 * (costs.event + (settings->coarse ? 0 : costs.stamp)),
			 settings->coarse ? ", and times are sampled" : "");
}
