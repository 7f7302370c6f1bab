#include "src/view/parallel.h"

#include "src/view/names.h"

struct slot {
	char *text;
	size_t size, room;                  /* LINE_ROOM comes on top */
	VEC(const struct symbol *) symbols; /* that the worker met first in this part */
};

/* Aligned, so that no two workers write to one cache line. */
struct view_worker {
	_Alignas(64) struct view view;
	struct pttrace_error error;
	void *state;
	_Alignas(64) struct slot slots[PTTRACE_SLOTS];
};

struct reading {
	struct view *view;
	const struct parallel_view *type;
	void *state;
	struct view_worker *workers;
};

static void open_worker(struct view_worker *worker, const struct reading *reading)
{
	size_t size = (reading->type->size + 63) / 64 * 64;

	view_open_beside(&worker->view, reading->view, &worker->error);
	worker->state = worker->view.failed ? NULL : aligned_alloc(64, size);
	if (view_got(&worker->view, worker->state))
		reading->type->open(worker->state, &worker->view);
}

static void add_batches(struct view_worker *worker, const struct parallel_view *type,
			struct pttrace_part *part)
{
	struct view *view = &worker->view;
	struct pttrace_batch batch;
	int result = 0;

	while (!view->failed && (result = pttrace_part_next(part, &batch, view->error)) > 0) {
		if (!part->previous)
			type->add(worker->state, &batch);
		else if (type->take_over)
			type->take_over(worker->state, &batch, part->previous);
	}
	view->failed |= result < 0;
}

static int read_part(void *context, struct pttrace_part *part, struct pttrace_error *error)
{
	const struct reading *reading = context;
	struct view_worker *worker = &reading->workers[part->worker];
	struct slot *slot = &worker->slots[part->slot];
	struct view *view = &worker->view;
	size_t known = view->symbols.count;

	if (!view->trace)
		open_worker(worker, reading);
	if (!view->failed && view_use_buffer(view, slot->text, slot->room)) {
		add_batches(worker, reading->type, part);
		if (reading->type->export && !view->failed)
			reading->type->export(worker->state);
		slot->text = view->buffer;
		slot->size = view->at - view->buffer;
		slot->room = view->limit - view->buffer;
	}
	for (slot->symbols.count = 0; known < view->symbols.count; known++)
		view_got(view, vec_push(&slot->symbols, view->symbols.items[known]));
	if (view->failed)
		*error = worker->error;
	return view->failed ? -1 : 0;
}

static int collect_part(void *context, const struct pttrace_part *part, struct pttrace_error *error)
{
	const struct reading *reading = context;
	const struct view_worker *worker = &reading->workers[part->worker];
	const struct slot *slot = &worker->slots[part->slot];
	struct view *view = reading->view;

	(void)error; /* it is the view's own */
	if (reading->type->import) {
		for (size_t i = 0; i < slot->symbols.count; i++)
			view_adopt(view, slot->symbols.items[i]);
		reading->type->import(reading->state, worker->state, slot->text, slot->size);
	} else {
		view_write(view, slot->text, slot->size);
	}
	view_tick(view);
	return view->failed ? -1 : 0;
}

static void close_worker(struct view_worker *worker, const struct parallel_view *type)
{
	if (worker->state)
		type->close(worker->state);
	free(worker->state);
	view_close(&worker->view);
	for (size_t i = 0; i < PTTRACE_SLOTS; i++) {
		free(worker->slots[i].text);
		vec_free(&worker->slots[i].symbols);
	}
}

static void read_on_workers(struct view *view, const struct parallel_view *type, void *state)
{
	uint32_t count = pttrace_workers(view->trace);
	struct reading reading = { view, type, state,
				   aligned_alloc(64, count * sizeof(*reading.workers)) };
	struct pttrace_reader reader = { sizeof(reader), &reading, read_part, collect_part,
					 type->handover_depth };

	if (!view_got(view, reading.workers))
		return;
	memset(reading.workers, 0, count * sizeof(*reading.workers));
	if (pttrace_read_parts(view->trace, &reader, view->error) < 0)
		view_stop(view);
	for (uint32_t i = 0; i < count; i++) {
		if (type->merge && reading.workers[i].state && !view->failed)
			type->merge(state, reading.workers[i].state);
		close_worker(&reading.workers[i], type);
	}
	free(reading.workers);
}

void view_read(struct view *view, const struct parallel_view *type, void *state)
{
	struct pttrace_batch batch;

	if (pttrace_workers(view->trace) > 1 && !view->failed)
		read_on_workers(view, type, state);
	else
		while (view_next(view, &batch))
			type->add(state, &batch);
}
