#include "src/view/view.h"

#include "support/now.h"

/* Large enough to make system calls rare, and small enough to stay in the cache. */
#define BLOCK_SIZE ((size_t)128 << 10)
#define TICK_NS 100000000
#define BATCHES_PER_TICK 16 /* a small batch takes less time than reading the clock */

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
		.has_values = info->has_values,
		.off_cpu_name = info->off_cpu_is_syscalls ? "in a system call" : "off CPU",
		.start_time = info->start_time,
		.next_tick = nanoseconds_on(CLOCK_MONOTONIC_COARSE) + TICK_NS,
		.longest_name = LONGEST_NAME,
	};
	view->scratch = malloc(LINE_ROOM);
	if (view_got(view, view->scratch))
		view_use_buffer(view, NULL, 0);
}

void view_open_beside(struct view *view, const struct view *main, struct pttrace_error *error)
{
	*view = (struct view){
		.scratch = malloc(LINE_ROOM),
		.trace = main->trace,
		.options = main->options,
		.error = error,
		.timed = main->timed,
		.has_values = main->has_values,
		.off_cpu_name = main->off_cpu_name,
		.start_time = main->start_time,
		.longest_name = main->longest_name,
	};
	view_got(view, view->scratch);
}

bool view_use_buffer(struct view *view, char *buffer, size_t room)
{
	if (!buffer) {
		room = BLOCK_SIZE;
		buffer = malloc(room + LINE_ROOM);
	}
	if (!view_got(view, buffer))
		return false;
	view->at = view->buffer = buffer;
	view->limit = buffer + room;
	return true;
}

void view_close(struct view *view)
{
	map_free(&view->symbol_by_hash);
	vec_free(&view->symbol_by_id);
	vec_free(&view->symbols);
	arena_free(&view->arena);
	free(view->scratch);
	if (view->sink)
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

static void send(struct view *view, const char *bytes, size_t size)
{
	if (size && !view->failed &&
	    view->sink->write(view->sink->context, bytes, size, view->error) < 0)
		view->failed = true;
}

static void grow(struct view *view)
{
	size_t size = view->at - view->buffer, room = size + size / 2 + BLOCK_SIZE;
	char *buffer = view->failed ? NULL : realloc(view->buffer, room + LINE_ROOM);

	view->at = view->buffer;
	if (!view_got(view, buffer))
		return;
	view->buffer = buffer;
	view->at = buffer + size;
	view->limit = buffer + room;
}

void view_flush(struct view *view)
{
	if (!view->sink) {
		grow(view);
		return;
	}
	send(view, view->buffer, view->at - view->buffer);
	view->at = view->buffer;
}

void view_write(struct view *view, const void *bytes, size_t size)
{
	if (view->sink && size >= BLOCK_SIZE / 4) {
		view_flush(view);
		send(view, bytes, size);
		return;
	}
	for (size_t done = 0; done < size; done += BLOCK_SIZE) {
		size_t part = size - done < BLOCK_SIZE ? size - done : BLOCK_SIZE;

		view_commit(view, mempcpy(view->at, (const char *)bytes + done, part));
	}
}

/* A strict filter lets few lines through, and those should not wait for a full block. */
void view_tick(struct view *view)
{
	uint64_t now = nanoseconds_on(CLOCK_MONOTONIC_COARSE);

	if (now < view->next_tick)
		return;
	view->next_tick = now + TICK_NS;
	view_flush(view);
	view->sink->progress(view->sink->context, pttrace_info(view->trace));
}

void view_stop(struct view *view)
{
	view_flush(view);
	view->failed = true;
}

bool view_next(struct view *view, struct pttrace_batch *batch)
{
	int result;

	if (!(view->batches++ % BATCHES_PER_TICK))
		view_tick(view);
	if (view->failed)
		return false;
	result = pttrace_next(view->trace, batch, view->error);
	if (result < 0)
		view_stop(view);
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
