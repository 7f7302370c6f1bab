/* The calls of all threads, merged by call path. */
#pragma once

#include "src/view/names.h"

/* Paths refer to each other by index. The first is the root, so elsewhere 0 means none. */
struct path {
	uint32_t parent;
	uint32_t symbol;
	uint32_t child; /* the latest while reading, and the first when finished */
	uint32_t sibling;
	uint64_t calls, self, total;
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

void paths_add(struct paths *paths, const struct pttrace_batch *batch);

/* Links the children. With @add_up, it also works out the totals from the self times; in a trace
 * with no timing, calls stand in for those. */
void paths_finish(struct paths *paths, bool add_up);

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
