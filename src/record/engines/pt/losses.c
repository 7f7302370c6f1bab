#include "src/record/engines/pt/losses.h"

#include "decoder/model/recording.h"
#include "src/record/engines/pt/aux.h"
#include "src/record/host/units.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

/* With less room than this in the data ring, the kernel may have dropped an AUX record. */
#define DATA_ROOM_MIN 256

/* The hardware writes a TSC packet within this many bytes of a start. */
#define START_SIZE 128
#define TSC_BITS ((UINT64_C(1) << 56) - 1)

/* A sign that the event is off, which the CPU's next record can still explain away. */
enum suspicion {
	SUSPECTS_NOTHING,
	SUSPECTS_SWITCH, /* the sideband's switch record has come, but not the PT event's */
	SUSPECTS_STOP,   /* the hardware stopped for no known reason; the thread may be exiting */
};

struct cpu {
	const struct ring *ring;
	uint64_t time;     /* of the last record */
	uint64_t aux_end;  /* of the last AUX record */
	uint64_t tails[2]; /* the last two values of aux_tail */
	uint64_t marked;   /* the position of the last loss that the file has */
	bool is_running;   /* a traced thread */
	bool is_likely, has_been_full;

	enum suspicion suspicion;
	bool is_answered; /* an ENABLE has been sent since it arose */
	struct perf_trailer last_switch;
	uint16_t last_switch_misc;
	bool last_switch_is_own;

	bool is_losing;
	uint64_t lost_time; /* in the present loss */
	bool needs_enable, needs_restart;
};

struct losses {
	struct recorder *recorder;
	const struct event_set *events;
	uint64_t first_id;
	VEC(struct cpu) cpus; /* by number */
	uint64_t start_time, stop_time;

	uint64_t fills;
	uint64_t cpu_time, lost_time;
	int unlikely_cpu; /* one such that was full, or -1 */
};

struct losses *losses_new(struct recorder *recorder, const struct traced_cpus *cpus,
			  const struct cpu_rings *rings, const struct event_set *events)
{
	struct losses *losses = malloc(sizeof(*losses));

	if (!losses)
		return NULL;
	*losses = (struct losses){ recorder, events, event_set_first_id(events),
				   .stop_time = UINT64_MAX, .unlikely_cpu = -1 };
	if (!vec_extend(&losses->cpus, cpus->is_likely.count) || !losses->cpus.items) {
		free(losses);
		return NULL;
	}
	for (size_t i = 0; i < rings->list.count; i++) {
		const struct ring *ring = rings->list.items[i];

		losses->cpus.items[ring->cpu] =
			(struct cpu){ ring, .marked = UINT64_MAX,
				      .is_likely = cpus->is_likely.items[ring->cpu] };
	}
	return losses;
}

void losses_free(struct losses *losses)
{
	if (losses)
		vec_free(&losses->cpus);
	free(losses);
}

void losses_start(struct losses *losses)
{
	losses->start_time = recorder_now(losses->recorder);
}

void losses_stop(struct losses *losses)
{
	losses->stop_time = MIN(losses->stop_time, recorder_now(losses->recorder));
}

/* The trace after the last AUX record does not continue the trace before. */
static void mark_loss(struct losses *losses, struct cpu *cpu)
{
	struct perf_trailer who = { -1, -1, cpu->time, cpu->ring->cpu };

	if (cpu->marked != cpu->aux_end)
		perf_writer_lost_trace(losses->recorder->writer, cpu->aux_end, &who);
	cpu->marked = cpu->aux_end;
	cpu->is_losing = true;
}

static void confirm_suspicion(struct losses *losses, struct cpu *cpu)
{
	if (cpu->suspicion == SUSPECTS_NOTHING)
		return;
	mark_loss(losses, cpu);
	cpu->needs_enable |= !cpu->is_answered;
	cpu->suspicion = SUSPECTS_NOTHING;
}

