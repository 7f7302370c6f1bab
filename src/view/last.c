/* `tree --last N`: each thread's last calls, inside the calls that were open then. */
#include "src/view/text.h"
#include "src/view/tree.h"

/* Gaps, markers and waits that are kept among the last calls. */
#define REMARKS_MAX 0x10000
#define TRIM_MIN 4096

typedef VEC(struct pttrace_event) event_list;

struct last_thread {
	const struct pttrace_thread *thread;
	event_list callers; /* the enter events of the frames that are open where the tail begins */
	event_list tail;
	size_t trim_at;
	uint64_t dropped; /* calls that ended before the tail */
	bool has_crashed;
};

static size_t start_of_tail(const event_list *tail, uint64_t calls)
{
	size_t start = tail->count, remarks = 0;

	while (start && calls && remarks < REMARKS_MAX) {
		enum pttrace_event_kind kind = tail->items[--start].kind;

		calls -= kind == PTTRACE_ENTER;
		remarks += kind > PTTRACE_LEAVE;
	}
	return start;
}

static void trim(struct view *view, struct last_thread *thread)
{
	event_list *tail = &thread->tail, *callers = &thread->callers;
	size_t start = start_of_tail(tail, view->options->last);

	if (!view_got(view, vec_reserve(callers, callers->count + start + 1)))
		return;
	for (const struct pttrace_event *event = tail->items; event < tail->items + start;
	     event++) {
		if (event->kind == PTTRACE_ENTER) {
			callers->items[callers->count++] = *event;
		} else if (event->kind == PTTRACE_LEAVE && callers->count) {
			callers->count--;
			thread->dropped += !(event->notes & PTTRACE_NOT_A_CALL);
		}
	}
	tail->count -= start;
	memmove(tail->items, tail->items + start, tail->count * sizeof(*tail->items));
	thread->trim_at = 2 * tail->count;
}

/* There can be a million threads that have ended. */
static void shrink(event_list *list)
{
	struct pttrace_event *items = realloc(list->items, (list->count + 1) * sizeof(*items));

	if (items)
		*list = (event_list){ items, list->count, list->count + 1 };
}

static void add_batch(struct view *view, struct last_thread *thread,
		      const struct pttrace_batch *batch)
{
	const struct pttrace_event *last = &batch->events[batch->count - 1];
	bool has_ended = !last->depth && last->kind != PTTRACE_ENTER; /* or may have */
	event_list *tail = &thread->tail;

	thread->thread = batch->thread;
	if (!view_got(view, vec_reserve(tail, tail->count + batch->count)))
		return;
	for (size_t i = 0; i < batch->count; i++) {
		tail->items[tail->count++] = batch->events[i];
		thread->has_crashed |= view_is_crash(&batch->events[i]);
	}
	if (tail->count > thread->trim_at + (has_ended ? 0 : TRIM_MIN)) {
		trim(view, thread);
		if (has_ended) {
			shrink(tail);
			shrink(&thread->callers);
		}
	}
}

static void print_thread(struct tree *tree, struct last_thread *thread)
{
	struct view *view = tree->view;

	trim(view, thread);
	if (view->failed)
		return;
	tree_print(tree, &(struct pttrace_batch){ thread->thread, thread->callers.items,
						  thread->callers.count });
	if (thread->dropped) {
		char *at = tree_begin_line(tree, thread->thread, thread->tail.items, false);

		at = put_number(PUT(paint(view, at, DIM), "/* "), thread->dropped);
		at = stpcpy(at, thread->dropped == 1 ? " earlier call" : " earlier calls");
		view_commit(view, PUT(paint(view, PUT(at, " of this thread */"), PLAIN), "\n"));
	}
	tree_print(tree, &(struct pttrace_batch){ thread->thread, thread->tail.items,
						  thread->tail.count });
}

void view_last(struct view *view)
{
	VEC(struct last_thread) threads = { 0 };
	struct pttrace_batch batch;
	struct tree tree;

	tree_open(&tree, view, TREE_FIELDS);
	while (view_next(view, &batch) && view_reach(view, &threads, batch.thread->index))
		add_batch(view, &threads.items[batch.thread->index], &batch);
	tree_print_header(&tree);
	/* A thread that crashed comes last, where it stays on the screen. */
	for (int crashed = 0; crashed < 2; crashed++)
		for (size_t i = 0; i < threads.count; i++)
			if (threads.items[i].tail.count && threads.items[i].has_crashed == crashed)
				print_thread(&tree, &threads.items[i]);
	for (size_t i = 0; i < threads.count; i++) {
		vec_free(&threads.items[i].callers);
		vec_free(&threads.items[i].tail);
	}
	vec_free(&threads);
	tree_close(&tree);
}
