/* The suspended stacks of one process, by where they will go on. Without a stack pointer, equal
 * stacks cannot be told apart, so they are kept once and counted. */
#pragma once

#include "decoder/stack/thread.h"

struct context {
	struct context *next; /* with the same key, and newer */
	uint64_t key;
	int32_t tid; /* that suspended it */
	size_t copies;
	size_t count;
	struct frame frames[]; /* from the bottom one */
};

struct contexts {
	struct map by_key; /* to the first of a list */
	struct map
		waiting; /* by key, how many there are; the copies also count those that may be */
	size_t frames;
	bool move; /* between threads */
};

void contexts_free(struct contexts *contexts);

/* These return false if memory ran out. *@contexts may be NULL. Past a limit, stacks are forgotten.
 */

/* Adds @frames, with the key, tid and count of @like. Unless it @is_further, it is another stack
 * that the last one added may have. */
bool contexts_add(struct contexts **contexts, const struct context *like,
		  const struct frame *frames, bool is_further);
/* For a child, in which the thread @parent_tid goes on as @tid. */
bool contexts_copy(struct contexts **copy, const struct contexts *contexts, int32_t parent_tid,
		   int32_t tid);
/* An exact copy, for a checkpoint. *@copy is NULL to begin with, and stays so if @contexts is. */
bool contexts_clone(struct contexts **copy, const struct contexts *contexts);

/* The oldest context with this key. Accepts NULL. */
struct context *contexts_find(const struct contexts *contexts, uint64_t key);

/* One of those with the key of @context was resumed; if @is_sure, that one. May free any of them.
 */
void contexts_take(struct contexts *contexts, struct context *context, bool is_sure);