static void suspect(const struct losses *losses, struct cpu *cpu, enum suspicion suspicion)
{
	if (cpu->time <= losses->start_time || cpu->time >= losses->stop_time)
		return;
	cpu->suspicion = suspicion;
	cpu->is_answered = false;
}

static void pass_time(struct losses *losses, struct cpu *cpu, uint64_t time)
{
	uint64_t from = MAX(cpu->time, losses->start_time), to = MIN(time, losses->stop_time);

	confirm_suspicion(losses, cpu);
	if (cpu->is_running && to > from) {
		losses->cpu_time += to - from;
		cpu->lost_time += cpu->is_losing ? to - from : 0;
	}
	cpu->time = MAX(cpu->time, time);
}

/* Returns true for the PT event's record. The two come in either order. */
static bool on_switch(struct losses *losses, struct cpu *cpu,
		      const struct perf_event_header *record)
{
	const struct perf_trailer *who = perf_trailer_of(record);
	bool is_own = who->identifier >= losses->first_id;
	bool is_second = is_own != cpu->last_switch_is_own && who->tid == cpu->last_switch.tid &&
			 record->misc == cpu->last_switch_misc;

	if (is_second && cpu->suspicion == SUSPECTS_SWITCH)
		cpu->suspicion = SUSPECTS_NOTHING;
	pass_time(losses, cpu, who->time);
	if (!is_second && !is_own)
		suspect(losses, cpu, SUSPECTS_SWITCH);
	cpu->is_running = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT);
	cpu->last_switch = is_second ? (struct perf_trailer){ 0 } : *who;
	cpu->last_switch_misc = record->misc;
	cpu->last_switch_is_own = is_own;
	return is_own;
}

/* The record comes when the hardware stops again, but its trace says when it had restarted. */
static void end_loss(struct losses *losses, struct cpu *cpu, const struct perf_aux_record *record)
{
	const struct perf_pt *pt = losses->recorder->pt;
	struct pt_setup clock = { .time_zero = pt->time_zero,
				  .time_mult = pt->time_mult,
				  .time_shift = pt->time_shift };
	struct pt_packet packet;
	uint64_t traced = 0;

	if (aux_find_packet(cpu->ring, record, START_SIZE, ppt_tsc, &packet))
		traced = cpu->time -
			 MIN(cpu->time, pt_setup_time(&clock, (tsc_now() & ~TSC_BITS) |
								      packet.payload.tsc.tsc));
	losses->lost_time += cpu->lost_time - MIN(cpu->lost_time, traced);
	cpu->lost_time = 0;
	cpu->is_losing = false;
}

static void on_full(struct losses *losses, struct cpu *cpu)
{
	losses->fills += !cpu->needs_restart;
	if (!cpu->is_likely)
		losses->unlikely_cpu = cpu->ring->cpu;
	cpu->has_been_full = cpu->needs_restart = true;
	mark_loss(losses, cpu);
}

/* Then the kernel gives up without a record. It may have seen the tail before the last drain. */
static bool leaves_one_byte(const struct cpu *cpu, uint64_t head)
{
	uint64_t tail = head + 1 - cpu->ring->aux_size;

	return head + 1 >= cpu->ring->aux_size && (tail == cpu->tails[0] || tail == cpu->tails[1]);
}

static void on_aux(struct losses *losses, struct cpu *cpu, const struct perf_aux_record *record)
{
	uint64_t page = getpagesize(), end = record->offset + record->size;
	/* The hardware interrupts at the end of a page, and the driver restarts it at once. */
	bool is_interrupt = end / page != record->offset / page;

	pass_time(losses, cpu, record->who.time);
	if (cpu->is_losing && record->size)
		end_loss(losses, cpu, record);
	cpu->aux_end = end;
	if (record->flags & PERF_AUX_FLAG_TRUNCATED || leaves_one_byte(cpu, end))
		on_full(losses, cpu);
	else if (cpu->has_been_full && cpu->is_running && !is_interrupt)
		suspect(losses, cpu, SUSPECTS_STOP);
}

