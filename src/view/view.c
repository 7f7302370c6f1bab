#include "src/view/view.h"

#include "support/now.h"

#include <search.h>

/* Large enough to make system calls rare, and small enough to stay in the cache. */
#define BLOCK_SIZE ((size_t)128 << 10)
#define TICK_NS 100000000

void view_open(struct view *view, struct pttrace *trace, const struct view_options *options,
	       const struct view_sink *sink, struct pttrace_error *error)
{
	const struct pttrace_info *info = pttrace_info(trace);

	*view = (struct view){
		.trace = trace,
		.options = options,
		.sink = sink,
		.error = error,
		.timed = info->timed,
		.start_time = info->start_time,
		.next_tick = nanoseconds_on(CLOCK_MONOTONIC_COARSE) + TICK_NS,
		.longest_name = LONGEST_NAME,
	};
	view->at = view->buffer = malloc(BLOCK_SIZE + 2 * LINE_ROOM);
	if (view_got(view, view->buffer)) {
		view->limit = view->buffer + BLOCK_SIZE;
		view->scratch = view->limit + LINE_ROOM;
	}
}

/* The arena owns the symbols. */
static void free_nothing(void *symbol)
{
	(void)symbol;
}

void view_close(struct view *view)
{
	tdestroy(view->symbol_tree, free_nothing);
	vec_free(&view->symbol_by_id);
	vec_free(&view->symbols);
	arena_free(&view->arena);
	free(view->buffer);
}

int view_run(view_fn *show, struct pttrace *trace, const struct view_options *options,
	     const struct view_sink *sink, struct pttrace_error *error)
{
	struct view view;

	view_open(&view, trace, options, sink, error);
	if (!view.failed) {
		show(&view);
		view_flush(&view);
	}
	view_close(&view);
	return view.failed ? -1 : 0;
}

int view_tree_is_longer(struct pttrace *trace, size_t lines, struct pttrace_error *error)
{
	struct pttrace_batch batch;
	size_t count = 0;

	/* Damage is left for the view to report, after what came before it. */
	while (count <= lines && pttrace_next(trace, &batch, error) > 0) {
		for (size_t i = 0; i < batch.count; i++) {
			enum pttrace_event_kind kind = batch.events[i].kind;
			bool ends_leaf = kind == PTTRACE_LEAVE && i &&
					 batch.events[i - 1].kind == PTTRACE_ENTER;

			count += !ends_leaf && kind != PTTRACE_OFF_CPU;
		}
	}
	return pttrace_rewind(trace, error) < 0 ? -1 : count > lines;
}

void view_flush(struct view *view)
{
	size_t size = view->at - view->buffer;

	if (size && !view->failed &&
	    view->sink->write(view->sink->context, view->buffer, size, view->error) < 0)
		view->failed = true;
	view->at = view->buffer;
}

void view_write(struct view *view, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += BLOCK_SIZE) {
		size_t part = size - done < BLOCK_SIZE ? size - done : BLOCK_SIZE;

		view_commit(view, mempcpy(view->at, (const char *)bytes + done, part));
	}
}

/* A strict filter lets few lines through, and those should not wait for a full block. */
static void tick(struct view *view)
{
	view->next_tick = nanoseconds_on(CLOCK_MONOTONIC_COARSE) + TICK_NS;
	view_flush(view);
	view->sink->progress(view->sink->context, pttrace_info(view->trace));
}

bool view_next(struct view *view, struct pttrace_batch *batch)
{
	int result;

	if (nanoseconds_on(CLOCK_MONOTONIC_COARSE) >= view->next_tick)
		tick(view);
	if (view->failed)
		return false;
	result = pttrace_next(view->trace, batch, view->error);
	if (result < 0) {
		/* What came before the damage is still worth having. */
		view_flush(view);
		view->failed = true;
	}
	return result > 0;
}

void view_say(struct view *view, const char *format, ...)
{
	const char *message;
	va_list args;

	va_start(args, format);
	message = arena_vprintf(&view->arena, format, args);
	va_end(args);
	if (view_got(view, message) && view->sink->say && !view->failed)
		view->sink->say(view->sink->context, message);
}

void view_out_of_memory(struct view *view)
{
	view_fail(view, PTTRACE_ENOMEM, "out of memory");
}

const char *view_fact(const struct view *view, const char *key)
{
	const struct pttrace_info *info = pttrace_info(view->trace);

	for (size_t i = 0; i < info->fact_count; i++)
		if (!strcmp(info->facts[i].key, key))
			return info->facts[i].value;
	return NULL;
}

bool view_needs_times(struct view *view, const char *instead)
{
	if (!view->timed)
		view_fail(view, PTTRACE_EUNAVAILABLE, "this recording has no timing; %s", instead);
	return view->timed;
}
