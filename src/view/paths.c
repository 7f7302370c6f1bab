#include "src/view/paths.h"

#include "src/view/text.h"

#include <sys/param.h>

#define FIRST_SLOTS 1024
#define GROWTH 4

void paths_open(struct paths *paths, struct view *view)
{
	*paths = (struct paths){ .view = view };
	view_got(view, vec_push(&paths->all, (struct path){ .symbol = UINT32_MAX }));
}

void paths_close(struct paths *paths)
{
	vec_free(&paths->all);
	free(paths->slots);
	vec_free(&paths->threads);
}

static size_t home_of(const struct paths *paths, uint32_t parent, uint32_t symbol)
{
	return (((uint64_t)symbol << 32 | parent) * 0x9e3779b97f4a7c15U >> 32) &
	       (paths->slot_count - 1);
}

static bool grow(struct paths *paths)
{
	size_t count = paths->slot_count ? paths->slot_count * GROWTH : FIRST_SLOTS;

	free(paths->slots);
	paths->slots = count <= UINT32_MAX ? calloc(count, sizeof(*paths->slots)) : NULL;
	paths->slot_count = count;
	if (!paths->slots)
		return false;
	for (uint32_t i = 1; i < paths->all.count; i++) {
		size_t slot =
			home_of(paths, paths->all.items[i].parent, paths->all.items[i].symbol);

		while (paths->slots[slot])
			slot = (slot + 1) & (count - 1);
		paths->slots[slot] = i;
	}
	return true;
}

uint32_t paths_child(struct paths *paths, uint32_t parent, uint32_t symbol)
{
	struct view *view = paths->view;
	uint32_t index;
	size_t slot;

	if (view->failed || ((!paths->slots || paths->all.count * 2 > paths->slot_count) &&
			     !view_got(view, grow(paths))))
		return 0;
	slot = home_of(paths, parent, symbol);
	for (; (index = paths->slots[slot]); slot = (slot + 1) & (paths->slot_count - 1))
		if (paths->all.items[index].parent == parent &&
		    paths->all.items[index].symbol == symbol)
			return index;
	if (!view_got(view, vec_push(&paths->all, (struct path){ parent, symbol })))
		return 0;
	return paths->slots[slot] = paths->all.count - 1;
}

void paths_add_gap(struct paths *paths, uint32_t path, uint64_t time)
{
	uint32_t gap = paths_child(paths, path, view_gap_symbol(paths->view)->index);

	paths->all.items[gap].measured += time;
}

void paths_add(struct paths *paths, const struct pttrace_batch *batch)
{
	const struct pttrace_event *end = batch->events + batch->count;
	struct view *view = paths->view;
	struct paths_thread thread;

	if (!view_reach(view, &paths->threads, batch->thread->index))
		return;
	thread = paths->threads.items[batch->thread->index];
	for (const struct pttrace_event *event = batch->events; event < end; event++)
		paths_step(paths, &thread, event);
	paths->threads.items[batch->thread->index] = thread;
}

void paths_forget_slots(struct paths *paths)
{
	free(paths->slots);
	paths->slots = NULL;
	paths->slot_count /= GROWTH;
}

void paths_finish(struct paths *paths, bool add_up)
{
	paths_forget_slots(paths);
	paths_link(paths, add_up);
}

void paths_unlink(struct paths *paths)
{
	for (struct path *path = paths->all.items; path < paths->all.items + paths->all.count;
	     path++)
		path->total = path->child = path->sibling = 0;
}

void paths_link(struct paths *paths, bool add_up)
{
	struct path *all = paths->all.items;

	if (paths->view->failed)
		return;
	all->self = 0;
	for (size_t i = 0; i < paths->all.count; i++)
		all[i].child = 0;
	for (size_t i = paths->all.count - 1; i; i--) {
		struct path *parent = &all[all[i].parent];

		all[i].sibling = parent->child;
		parent->child = i;
		if (add_up) {
			/* The total so far is the children's. A call that is open has no duration
			 * yet. */
			all[i].self = paths->view->timed
					      ? all[i].measured - MIN(all[i].measured, all[i].total)
					      : all[i].calls;
			all[i].total += all[i].self;
			parent->total += all[i].total;
		}
	}
}

static int compare_paths(const struct path_walk *walk, const struct path *a, const struct path *b)
{
	const struct symbol *const *symbols = walk->paths->view->symbols.items;

	switch (walk->order) {
	case ORDER_TOTAL:
		return a->total != b->total ? COMPARE(b->total, a->total)
					    : COMPARE(b->calls, a->calls);
	case ORDER_SELF:
		return COMPARE(b->self, a->self);
	case ORDER_CALLS:
		return COMPARE(b->calls, a->calls);
	case ORDER_NAME:
		return compare_functions(&symbols[a->symbol]->function,
					 &symbols[b->symbol]->function);
	default:
		return 0;
	}
}

/* Backwards, since steps are taken from the end. */
static int compare_steps(const void *first, const void *second, void *context)
{
	const struct path_step *a = first, *b = second;
	const struct path_walk *walk = context;
	const struct path *all = walk->paths->all.items;
	int order = compare_paths(walk, &all[b->path], &all[a->path]);

	return order ? order : COMPARE(b->path, a->path);
}

void walk_into(struct path_walk *walk, uint32_t path, uint32_t depth)
{
	const struct path *all = walk->paths->all.items;
	struct view *view = walk->paths->view;
	size_t first = walk->pending.count;

	if (view->failed)
		return;
	for (uint32_t child = all[path].child; child; child = all[child].sibling)
		if (all[child].total >= walk->least)
			view_got(view,
				 vec_push(&walk->pending, (struct path_step){ child, depth }));
	if (walk->pending.count > first + 1)
		qsort_r(walk->pending.items + first, walk->pending.count - first,
			sizeof(struct path_step), compare_steps, walk);
}

const struct path *walk_next(struct path_walk *walk, struct path_step *step)
{
	if (!walk->pending.count || walk->paths->view->failed) {
		vec_free(&walk->pending);
		return NULL;
	}
	*step = walk->pending.items[--walk->pending.count];
	return &walk->paths->all.items[step->path];
}