static bool data_ring_is_full(const struct ring *ring, const struct perf_event_header *just_read)
{
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED);

	return head - ring->control->data_tail + just_read->size + DATA_ROOM_MIN > ring->data_size;
}

bool losses_on_record(struct losses *losses, const struct ring *ring,
		      const struct perf_event_header *record)
{
	const struct perf_aux_record *aux = (const void *)record;
	struct cpu *cpu = &losses->cpus.items[ring->cpu];
	uint64_t time = perf_trailer_of(record)->time;

	if (cpu->tails[0] != ring->control->aux_tail) {
		cpu->tails[1] = cpu->tails[0];
		cpu->tails[0] = ring->control->aux_tail;
	}
	/* The kernel says that it dropped records only with the next one, which may never come. */
	if (data_ring_is_full(ring, record))
		cpu->has_been_full = cpu->needs_restart = true;
	switch (record->type) {
	case PERF_RECORD_SWITCH:
		return on_switch(losses, cpu, record);
	case PERF_RECORD_AUX:
		on_aux(losses, cpu, aux);
		/* One comes at every switch, and readers need only to know of losses. */
		return !(aux->flags & PERF_AUX_FLAG_PARTIAL);
	case PERF_RECORD_EXIT:
		if (cpu->suspicion == SUSPECTS_STOP)
			cpu->suspicion = SUSPECTS_NOTHING;
		pass_time(losses, cpu, time);
		cpu->is_running = false;
		return false;
	case PERF_RECORD_ITRACE_START:
		pass_time(losses, cpu, time);
		cpu->is_running = true;
		return false;
	case PERF_RECORD_LOST:
		pass_time(losses, cpu, time);
		cpu->has_been_full = cpu->needs_enable = true;
		return false;
	default:
		return false;
	}
}

/* The drain in between makes room, and reads the records of the stop. */
static int restart(struct losses *losses, struct cpu *cpu, struct pttrace_error *error)
{
	int result;

	event_set_ioctl(losses->events, cpu->ring->cpu, PERF_EVENT_IOC_DISABLE, NULL);
	result = recorder_drain(losses->recorder, error);
	if (cpu->suspicion == SUSPECTS_STOP)
		confirm_suspicion(losses, cpu);
	cpu->aux_end = __atomic_load_n(&cpu->ring->control->aux_head, __ATOMIC_ACQUIRE);
	mark_loss(losses, cpu);
	cpu->needs_restart = false;
	cpu->needs_enable = true;
	return result;
}

int losses_recover(struct losses *losses, struct pttrace_error *error)
{
	int result = 0;

	for (struct cpu *cpu = losses->cpus.items; cpu < losses->cpus.items + losses->cpus.count;
	     cpu++) {
		if (cpu->needs_restart)
			result |= restart(losses, cpu, error);
		if (cpu->needs_enable || (cpu->suspicion && !cpu->is_answered))
			event_set_ioctl(losses->events, cpu->ring->cpu, PERF_EVENT_IOC_ENABLE,
					NULL);
		cpu->needs_enable = false;
		cpu->is_answered = true;
	}
	return result;
}

void losses_report(struct losses *losses)
{
	for (struct cpu *cpu = losses->cpus.items; cpu < losses->cpus.items + losses->cpus.count;
	     cpu++) {
		pass_time(losses, cpu, losses->stop_time);
		losses->lost_time += cpu->lost_time;
	}
	if (losses->fills)
		recorder_say(
			losses->recorder, MESSAGE_WARNING,
			"the trace buffer was full %" PRIu64
			" time%s, and %.1f%% of the program's CPU time is lost in gaps; try a larger -m, --timing coarse, --only, or -o on a faster disk",
			losses->fills, losses->fills == 1 ? "" : "s",
			100.0 * (double)losses->lost_time / (double)MAX(losses->cpu_time, 1));
	if (losses->unlikely_cpu >= 0)
		recorder_say(
			losses->recorder, MESSAGE_NOTE,
			"CPU %d has a small buffer, as it was offline or outside the program's affinity at the start; widen that with taskset",
			losses->unlikely_cpu);
}
