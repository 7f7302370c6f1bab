#include "src/record/engines/pt/trigger.h"

#include "src/record/buffers/ring.h"
#include "src/record/host/proc.h"
#include "src/record/session/events.h"
#include "src/record/session/targets.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEBUG_REGISTERS 4
#define SYSCALL_STOP (SIGTRAP | 0x80)

struct trigger {
	struct recorder *recorder;
	void (*fire)(void *context);
	void *context;
	target_list targets;
	struct event_set *breakpoints[DEBUG_REGISTERS]; /* one for each target, once it is mapped */
	struct cpu_rings rings; /* of their own, as a function can be called without end */
	size_t armed;
	bool holding, has_run_exec, stopped;
};

void trigger_free(struct trigger *trigger)
{
	if (!trigger)
		return;
	for (size_t i = 0; i < DEBUG_REGISTERS; i++)
		event_set_free(trigger->breakpoints[i]);
	vec_free(&trigger->targets);
	vec_free(&trigger->rings.list);
	free(trigger);
}

static int find_targets(struct trigger *trigger, struct pttrace_error *error)
{
	if (targets_of_trigger(trigger->recorder, &trigger->targets, error))
		return -1;
	if (trigger->targets.count <= DEBUG_REGISTERS)
		return 0;
	return error_set(
		error, PTTRACE_EINVAL,
		"--trigger: %zu functions match %s, but there are only %d hardware breakpoints",
		trigger->targets.count, trigger->recorder->options->trigger, DEBUG_REGISTERS);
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

static int on_record(struct ring *ring, const struct perf_event_header *record,
		     struct pttrace_error *error)
{
	const struct trigger *trigger = ring->context;

	(void)error;
	if (record->type == PERF_RECORD_SAMPLE)
		trigger->fire(trigger->context);
	return 1;
}

static int arm(struct trigger *trigger, size_t index, uint64_t address, struct pttrace_error *error)
{
	static const char what[] = "a hardware breakpoint";
	struct perf_event_attr attr = event_attr(trigger->recorder, PERF_TYPE_BREAKPOINT, 0);
	struct event_set *set;

	attr.bp_type = HW_BREAKPOINT_X;
	attr.bp_addr = address;
	attr.bp_len = sizeof(long);
	attr.wakeup_events = 1;
	attr.remove_on_exec = 1; /* the next program may have other code at the address */
	set = event_set_open(trigger->recorder, &attr, &trigger->rings, what, error);
	if (!set && errno == EINVAL) {
		attr.remove_on_exec = 0; /* before Linux 5.13 */
		set = event_set_open(trigger->recorder, &attr, &trigger->rings, what, error);
	}
	trigger->breakpoints[index] = set;
	if (!set)
		return -1;
	event_set_enable(set, true);
	trigger->armed++;
	return 0;
}

static int arm_in_mapping(void *context, const struct perf_mapping *mapping,
			  struct pttrace_error *error)
{
	struct trigger *trigger = context;

	for (size_t i = 0; i < trigger->targets.count; i++) {
		const struct target *target = &trigger->targets.items[i];
		uint64_t within = target->offset - mapping->offset;

		if (!trigger->breakpoints[i] && within < mapping->size &&
		    !strcmp(target->path, mapping->path) &&
		    arm(trigger, i, mapping->start + within, error))
			return -1;
	}
	return 0;
}

size_t trigger_breakpoint_count(const struct trigger *trigger)
{
	return trigger->targets.count;
}

int trigger_map_rings(struct trigger *trigger, const struct traced_cpus *cpus,
		      struct pttrace_error *error)
{
	struct ring_plan plan = { getpagesize(), .context = trigger, .on_record = on_record };

	return cpu_rings_map(trigger->recorder, cpus, &plan, &trigger->rings, error);
}

int trigger_attach(struct trigger *trigger, struct pttrace_error *error)
{
	const struct recorder *recorder = trigger->recorder;

	if (recorder->attached.count) {
		if (proc_mappings(recorder->pid, arm_in_mapping, trigger, error))
			return -1;
		return trigger->armed ? 0
				      : error_set(error, PTTRACE_EINVAL,
						  "--trigger: process %d has not loaded %s",
						  recorder->pid, trigger->targets.items[0].path);
	}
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
		result = proc_mappings(pid, arm_in_mapping, trigger, error);
	trigger->holding = !result && !trigger->stopped && trigger->armed < trigger->targets.count;
	ptrace(trigger->holding ? PTRACE_SYSCALL : PTRACE_DETACH, pid, 0, (long)signal);
	return result ? -1 : 1;
}

void trigger_stop(struct trigger *trigger)
{
	trigger->stopped = true;
	for (size_t i = 0; i < DEBUG_REGISTERS; i++)
		if (trigger->breakpoints[i])
			event_set_enable(trigger->breakpoints[i], false);
}

void trigger_finish(struct trigger *trigger)
{
	if (!trigger->armed)
		recorder_say(
			trigger->recorder, MESSAGE_WARNING,
			"the trigger was never set: the program's first process did not load %s",
			trigger->targets.items[0].path);
}
