#include "src/record/engines/pt/trigger.h"

#include "src/record/engines/pt/call_timer.h"
#include "src/record/host/proc.h"
#include "src/record/session/targets.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSCALL_STOP (SIGTRAP | 0x80)

/* For timing calls, where every hit counts. */
#define TIMING_RING_SIZE (64 << 10)
#define TIMING_TICK_MS 1

/* A breakpoint at a function's entry. */
struct entry {
	struct event_set *breakpoint;
	uint64_t address;
	size_t target;
	pid_t pid;
};

struct trigger {
	struct recorder *recorder;
	void (*fire)(void *context);
	void *context;
	target_list targets;
	VEC(struct entry) entries; /* for each process and each target, once that is mapped */
	struct cpu_rings rings;    /* of their own, as a function can be called without end */
	struct call_timer *timer;  /* only with a time */
	uint64_t drain_time;
	bool has_lost_hits;
	pid_t arming; /* the process whose mappings are being read */
	bool holding, has_run_exec, stopped;
};

void trigger_free(struct trigger *trigger)
{
	if (!trigger)
		return;
	call_timer_free(trigger->timer);
	for (size_t i = 0; i < trigger->entries.count; i++)
		event_set_free(trigger->entries.items[i].breakpoint);
	vec_free(&trigger->entries);
	vec_free(&trigger->targets);
	vec_free(&trigger->rings.list);
	free(trigger);
}

static int find_targets(struct trigger *trigger, struct pttrace_error *error)
{
	const struct record_options *options = trigger->recorder->options;

	if (targets_of_trigger(trigger->recorder, &trigger->targets, error))
		return -1;
	if (trigger->targets.count + (options->trigger_time != 0) > DEBUG_REGISTERS)
		return error_set(
			error, PTTRACE_EINVAL,
			"--trigger: %zu functions match %s, but there are only %d hardware breakpoints%s",
			trigger->targets.count, options->trigger, DEBUG_REGISTERS,
			options->trigger_time ? ", and a time needs one more" : "");
	if (!options->trigger_time)
		return 0;
	trigger->timer = call_timer_new(trigger->recorder, &trigger->rings,
					DEBUG_REGISTERS - trigger->targets.count);
	return trigger->timer ? 0 : error_nomem(error);
}

struct trigger *trigger_new(struct recorder *recorder, void (*fire)(void *context), void *context,
			    struct pttrace_error *error)
{
	struct trigger *trigger = malloc(sizeof(*trigger));

	if (!trigger) {
		error_nomem(error);
		return NULL;
	}
	*trigger = (struct trigger){ recorder, fire, context };
	if (!find_targets(trigger, error))
		return trigger;
	trigger_free(trigger);
	return NULL;
}

static bool is_entry(const struct trigger *trigger, uint64_t address)
{
	for (size_t i = 0; i < trigger->entries.count; i++)
		if (trigger->entries.items[i].address == address)
			return true;
	return false;
}

static int on_record(struct ring *ring, const struct perf_event_header *record,
		     struct pttrace_error *error)
{
	struct trigger *trigger = ring->context;
	const struct breakpoint_hit *hit = (const void *)record;

	if (record->type == PERF_RECORD_LOST && trigger->timer) {
		call_timer_forget(trigger->timer, perf_trailer_of(record)->time);
		trigger->has_lost_hits = true;
	}
	if (record->type != PERF_RECORD_SAMPLE)
		return 1;
	if (!trigger->timer)
		trigger->fire(trigger->context);
	else if (!call_timer_add_hit(trigger->timer, hit, is_entry(trigger, hit->ip)))
		return error_nomem(error);
	return 1;
}

static bool is_armed(const struct trigger *trigger, size_t target)
{
	for (size_t i = 0; i < trigger->entries.count; i++)
		if (trigger->entries.items[i].target == target &&
		    trigger->entries.items[i].pid == trigger->arming)
			return true;
	return false;
}

static int arm_in_mapping(void *context, const struct perf_mapping *mapping,
			  struct pttrace_error *error)
{
	struct trigger *trigger = context;

