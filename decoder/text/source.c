/* Reads the text a window at a time, and hands out each window's branches in order of time. */
#include "decoder/text/source.h"

#include "decoder/text/window.h"
#include "support/sorted.h"

/* A call that lies across the end of a window can come out up to a microsecond too long. So one
 * ends where no call is open, if there is such a point between these sizes. */
#define WINDOW_STEPS_MIN (1 << 14)
#define WINDOW_STEPS_MAX (1 << 19)
#define BATCH_MAX 4096

struct step_cursor {
	struct window_thread *thread;
	size_t next; /* step */
};

struct text_source {
	struct source source;
	struct text_walk walk;
	struct text_window window;
	VEC(struct step_cursor) cursors; /* the threads with steps left; the earliest is last */
	uint64_t offset;
	struct branch branches[BATCH_MAX];
};

static uint64_t time_of(const struct step_cursor *cursor)
{
	return cursor->thread->steps.items[cursor->next].branch.time;
}

static int compare_cursors(const void *left, const void *right)
{
	const struct step_cursor *a = left, *b = right;

	if (time_of(a) != time_of(b))
		return COMPARE(time_of(b), time_of(a));
	return COMPARE(b->thread->tid, a->thread->tid);
}

static bool is_full(const struct text_window *window)
{
	return window->size >= (window->open_calls ? WINDOW_STEPS_MAX : WINDOW_STEPS_MIN);
}

static int fill_window(struct text_source *self, struct pttrace_error *error)
{
	struct text_window *window = &self->window;
	struct line line;
	int status = 1;

	window_clear(window);
	while (!is_full(window) && (status = text_walk_next(&self->walk, &line, error)) > 0)
		if (!window_add(window, &line))
			return error_nomem(error);
	if (status < 0)
		return -1;
	window->context.totals->bytes_read += lines_offset(self->walk.lines) - self->offset;
	self->offset = lines_offset(self->walk.lines);
	for (size_t i = 0; i < window->busy.count; i++)
		if (!window_finish_times(window->busy.items[i]) ||
		    !vec_push(&self->cursors, (struct step_cursor){ window->busy.items[i] }))
			return error_nomem(error);
	if (self->cursors.count)
		qsort(self->cursors.items, self->cursors.count, sizeof(struct step_cursor),
		      compare_cursors);
	return 0;
}

/* Moves the last cursor to its place. */
static void requeue(struct text_source *self)
{
	struct step_cursor *cursors = self->cursors.items, last = cursors[self->cursors.count - 1];
	size_t at = self->cursors.count - 1;

	for (; at && time_of(&cursors[at - 1]) < time_of(&last); at--)
		cursors[at] = cursors[at - 1];
	cursors[at] = last;
}

static int next_batch(struct source *source, struct branch_batch *batch,
		      struct pttrace_error *error)
{
	struct text_source *self = (struct text_source *)source;
	struct step_cursor *cursor;
	uint64_t until;
	size_t count = 0;

	if (!self->cursors.count && fill_window(self, error))
		return -1;
	if (!self->cursors.count)
		return 0;
	cursor = &self->cursors.items[self->cursors.count - 1];
	until = self->cursors.count > 1 ? time_of(cursor - 1) : UINT64_MAX;
	while (count < BATCH_MAX && cursor->next < cursor->thread->steps.count &&
	       time_of(cursor) <= until)
		self->branches[count++] = cursor->thread->steps.items[cursor->next++].branch;
	*batch = (struct branch_batch){ cursor->thread->pid, cursor->thread->tid, self->branches,
					count };
	if (cursor->next == cursor->thread->steps.count)
		self->cursors.count--;
	else
		requeue(self);
	return 1;
}

static void free_source(struct source *source)
{
	struct text_source *self = (struct text_source *)source;

	lines_close(self->walk.lines);
	window_free(&self->window);
	vec_free(&self->cursors);
	free(self);
}

int text_trace_add_sources(const struct source_context *context, struct pttrace_error *error)
{
	const struct recording *recording = context->recording;
	struct text_source *self = calloc(1, sizeof(*self));

	if (!self)
		return error_nomem(error);
	self->source =
		(struct source){ next_batch, free_source, .first_time = recording->start_time };
	window_init(&self->window, context);
	memcpy(self->walk.running, recording->text->first_tid, sizeof(self->walk.running));
	if (!vec_push(context->sources, &self->source)) {
		free_source(&self->source);
		return error_nomem(error);
	}
	self->walk.lines = lines_open(recording->fd, recording->path, error);
	return self->walk.lines ? 0 : -1;
}
