#include "decoder/model/task_source.h"

#include "decoder/model/recording.h"
#include "support/error.h"

struct task_source {
	struct source source;
	const struct recording *recording;
	struct places *places;
	const place_t *reasons[UNTRACED_REASON_COUNT];
	size_t next;
	struct branch branch;
};

/* False if memory ran out. */
static bool describe_crash(struct task_source *source, size_t index)
{
	const struct crash *crash = &source->recording->crashes.items[index];
	struct branch *branch = &source->branch;

	branch->detail = PTTRACE_MARKER_CRASH;
	branch->notes =
		(crash->signal & CRASH_SIGNAL) | (crash_left_code(crash) ? CRASH_LEFT_CODE : 0);
	branch->from = crash_site(source->recording, source->places, crash);
	branch->to = crash_description(source->places, crash);
	return branch->to;
}

static int next_event(struct source *base, struct branch_batch *batch, struct pttrace_error *error)
{
	static const uint8_t kinds[] = {
		[TASK_FORK] = BRANCH_FORK,         [TASK_START] = BRANCH_START,
		[TASK_EXEC] = BRANCH_EXEC,         [TASK_EXIT] = BRANCH_EXIT,
		[TASK_OFF_CPU] = BRANCH_OFF_CPU,   [TASK_UNTRACED] = BRANCH_GAP,
		[TASK_PREEMPTED] = BRANCH_OFF_CPU, [TASK_CRASH] = BRANCH_MARKER,
	};
	struct task_source *source = (struct task_source *)base;
	const struct task_event *event;

	if (source->next == source->recording->task_events.count)
		return 0;
	base->restart = (struct restart_point){ { source->next } };
	spill_visit(&source->recording->task_events, source->next);
	event = &source->recording->task_events.items[source->next++];
	source->branch =
		(struct branch){ event->time, .value = event->value, .kind = kinds[event->change] };
	if (event->change == TASK_UNTRACED) {
		source->branch.from = NULL;
		source->branch.to = source->reasons[event->value];
		source->branch.detail = GAP_LOST;
	}
	if (event->change == TASK_PREEMPTED)
		source->branch.notes = PTTRACE_PREEMPTED;
	if (event->change == TASK_CRASH && !describe_crash(source, event->value))
		return error_nomem(error);
	*batch = (struct branch_batch){ event->pid, event->tid, &source->branch, 1 };
	return 1;
}

static void seek(struct source *base)
{
	((struct task_source *)base)->next = base->restart.state[0];
}

static void free_source(struct source *source)
{
	free(source);
}

int task_add_source(const struct source_context *context, struct pttrace_error *error)
{
	static const char *const reasons[] = {
		[UNTRACED_TOGGLE] = TOGGLE_GAP,
		[UNTRACED_LOST_RECORDS] = "records lost",
		[UNTRACED_LATE_FILTER] = "address filter set late",
	};
	struct task_source *source = malloc(sizeof(*source));

	if (!source || !vec_push(context->sources, &source->source)) {
		free(source);
		return error_nomem(error);
	}
	*source = (struct task_source){
		.source = { .next = next_event,
			    .free = free_source,
			    .interleaves = true,
			    .seek = seek },
		.recording = context->recording,
		.places = context->places,
	};
	for (size_t i = 0; i < UNTRACED_REASON_COUNT; i++) {
		source->reasons[i] = place_printf(context->places, "%s", reasons[i]);
		if (!source->reasons[i])
			return error_nomem(error);
	}
	return 0;
}
