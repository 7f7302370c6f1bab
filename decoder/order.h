/* Puts the events of all threads in order of time, for options.time_ordered. Stacks are built and
 * filtered in long batches as usual, and each thread's events then wait in a queue until no other
 * thread can have earlier ones. Equal times keep the order of arrival, so the result does not
 * depend on how events were batched, or on how long they waited. */
#pragma once

#include "support/vec.h"

#include <pttrace/pttrace.h>

struct event_queue {
	const struct pttrace_thread *thread;
	VEC(struct pttrace_event) events;
	VEC(uint64_t) arrivals; /* the number of each event's batch */
	size_t first;
};

/* A queue, and its first event. */
struct waiting {
	uint64_t time, arrival;
	struct event_queue *queue;
};

/* All zeros is an empty one. */
struct order {
	uint64_t horizon; /* events up to this time may go */
	uint64_t latest;  /* of all events that were added */
	uint64_t batches;
	VEC(struct event_queue *) queues; /* by the thread's index */
	VEC(struct waiting) heap;         /* the queues that have events, the earliest first */
	struct event_queue *emptied;
};

void order_free(struct order *order);

/* The time of the earliest event that waits; UINT64_MAX if none does. */
static inline uint64_t order_first_time(const struct order *order)
{
	return order->heap.count ? order->heap.items->time : UINT64_MAX;
}

static inline bool order_has_due(const struct order *order)
{
	return order->heap.count && order->heap.items->time <= order->horizon;
}

/* False if memory ran out. */
bool order_add(struct order *order, const struct pttrace_batch *batch);

/* Gives up to @count of the events that are due. There must be some. They last until the next call
 * of either function. */
void order_take(struct order *order, struct pttrace_batch *batch, size_t count);
