/* One of the two recordings that `tree --diff` compares, read a thread at a time. */
#pragma once

#include "src/view/tree.h"

/* Events are equal if their keys are. A key is made of a name and a kind of event, and so is the
 * same in any run. */
#define KEY_END 0 /* of a frame, or of the thread */

struct run_thread {
	struct pttrace_thread thread;
	uint64_t hash;  /* of all its keys */
	uint64_t first; /* its first key */
	uint64_t calls;
	bool is_paired;
};

struct run {
	struct view *view;
	struct tree tree;
	const char *sign;               /* begins its lines */
	VEC(uint64_t) keys;             /* by function id */
	VEC(struct run_thread) threads; /* in order of creation */

	const struct run_thread *current;
	VEC(struct pttrace_event) ahead; /* from @next on, they are still to be taken */
	size_t next;
	bool is_over;
};

/* Reads the whole trace, to list its threads. */
void run_open(struct run *run, struct view *view, const char *sign);
void run_close(struct run *run);

/* Goes to the start of a thread. */
void run_follow(struct run *run, const struct run_thread *thread);

/* The event @ahead places after the next; NULL past the end. It lasts until the next call. */
const struct pttrace_event *run_peek(struct run *run, size_t ahead);

/* @event may be NULL. */
uint64_t run_key(struct run *run, const struct pttrace_event *event);