	for (size_t i = 0; i < trigger->targets.count; i++) {
		const struct target *target = &trigger->targets.items[i];
		uint64_t within = target->offset - mapping->offset;
		struct entry entry = { NULL, mapping->start + within, i, trigger->arming };

		if (within >= mapping->size || strcmp(target->path, mapping->path) != 0 ||
		    is_armed(trigger, i))
			continue;
		if (!vec_reserve(&trigger->entries, trigger->entries.count + 1))
			return error_nomem(error);
		entry.breakpoint = breakpoint_open(trigger->recorder, &trigger->rings, entry.pid,
						   entry.address, trigger->timer, error);
		if (!entry.breakpoint)
			return -1;
		trigger->entries.items[trigger->entries.count++] = entry;
	}
	return 0;
}

static int arm(struct trigger *trigger, pid_t pid, struct pttrace_error *error)
{
	trigger->arming = pid;
	return proc_mappings(pid, arm_in_mapping, trigger, error);
}

size_t trigger_breakpoint_count(const struct trigger *trigger)
{
	return trigger->timer ? DEBUG_REGISTERS : trigger->targets.count;
}

int trigger_map_rings(struct trigger *trigger, const struct traced_cpus *cpus,
		      struct pttrace_error *error)
{
	struct ring_plan plan = { trigger->timer ? TIMING_RING_SIZE : getpagesize(),
				  .context = trigger, .on_record = on_record };

	return cpu_rings_map(trigger->recorder, cpus, &plan, &trigger->rings, error);
}

int trigger_attach(struct trigger *trigger, struct pttrace_error *error)
{
	struct recorder *recorder = trigger->recorder;

	if (trigger->timer)
		recorder->tick_ms = TIMING_TICK_MS;
	for (size_t i = 0; i < recorder->attached.count; i++)
		if (arm(trigger, recorder->attached.items[i], error))
			return -1;
	if (recorder->attached.count)
		return trigger->entries.count
			       ? 0
			       : error_set(error, PTTRACE_EINVAL,
					   "--trigger: process %d has not loaded %s", recorder->pid,
					   trigger->targets.items[0].path);
	if (ptrace(PTRACE_SEIZE, recorder->pid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD))
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"--trigger needs ptrace, which is not permitted (%s); check kernel.yama.ptrace_scope, or start the program first and use -p",
			strerror(errno));
	trigger->holding = true;
	return 0;
}

int trigger_on_wait(struct trigger *trigger, pid_t pid, int status, struct pttrace_error *error)
{
	int event = status >> 16, signal = WSTOPSIG(status), result = 0;

	if (!trigger->holding || pid != trigger->recorder->pid || !WIFSTOPPED(status))
		return 0;
	if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
		ptrace(PTRACE_LISTEN, pid, 0, 0);
		return 0;
	}
	if (event || signal == SYSCALL_STOP)
		signal = 0;
	trigger->has_run_exec |= event == PTRACE_EVENT_EXEC;
	if (trigger->has_run_exec && !trigger->stopped)
		result = arm(trigger, pid, error);
	trigger->holding =
		!result && !trigger->stopped && trigger->entries.count < trigger->targets.count;
	ptrace(trigger->holding ? PTRACE_SYSCALL : PTRACE_DETACH, pid, 0, (long)signal);
	return result ? -1 : 1;
}

void trigger_tick(struct trigger *trigger)
{
	trigger->drain_time = recorder_now(trigger->recorder);
}

int trigger_drain(struct trigger *trigger, struct pttrace_error *error)
{
	int result =
		trigger->timer ? call_timer_update(trigger->timer, trigger->drain_time, error) : 0;

	if (result > 0)
		trigger->fire(trigger->context);
	return result < 0 ? -1 : 0;
}

void trigger_stop(struct trigger *trigger)
{
	trigger->stopped = true;
	for (size_t i = 0; i < trigger->entries.count; i++)
		event_set_enable(trigger->entries.items[i].breakpoint, false);
}

void trigger_finish(struct trigger *trigger)
{
	/* The last drain is over, and the program may run on. */
	call_timer_free(trigger->timer);
	trigger->timer = NULL;
	if (trigger->has_lost_hits)
		recorder_say(trigger->recorder, MESSAGE_WARNING,
			     "%s was called too often for every call to be timed",
			     trigger->recorder->options->trigger);
	if (!trigger->entries.count)
		recorder_say(
			trigger->recorder, MESSAGE_WARNING,
			"the trigger was never set: the program's first process did not load %s",
			trigger->targets.items[0].path);
}
