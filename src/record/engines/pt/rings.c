#include "src/record/engines/pt/rings.h"

#include <inttypes.h>
#include <sys/ioctl.h>

static struct cpu_ring *cpu_of(const struct ring *ring)
{
	const struct pt_rings *rings = ring->context;

	return &rings->cpus.items[ring->cpu];
}

static void restart(const struct pt_rings *rings, int cpu)
{
	if (!rings->stopped)
		event_set_ioctl(rings->events, cpu, PERF_EVENT_IOC_ENABLE, NULL);
}

static void note_loss(struct ring *ring, uint64_t position, uint64_t time)
{
	struct pt_rings *rings = ring->context;
	struct cpu_ring *state = cpu_of(ring);

	state->marked = position;
	if (state->lost_since)
		return;
	state->lost_since = time;
	rings->fills++;
}

static int on_record(struct ring *ring, const struct perf_event_header *record,
		     struct pttrace_error *error)
{
	const struct {
		struct perf_event_header header;
		uint64_t offset, size, flags;
		struct perf_trailer who;
	} *aux = (const void *)record;
	struct pt_rings *rings = ring->context;

	(void)error;
	if (record->type != PERF_RECORD_AUX || record->size < sizeof(*aux))
		return 0;
	rings->silenced |= aux->flags & PERF_AUX_FLAG_PARTIAL;
	if (aux->flags & PERF_AUX_FLAG_TRUNCATED)
		note_loss(ring, aux->offset + aux->size, aux->who.time);
	/* One comes at every switch, and only those with a flag tell a reader anything. */
	return !aux->flags;
}

/* An event that starts on a ring without room is turned off with no record to say so. */
static void on_drained(struct ring *ring)
{
	const struct pt_rings *rings = ring->context;
	struct cpu_ring *state = cpu_of(ring);
	uint64_t head = __atomic_load_n(&ring->control->aux_head, __ATOMIC_ACQUIRE);
	uint64_t used = head - state->tail;

	if ((used == ring->aux_size - 1 || used == ring->aux_size) && state->marked != head) {
		struct perf_trailer who = { -1, -1, recorder_now(rings->recorder), ring->cpu };

		perf_writer_lost_trace(rings->recorder->writer, head, &who);
		note_loss(ring, head, who.time);
	}
	state->tail = ring->control->aux_tail;
	/* At once: a full ring turns off only the threads that ran into it, and the others would
	 * write trace that hides the loss. */
	restart(rings, ring->cpu);
	state->rounds_until_restart = 2;
}

/* That takes a system call for each CPU, and readers must know of threads that moved meanwhile. */
void pt_rings_enable(const struct pt_rings *rings, bool enabled)
{
	uint64_t times[2] = { recorder_now(rings->recorder) };

	if (rings->stopped)
		return;
	event_set_enable(rings->events, enabled);
	times[1] = recorder_now(rings->recorder);
	perf_writer_note(rings->recorder->writer, NOTE_TOGGLE, 0, times, sizeof(times));
}

void pt_rings_prepare(struct ring *ring, void *context)
{
	struct pt_rings *rings = context;

	if (!vec_extend(&rings->cpus, (size_t)ring->cpu + 1)) {
		rings->out_of_memory = true;
		return;
	}
	ring->context = rings;
	ring->on_record = on_record;
	if (!ring->overwrites)
		ring->on_drained = on_drained;
	cpu_of(ring)->ring = ring;
}

/* Adds the time since the earliest loss, so that a time when two CPUs lost trace counts once. */
static void account_for_losses(struct pt_rings *rings)
{
	uint64_t since = UINT64_MAX, now;

	for (size_t cpu = 0; cpu < rings->cpus.count; cpu++) {
		struct cpu_ring *state = &rings->cpus.items[cpu];

		if (state->lost_since && state->lost_since < since)
			since = state->lost_since;
		state->lost_since = 0;
	}
	if (since == UINT64_MAX)
		return;
	now = recorder_now(rings->recorder);
	if (since < rings->lost_until)
		since = rings->lost_until;
	if (since < now)
		rings->lost_time += now - since;
	rings->lost_until = now;
}

/* The kernel turns an event off a moment after it has reported the ring full, so a restart can
 * come too early. It wakes the recorder again when it does. */
void pt_rings_restart(struct pt_rings *rings)
{
	for (size_t cpu = 0; cpu < rings->cpus.count; cpu++) {
		struct cpu_ring *state = &rings->cpus.items[cpu];

		if (state->rounds_until_restart && !--state->rounds_until_restart)
			restart(rings, cpu);
	}
	account_for_losses(rings);
}

void pt_rings_stop(struct pt_rings *rings)
{
	pt_rings_enable(rings, false);
	rings->stopped = true;
}

void pt_rings_report(struct pt_rings *rings)
{
	struct recorder *recorder = rings->recorder;
	uint64_t elapsed = recorder_now(recorder) - rings->start_time;

	if (rings->fills)
		recorder_say(
			recorder, MESSAGE_WARNING,
			"the trace buffer was full %" PRIu64
			" time%s, and up to %.1f%% of the time is lost in gaps; try a larger -m, --timing coarse, --only, or -o on a faster disk",
			rings->fills, rings->fills == 1 ? "" : "s",
			100.0 * (double)rings->lost_time / (double)elapsed);
	if (rings->silenced)
		recorder_say(
			recorder, MESSAGE_WARNING,
			"some trace is missing, as this processor cannot trace while KVM is in use; stop the virtual machines");
}

void pt_rings_free(struct pt_rings *rings)
{
	event_set_free(rings->events);
	vec_free(&rings->cpus);
}
