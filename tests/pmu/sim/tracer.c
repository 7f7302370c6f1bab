/* The PT driver: one AUX transaction from each start to the next stop. */
#include "tests/pmu/sim/sim.h"

/* With one output region at a time, the interrupt comes this early, and the rest is zeroed. */
#define INTERRUPT_MARGIN 256

void tracer_write(struct tracer *tracer, const uint8_t *bytes, size_t size)
{
	struct buffer *buffer = tracer->event->buffer;

	/* The hardware stops at the limit, even within a packet. */
	for (size_t i = 0; i < size && !tracer->full; i++) {
		buffer->aux[tracer->head++ % buffer->aux_size] = bytes[i];
		sim.wraps += tracer->head % buffer->aux_size == 0;
		tracer->full = tracer->head == tracer->limit;
		tracer->since_psb++;
	}
}

bool tracer_interrupts(const struct tracer *tracer)
{
	return tracer->event && (tracer->full || tracer->head >= tracer->interrupt_at);
}

static void turn_off(struct event *event, int thread)
{
	struct copy *copy = &event->copies[thread];

	copy->disable_pending = setting("SIM_LATE_OFF", 0);
	copy->enabled = copy->disable_pending;
	buffer_wake(event->buffer);
}

static void end_transaction(struct cpu *cpu, struct event *event, uint64_t head, uint64_t flags)
{
	struct buffer *buffer = event->buffer;
	uint64_t body[] = { buffer->aux_head, head - buffer->aux_head, flags };

	if (buffer->overwrites) {
		buffer->control->aux_head = buffer->aux_head = head % buffer->aux_size;
		return;
	}
	if (body[1] || flags)
		buffer_record(event, cpu, cpu->thread, PERF_RECORD_AUX, 0, body, sizeof(body));
	buffer->control->aux_head = buffer->aux_head = head;
	if (head - buffer->aux_wakeup >= buffer->aux_watermark) {
		buffer->aux_wakeup = head - head % buffer->aux_watermark;
		buffer_wake(buffer);
	}
	if (flags & PERF_AUX_FLAG_TRUNCATED) {
		sim.truncations++;
		turn_off(event, cpu->thread);
	}
}

/* False if there is no room. */
static bool set_markers(struct cpu *cpu, struct event *event)
{
	const struct buffer *buffer = event->buffer;
	struct tracer *tracer = &cpu->tracer;
	uint64_t end = buffer->control->aux_tail + buffer->aux_size;

	tracer->head = buffer->aux_head;
	tracer->limit = tracer->interrupt_at = UINT64_MAX;
	if (buffer->overwrites)
		return true;
	if (tracer->head + 1 >= end) {
		turn_off(event, cpu->thread);
		return false;
	}
	tracer->limit = end - end % PAGE;
	if (tracer->limit <= tracer->head) {
		end_transaction(cpu, event, tracer->head, PERF_AUX_FLAG_TRUNCATED);
		return false;
	}
	tracer->interrupt_at = buffer->aux_wakeup + buffer->aux_watermark;
	if (!model()->is_modern)
		tracer->interrupt_at -= INTERRUPT_MARGIN;
	return true;
}

void tracer_start(struct cpu *cpu, struct event *event)
{
	struct copy *copy = &event->copies[cpu->thread];
	int32_t ids[] = { sim.pid, sim.threads[cpu->thread].tid };

	if (!event->buffer || !event->buffer->aux || copy->disable_pending)
		return;
	if (!event->copies[event->thread].has_started)
		buffer_record(event, cpu, cpu->thread, PERF_RECORD_ITRACE_START, 0, ids,
			      sizeof(ids));
	if (!set_markers(cpu, event))
		return;
	cpu->tracer.event = event;
	cpu->tracer.full = false;
	packets_begin(&cpu->tracer, !copy->has_started);
	copy->has_started = true;
}

void tracer_stop(struct cpu *cpu)
{
	struct tracer *tracer = &cpu->tracer;
	struct event *event = tracer->event;
	uint64_t flags = setting("SIM_KVM", 0) ? PERF_AUX_FLAG_PARTIAL : 0;

	if (!event)
		return;
	packets_end(tracer);
	if (!model()->is_modern && tracer->head >= tracer->interrupt_at)
		while (!tracer->full && tracer->head < tracer->interrupt_at + INTERRUPT_MARGIN)
			tracer_write(tracer, (const uint8_t[]){ 0 }, 1);
	tracer->event = NULL;
	end_transaction(cpu, event, tracer->head, tracer->full ? PERF_AUX_FLAG_TRUNCATED : flags);
}
