/* The calls of all threads, merged by call path. */
#pragma once

#include "src/view/names.h"
#include "support/inline.h"

/* Paths refer to each other by index. The first is the root, so elsewhere 0 means none. */
struct path {
	uint32_t parent;
	uint32_t symbol;
	uint32_t child; /* the latest while reading, and the first when finished */
	uint32_t sibling;
	uint64_t calls, self, total;
	uint64_t measured; /* the durations so far; paths_link() makes @self and @total of them */
};

struct paths_thread {
	uint32_t path;
	uint64_t time;
};

struct paths {
	struct view *view;
	VEC(struct path) all; /* a parent comes before its children */
	uint32_t *slots;      /* a hash table by parent and symbol */
	size_t slot_count;
	VEC(struct paths_thread) threads;
};

void paths_open(struct paths *paths, struct view *view);
void paths_close(struct paths *paths);

/* Finds or adds it. Returns 0 if memory ran out. */
uint32_t paths_child(struct paths *paths, uint32_t parent, uint32_t symbol);

/* Code tends to make the same calls in the same order, so the latest child and the one that
 * followed it last time are tried before the hash table. */
static inline uint32_t paths_enter(struct paths *paths, uint32_t parent, uint32_t symbol)
{
	struct path *all = paths->all.items;
	uint32_t latest = all[parent].child, child = all[latest].sibling;

	if (all[child].symbol != symbol) {
		child = all[latest].symbol == symbol ? latest : paths_child(paths, parent, symbol);
		all = paths->all.items;
		if (latest)
			all[latest].sibling = child;
	}
	return all[parent].child = child;
}

/* Moves @time from the self time of @path to a child that stands for its gaps. */
void paths_add_gap(struct paths *paths, uint32_t path, uint64_t time);

/* Adds one event of @thread. */
HOT void paths_step(struct paths *paths, struct paths_thread *thread,
		    const struct pttrace_event *event)
{
	if (event->kind == PTTRACE_ENTER) {
		thread->path = paths_enter(paths, thread->path,
					   view_symbol(paths->view, event->function)->index);
		paths->all.items[thread->path].calls += !(event->notes & PTTRACE_NOT_A_CALL);
	} else if (event->kind == PTTRACE_LEAVE) {
		paths->all.items[thread->path].measured += event->duration;
		thread->path = paths->all.items[thread->path].parent;
	} else if (event->kind == PTTRACE_GAP && thread->path) {
		uint64_t passed = event->time - thread->time;

		paths_add_gap(paths, thread->path,
			      event->duration < passed ? event->duration : passed);
	}
	thread->time = event->time;
}

void paths_add(struct paths *paths, const struct pttrace_batch *batch);

/* Links the children. With @add_up, it also works out the total and self times; in a trace
 * with no timing, calls stand in for those. */
void paths_finish(struct paths *paths, bool add_up);

/* The same, but more can be added after paths_unlink(). */
void paths_link(struct paths *paths, bool add_up);
void paths_unlink(struct paths *paths);

/* Frees the hash table. It is built again, from the paths as they then are, if it is needed. */
void paths_forget_slots(struct paths *paths);

/* Opens it, adds the whole trace and finishes it. */
void paths_read(struct paths *paths, struct view *view);

enum path_order {
	ORDER_TOTAL,
	ORDER_SELF,
	ORDER_CALLS,
	ORDER_NAME,
	ORDER_FIRST_CALL,
};

struct path_step {
	uint32_t path, depth;
};

/* Goes depth first, without recursion. */
struct path_walk {
	const struct paths *paths;
	enum path_order order;
	uint64_t least; /* paths with a smaller total are left out */
	VEC(struct path_step) pending;
};

/* Has the walk visit the children of @path next. Start with the root, at depth 0. */
void walk_into(struct path_walk *walk, uint32_t path, uint32_t depth);

/* Returns NULL at the end, where it also frees the walk. */
const struct path *walk_next(struct path_walk *walk, struct path_step *step);
