#include "src/view/compare/run.h"

#include "support/hash.h"

static uint64_t learn_key(struct run *run, uint32_t id)
{
	uint64_t key = 1;

	for (const char *c = view_symbol(run->view, id)->function.name; *c; c++)
		key = hash_mix(key, (unsigned char)*c);
	key |= 1;
	if (view_reach(run->view, &run->keys, id))
		run->keys.items[id] = key;
	return key;
}

uint64_t run_key(struct run *run, const struct pttrace_event *event)
{
	uint64_t key;

	if (!event || event->kind == PTTRACE_LEAVE)
		return KEY_END;
	/* The text of a crash has an address in it. */
	if (view_is_crash(event))
		return hash_mix(PTTRACE_MARKER_CRASH, event->value) | 1;
	key = event->function < run->keys.count ? run->keys.items[event->function] : 0;
	return (key ? key : learn_key(run, event->function)) + 2 * (uint64_t)event->kind;
}

static void add_batch(struct run *run, const struct pttrace_batch *batch)
{
	struct view *view = run->view;
	struct run_thread *thread;

	if (!view_reach(view, &run->threads, batch->thread->index))
		return;
	thread = &run->threads.items[batch->thread->index];
	if (!thread->thread.name) {
		thread->thread = *batch->thread;
		thread->thread.name =
			arena_strndup(&view->arena, batch->thread->name, LONGEST_NAME);
		view_got(view, thread->thread.name);
	}
	for (size_t i = 0; i < batch->count; i++) {
		const struct pttrace_event *event = &batch->events[i];

		if (event->kind == PTTRACE_OFF_CPU)
			continue;
		thread->first = thread->first ? thread->first : run_key(run, event);
		thread->hash = hash_mix(thread->hash + 1, run_key(run, event));
		thread->calls += event->kind == PTTRACE_ENTER;
	}
}

/* The order in which threads first run is a race; that of their ids mostly is not. */
static int compare_threads(const void *a, const void *b)
{
	const struct run_thread *first = a, *second = b;

	if (!first->first || !second->first)
		return COMPARE(!first->first, !second->first);
	return first->thread.tid != second->thread.tid
		       ? COMPARE(first->thread.tid, second->thread.tid)
		       : COMPARE(first->thread.index, second->thread.index);
}

void run_open(struct run *run, struct view *view, const char *sign)
{
	struct pttrace_batch batch;

	*run = (struct run){ view, .sign = sign };
	tree_open(&run->tree, view, 0);
	while (view_next(view, &batch))
		add_batch(run, &batch);
	if (run->threads.count)
		qsort(run->threads.items, run->threads.count, sizeof(struct run_thread),
		      compare_threads);
	while (run->threads.count && !run->threads.items[run->threads.count - 1].first)
		run->threads.count--;
}

void run_close(struct run *run)
{
	tree_close(&run->tree);
	vec_free(&run->keys);
	vec_free(&run->threads);
	vec_free(&run->ahead);
}

void run_follow(struct run *run, const struct run_thread *thread)
{
	struct view *view = run->view;

	run->current = thread;
	run->ahead.count = run->next = 0;
	run->is_over = false;
	if (!view->failed && pttrace_rewind(view->trace, view->error) < 0)
		view->failed = true;
}

static void read_more(struct run *run)
{
	struct pttrace_batch batch;

	run->is_over = !view_next(run->view, &batch);
	if (run->is_over || batch.thread->index != run->current->thread.index)
		return;
	if (run->next > run->ahead.count / 2) {
		run->ahead.count -= run->next;
		memmove(run->ahead.items, run->ahead.items + run->next,
			run->ahead.count * sizeof(*batch.events));
		run->next = 0;
	}
	if (view_got(run->view, vec_reserve(&run->ahead, run->ahead.count + batch.count)))
		for (size_t i = 0; i < batch.count; i++)
			if (batch.events[i].kind != PTTRACE_OFF_CPU)
				run->ahead.items[run->ahead.count++] = batch.events[i];
}

const struct pttrace_event *run_peek(struct run *run, size_t ahead)
{
	while (run->next + ahead >= run->ahead.count && !run->is_over)
		read_more(run);
	return run->next + ahead < run->ahead.count ? &run->ahead.items[run->next + ahead] : NULL;
}
