#include "decoder/model/task_source.h"

#include "decoder/model/recording.h"
#include "support/error.h"

struct task_source {
	struct source source;
	const struct recording *recording;
	const place_t *untraced;
	size_t next;
	struct branch branch;
};

static int next_event(struct source *base, struct branch_batch *batch, struct pttrace_error *error)
{
	static const uint8_t kinds[] = {
		[TASK_FORK] = BRANCH_FORK,       [TASK_START] = BRANCH_START,
		[TASK_EXEC] = BRANCH_EXEC,       [TASK_EXIT] = BRANCH_EXIT,
		[TASK_OFF_CPU] = BRANCH_OFF_CPU, [TASK_UNTRACED] = BRANCH_GAP,
	};
	struct task_source *source = (struct task_source *)base;
	const struct task_event *event;

	(void)error;
	if (source->next == source->recording->task_events.count)
		return 0;
	base->restart = (struct restart_point){ { source->next } };
	event = &source->recording->task_events.items[source->next++];
	source->branch =
		(struct branch){ event->time, .value = event->value, .kind = kinds[event->change] };
	if (event->change == TASK_UNTRACED) {
		source->branch.to = source->untraced;
		source->branch.detail = GAP_LOST;
	}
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
		.untraced = place_printf(context->places, "changed CPU as tracing began or ended"),
	};
	return source->untraced ? 0 : error_nomem(error);
}
