/* The suspended stacks of one process, by the place where they will go on, which is their key.
 * Those with a stack pointer can also be found by that. Equal stacks without one cannot be told
 * apart, so they are kept once and counted. */
#pragma once

#include "decoder/stack/thread.h"

/* The tid of a context that a scheduler parked. Any thread may resume it, at another address. */
#define ANY_THREAD 0

struct context {
	struct context *next, *previous; /* in its list; the first one's previous is the last */
	uint64_t key;
	uint64_t sp; /* by which it can be found, or 0 */
	int32_t tid; /* that suspended it */
	size_t copies;
	size_t count;
	/* From the bottom one. A frame's start is when its call began; 0 where that is not known.
	 */
	struct frame frames[];
};

/* The contexts with one key, oldest first. */
struct context_lists {
	struct context *with_sp, *without_sp;
	size_t waiting; /* how many stacks there are; the lists also hold those that there may be */
};

struct contexts {
	struct map by_key; /* to struct context_lists */
	struct map by_sp;
	size_t frames;
	bool change_threads; /* one was resumed by a thread that did not suspend it */
	bool share_stacks;   /* several were copied in and out at one address */
};

void contexts_free(struct contexts *contexts);

/* These return false if memory ran out. *@contexts may be NULL. Past a limit, stacks are forgotten.
 */

/* Adds @frames, with the key, sp, tid and count of @like. Unless it @is_further, it is another
 * stack that the last one added may have. */
bool contexts_add(struct contexts **contexts, const struct context *like,
		  const struct frame *frames, bool is_further);
/* For a child, in which the thread @parent_tid goes on as @tid. */
bool contexts_copy(struct contexts **copy, const struct contexts *contexts, int32_t parent_tid,
		   int32_t tid);
/* An exact copy, for a checkpoint. *@copy is NULL to begin with, and stays so if @contexts is. */
bool contexts_clone(struct contexts **copy, const struct contexts *contexts);

/* Both accept NULL, and give NULL if there is none. */
const struct context_lists *contexts_find(const struct contexts *contexts, uint64_t key);
struct context *contexts_find_sp(const struct contexts *contexts, uint64_t sp);

/* One of those with the key of @context was resumed; if @is_sure, that one. May free any of them.
 */
void contexts_take(struct contexts *contexts, struct context *context, bool is_sure);
