/* Any event of a trace by its position, without keeping the events.
 *
 * The first pass cuts each thread's events into segments, and notes where each begins and how
 * shallow it gets. A segment is decoded again when it is needed. The two ends of a long call are
 * found from the depths, with no need to decode what lies between. */
#pragma once

#include "src/view/analysis.h"

#define CACHED_SEGMENTS 40

/* Work is done in slices, so that the keyboard is never kept waiting. */
enum progress {
	DONE,
	NOT_FOUND,
	NOT_YET, /* the deadline has passed; ask again */
};

struct segment {
	uint64_t first;  /* a position */
	uint64_t offset; /* for pttrace_seek() */
	uint32_t count;
	uint32_t lowest; /* the least depth of an enter or leave event */
};

struct indexed_thread {
	VEC(struct segment) segments;
	uint64_t events;
	uint64_t time;   /* of the last event */
	uint64_t cut_at; /* on the wall clock */
};

struct cached_segment {
	struct event_id first;
	size_t count; /* 0 until it is whole */
	VEC(struct pttrace_event) events;
};

/* Where the trace is being read. */
struct index_reader {
	bool is_placed;
	struct event_id next;
	struct pttrace_batch rest;
};

struct event_index {
	struct view *view;
	uint64_t deadline; /* on the monotonic clock */
	VEC(struct indexed_thread) threads;
	struct cached_segment cache[CACHED_SEGMENTS];
	size_t latest, filling;
	struct index_reader reader;
};

/* Takes each batch of the first pass, with what pttrace_tell() gave before it. */
void index_add(struct event_index *index, const struct pttrace_batch *batch, uint64_t offset);
void index_free(struct event_index *index);

bool index_is_late(const struct event_index *index);

/* The rest move the trace's position. This moves it to @offset, if they have, so that the first
 * pass can go on. */
void index_hand_back(struct event_index *index, uint64_t offset);

/* NOT_FOUND past the thread's end. The event lasts until the next call. */
enum progress index_event(struct event_index *index, struct event_id id,
			  const struct pttrace_event **event);

/* Moves @id by @direction, 1 or -1, to the nearest other enter or leave event of at most @depth. */
enum progress index_find(struct event_index *index, struct event_id *id, int direction,
			 uint32_t depth);
