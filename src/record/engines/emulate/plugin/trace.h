/* One thread's packet stream. What runs for every branch is inline. */
#pragma once

#include "src/record/engines/emulate/packet.h"
#include "src/record/engines/emulate/shared.h"
#include "support/inline.h"
#include "support/tsc.h"

enum {
	RETURN_STACK_SIZE = 64,
};

struct trace {
	uint8_t *out;     /* may be a little past the ring, where its first page is mapped again */
	uint8_t *limit;   /* from here on, trace_make_room() is due */
	uintptr_t origin; /* @out less the bytes written */
	unsigned results;
	bool cycles;
	struct thread_slot *slot;
	uint64_t last_ip;

	uint64_t time;     /* as a decoder has it */
	uint64_t reserved; /* by the last record */
	struct tsc_clock clock;

	unsigned return_top, return_count;
	uint64_t returns[RETURN_STACK_SIZE];

	uint8_t *ring;
	uint64_t next_psb;
};

/* Goes on from what @slot holds, with tracing off. */
void trace_open(struct trace *trace, struct thread_slot *slot);

/* Wraps, waits for room and writes a PSB, as far as each is due. @ip is 0 while tracing is off. */
void trace_make_room(struct trace *trace, uint64_t ip);

/* Tracing goes on at @ip, or off: by a system call, before @ip ran, or by a branch to it. */
void trace_enable(struct trace *trace, uint64_t ip);
void trace_disable(struct trace *trace);
void trace_interrupt(struct trace *trace, uint64_t ip);
void trace_leave_filter(struct trace *trace, uint64_t ip);

/* For a record: later than all trace so far, and earlier than any that follows. */
uint64_t trace_reserve_time(struct trace *trace);

/* Makes what was written count, even if the thread dies at once. */
HOT void trace_commit(struct trace *trace, uint64_t block)
{
	uint64_t written = (uintptr_t)trace->out - trace->origin;

	atomic_signal_fence(memory_order_release);
	trace->slot->cpu = (cpu_state_t){ written << 8 | trace->results, block };
}

/* A decoder gives a branch the time of its packet. So the time goes first, and the branches that
 * were waiting for a packet follow. */
HOT uint8_t *trace_flush(struct trace *trace)
{
	uint8_t *out = trace->out;
	unsigned results = trace->results;

	if (trace->cycles) {
		uint64_t now = tsc_clock_now(&trace->clock);
		uint64_t passed = now > trace->time ? now - trace->time : 0;

		trace->time += passed;
		out = packet_cyc(out, passed);
	}
	trace->results = RESULTS_NONE;
	return packet_tnt(out, results);
}

/* A full packet waits for the next result, in case a call comes first and needs it for its time.
 */
HOT void trace_result(struct trace *trace, bool taken)
{
	unsigned results = trace->results;

	if (results >= RESULTS_FULL) {
		trace->out = packet_tnt(trace->out, results);
		results = RESULTS_NONE;
	}
	trace->results = results << 1 | taken;
}

/* Times a branch that has no packet of its own. */
HOT void trace_stamp(struct trace *trace)
{
	if (trace->cycles && trace->results != RESULTS_NONE)
		trace->out = trace_flush(trace);
}

HOT void trace_ip(struct trace *trace, enum ip_packet kind, uint64_t ip)
{
	trace->out = packet_ip(trace_flush(trace), kind, ip, trace->last_ip);
	trace->last_ip = ip;
}

HOT void trace_push(struct trace *trace, uint64_t return_address)
{
	trace->returns[++trace->return_top % RETURN_STACK_SIZE] = return_address;
	trace->return_count += trace->return_count < RETURN_STACK_SIZE;
}

/* perf and libipt differ on what an uncompressed return pops, so nothing older is relied on. */
HOT void trace_return(struct trace *trace, uint64_t ip)
{
	if (trace->return_count && trace->returns[trace->return_top % RETURN_STACK_SIZE] == ip) {
		trace->return_top--;
		trace->return_count--;
		trace_result(trace, true);
		trace_stamp(trace);
	} else {
		trace->return_count = 0;
		trace_ip(trace, PACKET_TIP, ip);
	}
}
