/* Time is kept so that libipt, perf and our decoder all compute the same, with no rounding: the
 * core's ratio equals the nominal one, and a CYC packet leads up to each TSC packet exactly. */
#include "src/record/engines/emulate/plugin/plugin.h"

#include <sys/param.h>

enum {
	PSB_PERIOD = 16 * 1024,
};

static uint64_t written(const struct trace *trace)
{
	return (uintptr_t)trace->out - trace->origin;
}

static uint64_t read_clock(struct trace *trace)
{
	uint64_t now = tsc_clock_read(&trace->clock);

	return MAX(now, MAX(trace->time, trace->reserved + 1));
}

static void write_time(struct trace *trace)
{
	uint64_t now = read_clock(trace);

	if (trace->cycles)
		trace->out = packet_cyc(trace->out, trace->time ? now - trace->time : 0);
	trace->out = packet_tsc(trace->out, now);
	trace->time = now;
}

/* perf expands the address in a PSB+ against the one before the PSB, so it goes out whole. */
static void write_psb(struct trace *trace, uint64_t ip)
{
	if (trace->results != RESULTS_NONE)
		trace->out = trace_flush(trace);
	trace->next_psb = written(trace) + PSB_PERIOD;
	trace->out = packet_psb(trace->out);
	write_time(trace);
	trace->out = packet_mode_64(packet_cbr(trace->out, CLOCK_RATIO));
	if (ip)
		trace->out = packet_ip(trace->out, PACKET_FUP, ip, NO_LAST_IP);
	trace->out = packet_psbend(trace->out);
	trace->last_ip = NO_LAST_IP;
	trace->return_count = 0;
}

/* Returns how far the stream may grow before the next look at the tail. After a trigger, there is
 * no room: more trace would push the wanted history out of the snapshot. */
static uint64_t wait_for_room(struct trace *trace)
{
	uint64_t span = process.settings.aux_size - AUX_RESERVE;
	uint32_t seen = 0;

	do {
		uint64_t end =
			__atomic_load_n(&trace->slot->control.aux_tail, __ATOMIC_ACQUIRE) + span;

		if (written(trace) + AUX_RESERVE < end && !process.shared->triggered)
			return end;
	} while (this_thread->slot_index >= 0 && wait_for_recorder(&seen));
	return UINT64_MAX;
}

void trace_make_room(struct trace *trace, uint64_t ip)
{
	uint64_t size = process.settings.aux_size, end = wait_for_room(trace);

	if (trace->out >= trace->ring + size) {
		trace->out -= size;
		trace->origin -= size;
	}
	if (written(trace) >= trace->next_psb)
		write_psb(trace, ip);
	end = MIN(MIN(end, trace->next_psb), (uintptr_t)trace->ring + size - trace->origin);
	trace->limit = (uint8_t *)(trace->origin + end);
}

void trace_open(struct trace *trace, struct thread_slot *slot)
{
	uint64_t position = slot->cpu[CPU_PROGRESS] >> 8;

	*trace = (struct trace){
		.slot = slot,
		.results = RESULTS_NONE,
		.cycles = process.settings.cycles,
		.ring = (uint8_t *)slot + PAGE + DATA_RING_SIZE,
		.time = slot->last_time,
	};
	trace->out = trace->ring + position % process.settings.aux_size;
	trace->origin = (uintptr_t)trace->out - position;
	trace->limit = trace->out;
}

void trace_enable(struct trace *trace, uint64_t ip)
{
	if (trace->out >= trace->limit)
		trace_make_room(trace, 0);
	write_time(trace);
	trace->out = packet_ip(trace->out, PACKET_TIP_PGE, ip, trace->last_ip);
	trace->last_ip = ip;
}

void trace_disable(struct trace *trace)
{
	trace->out = packet_pgd(trace_flush(trace));
}

void trace_interrupt(struct trace *trace, uint64_t ip)
{
	trace_ip(trace, PACKET_FUP, ip);
	trace->out = packet_pgd(trace->out);
}

void trace_leave_filter(struct trace *trace, uint64_t ip)
{
	trace_ip(trace, PACKET_TIP_PGD, ip);
	trace->return_count = 0;
}

uint64_t trace_reserve_time(struct trace *trace)
{
	trace->reserved = read_clock(trace) + 1;
	return trace->reserved;
}
