#include "src/cli/snapshot_reach.h"

#include "src/cli/cli.h"
#include "src/view/text.h"
#include "support/vec.h"

#include <string.h>

/* A file of many snapshots would take too long to read. */
#define TRACE_SIZE_MAX (UINT64_C(256) << 20)

struct thread_history {
	int32_t tid;
	uint64_t calls;
	uint64_t since; /* its last call is in a stretch without loss that began then */
	bool is_unbroken;
};

typedef VEC(struct thread_history) history_list;

static bool add_batch(history_list *threads, const struct pttrace_batch *batch)
{
	struct thread_history *thread;

	if (!vec_extend(threads, (size_t)batch->thread->index + 1))
		return false;
	thread = &threads->items[batch->thread->index];
	thread->tid = batch->thread->tid;
	for (const struct pttrace_event *event = batch->events;
	     event < batch->events + batch->count; event++) {
		if (event->kind == PTTRACE_GAP && event->gap_reason == PTTRACE_GAP_LOST)
			thread->is_unbroken = false;
		if (event->kind != PTTRACE_ENTER || event->notes & PTTRACE_NOT_A_CALL)
			continue;
		thread->since = thread->is_unbroken ? thread->since : event->time;
		thread->is_unbroken = true;
		thread->calls++;
	}
	return true;
}

static void say_reach(const history_list *threads, uint64_t end_time)
{
	const struct thread_history *busiest = threads->items;
	char text[32] = "";

	for (size_t i = 1; i < threads->count; i++)
		if (threads->items[i].calls > busiest->calls)
			busiest = &threads->items[i];
	if (!threads->count || !busiest->calls)
		return;
	*put_duration(text, end_time - busiest->since) = '\0';
	if (threads->count == 1)
		cli_say("the snapshot reaches back %s", text + strspn(text, " "));
	else
		cli_say("the snapshot reaches back %s in thread %d, which has the most calls",
			text + strspn(text, " "), busiest->tid);
}

void say_snapshot_reach(const char *path)
{
	struct pttrace_options options = { sizeof(options), .all = true };
	struct pttrace_error ignored;
	struct pttrace *trace = pttrace_open(path, &options, &ignored);
	const struct pttrace_info *info = trace ? pttrace_info(trace) : NULL;
	int more = info && info->timed && info->bytes_total <= TRACE_SIZE_MAX ? 1 : -1;
	history_list threads = { 0 };
	struct pttrace_batch batch;

	while (more > 0 && (more = pttrace_next(trace, &batch, &ignored)) > 0)
		more = add_batch(&threads, &batch) ? 1 : -1;
	if (!more)
		say_reach(&threads, pttrace_info(trace)->end_time);
	vec_free(&threads);
	pttrace_close(trace);
}
