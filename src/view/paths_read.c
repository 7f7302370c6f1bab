/* Builds the paths on all workers. Each has paths of its own, and tells the main ones of each that
 * is new. A worker with too many hands in its sums and starts afresh, so that the workers' copies
 * do not multiply the memory. */
#include "src/view/parallel.h"
#include "src/view/paths.h"

#include <sys/param.h>

enum {
	WORKER_PATHS_MAX = 128 << 10
};

struct worker {
	struct paths paths;
	size_t exported, limit;
	VEC(uint32_t) same; /* for the calling thread: each path among the main ones */
};

/* Adds to a worker's path. If it has a symbol, the path is new. */
struct record {
	const struct symbol *symbol;
	uint32_t index, parent;
	uint64_t calls, measured;
};

static void open_worker(void *state, struct view *view)
{
	struct worker *worker = state;

	*worker = (struct worker){ .exported = 1, .limit = WORKER_PATHS_MAX };
	paths_open(&worker->paths, view);
}

static void close_worker(void *state)
{
	struct worker *worker = state;

	paths_close(&worker->paths);
	vec_free(&worker->same);
}

/* The state is a worker, which begins with its paths, or the main paths. */
static void add_batch(void *paths, const struct pttrace_batch *batch)
{
	paths_add(paths, batch);
}

static void take_over(void *state, const struct pttrace_batch *callers,
		      const struct pttrace_event *previous)
{
	struct paths *paths = state;
	uint32_t path = 0;

	for (size_t i = 0; i < callers->count; i++)
		path = paths_enter(paths, path,
				   view_symbol(paths->view, callers->events[i].function)->index);
	if (view_reach(paths->view, &paths->threads, callers->thread->index))
		paths->threads.items[callers->thread->index] =
			(struct paths_thread){ path, previous->time };
}

static void export_from(struct worker *worker, size_t first)
{
	struct view *view = worker->paths.view;

	for (size_t i = first; i < worker->paths.all.count; i++) {
		struct path *path = &worker->paths.all.items[i];
		struct record record = { i < worker->exported ? NULL
							      : view->symbols.items[path->symbol],
					 i, path->parent, path->calls, path->measured };

		if (record.symbol || record.calls || record.measured)
			view_commit(view, mempcpy(view->at, &record, sizeof(record)));
		path->calls = path->measured = 0;
	}
	worker->exported = worker->paths.all.count;
}

/* Keeps only the paths that threads are on. Until then, @total serves to mark and renumber. */
static void start_afresh(struct worker *worker)
{
	struct paths old = worker->paths, *paths = &worker->paths;
	struct path *all = old.all.items;

	paths_open(paths, old.view);
	for (size_t i = 0; i < old.threads.count; i++)
		for (uint32_t at = old.threads.items[i].path; at && !all[at].total;
		     at = all[at].parent)
			all[at].total = 1;
	for (size_t i = 1; i < old.all.count; i++)
		if (all[i].total)
			all[i].total = paths_child(paths, all[all[i].parent].total, all[i].symbol);
	for (size_t i = 0; i < old.threads.count; i++)
		old.threads.items[i].path = all[old.threads.items[i].path].total;
	paths->threads = old.threads;
	old.threads.items = NULL;
	paths_close(&old);
	worker->exported = 1;
	worker->limit = MAX(WORKER_PATHS_MAX, 2 * paths->all.count);
}

static void export(void *state)
{
	struct worker *worker = state;
	bool is_full = worker->paths.all.count > worker->limit;

	export_from(worker, is_full ? 1 : worker->exported);
	if (is_full) {
		start_afresh(worker);
		export_from(worker, 1);
	}
}

static void add_sums(struct path *path, uint64_t calls, uint64_t measured)
{
	path->calls += calls;
	path->measured += measured;
}

static void import(void *whole, void *state, const void *bytes, size_t size)
{
	const struct record *record = bytes, *end = record + size / sizeof(*record);
	struct worker *worker = state;
	struct paths *paths = whole;

	for (; record < end && view_reach(paths->view, &worker->same, record->index); record++) {
		uint32_t *same = worker->same.items;

		if (record->symbol)
			same[record->index] =
				paths_child(paths, same[record->parent],
					    view_adopt(paths->view, record->symbol)->index);
		add_sums(&paths->all.items[same[record->index]], record->calls, record->measured);
	}
}

static void merge(void *whole, void *state)
{
	const struct worker *worker = state;
	const struct path *own = worker->paths.all.items;
	struct paths *paths = whole;

	for (size_t i = 1; i < worker->paths.all.count; i++)
		add_sums(&paths->all.items[worker->same.items[i]], own[i].calls, own[i].measured);
}

void paths_read(struct paths *paths, struct view *view)
{
	static const struct parallel_view type = {
		.size = sizeof(struct worker),
		.open = open_worker,
		.add = add_batch,
		.take_over = take_over,
		.close = close_worker,
		.export = export,
		.import = import,
		.merge = merge,
	};

	paths_open(paths, view);
	view_read(view, &type, paths);
	paths_finish(paths, true);
}
