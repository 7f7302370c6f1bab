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

struct contexts;

void contexts_free(struct contexts *contexts);

/* Each returns false if memory ran out. *@contexts may be NULL. Past a limit, stacks are forgotten.
 */
bool contexts_add(struct contexts **contexts, uint64_t key, int32_t tid, const struct frame *frames,
		  size_t count);
bool contexts_copy(struct contexts **copy, const struct contexts *contexts);

/* The oldest context with this key. Accepts NULL. */
struct context *contexts_find(const struct contexts *contexts, uint64_t key);

bool context_equals(const struct context *context, const struct frame *frames, size_t count);

/* Takes away one copy, which may free the context. */
void contexts_drop(struct contexts *contexts, struct context *context);
