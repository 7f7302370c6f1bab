/* Between matching.c, which finds the context that a thread goes on with, and switching.c. */
#pragma once

#include "decoder/stack/contexts.h"

/* The frames of a stack up to the one where it can go on. */
struct resumable {
	const place_t *at; /* NULL if it cannot go on */
	size_t count;
	bool is_setjmp; /* the last frame goes on; otherwise it returns */
};

struct resumable resumable_part(const struct thread *thread);

struct resumption {
	struct candidate choice; /* the builder's candidates are the others that fit as well */
	uint64_t sp;             /* that the context's last frame has now; 0 where not known */
	unsigned notes;          /* for its frames past the choice's count, which end */
};

/* Suspends the running stack, and reopens a context in its place. */
void switch_to(struct thread *thread, const struct resumption *resumption);

/* A function that switches stacks is leaving. If it runs in a fiber that still lies on top of the
 * frames that started it, suspends that fiber alone and returns true. */
bool suspend_fiber(struct thread *thread);

/* nonlocal.c: false unless a jump to @to unwinds this stack, as its stack pointer shows. */
bool catch_by_sp(struct thread *thread, const place_t *to);

static inline struct contexts *contexts_of(const struct thread *thread)
{
	return map_get(&thread->builder->contexts, (uint32_t)thread->pid);
}
