#include "decoder/order.h"

#include <string.h>
#include <sys/param.h>

/* Up to so many queues keep their memory while they are empty. */
enum {
	KEPT_QUEUES_MAX = 64
};

static void free_events(struct event_queue *queue)
{
	if (!queue)
		return;
	vec_free(&queue->events);
	vec_free(&queue->arrivals);
}

void order_free(struct order *order)
{
	for (size_t i = 0; i < order->queues.count; i++) {
		free_events(order->queues.items[i]);
		free(order->queues.items[i]);
	}
	vec_free(&order->queues);
	vec_free(&order->heap);
}

static void free_emptied(struct order *order)
{
	free_events(order->emptied);
	order->emptied = NULL;
}

static inline bool is_before(struct waiting a, struct waiting b)
{
	return a.time < b.time || (a.time == b.time && a.arrival < b.arrival);
}

static inline struct waiting waiting_at(struct event_queue *queue, size_t index)
{
	return (struct waiting){ queue->events.items[index].time, queue->arrivals.items[index],
				 queue };
}

static bool join_heap(struct order *order, struct waiting waiting)
{
	size_t at = order->heap.count;

	if (!vec_push(&order->heap, waiting))
		return false;
	for (; at && is_before(waiting, order->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
		order->heap.items[at] = order->heap.items[(at - 1) / 2];
	order->heap.items[at] = waiting;
	return true;
}

static struct event_queue *queue_of(struct order *order, const struct pttrace_thread *thread)
{
	struct event_queue **queue;

	if (!vec_extend(&order->queues, (size_t)thread->index + 1))
		return NULL;
	queue = &order->queues.items[thread->index];
	if (!*queue && (*queue = malloc(sizeof(**queue))))
		**queue = (struct event_queue){ thread };
	return *queue;
}

bool order_add(struct order *order, const struct pttrace_batch *batch)
{
	struct event_queue *queue = queue_of(order, batch->thread);
	size_t left = queue ? queue->events.count - queue->first : 0;

	free_emptied(order);
	if (!queue || !batch->count)
		return queue;
	if (queue->first > left) {
		memmove(queue->events.items, queue->events.items + queue->first,
			left * sizeof(*batch->events));
		memmove(queue->arrivals.items, queue->arrivals.items + queue->first,
			left * sizeof(*queue->arrivals.items));
		queue->events.count = left;
		queue->first = 0;
	}
	if (!vec_reserve(&queue->events, queue->events.count + batch->count) ||
	    !vec_reserve(&queue->arrivals, queue->events.count + batch->count) ||
	    (!left &&
	     !join_heap(order, (struct waiting){ batch->events->time, order->batches, queue })))
		return false;
	for (size_t i = 0; i < batch->count; i++)
		queue->arrivals.items[queue->events.count + i] = order->batches;
	order->batches++;
	memcpy(queue->events.items + queue->events.count, batch->events,
	       batch->count * sizeof(*batch->events));
	queue->events.count += batch->count;
	order->latest = MAX(order->latest, batch->events[batch->count - 1].time);
	return true;
}

static inline void replace_first(struct order *order, struct waiting waiting)
{
	struct waiting *heap = order->heap.items;
	size_t at = 0, count = order->heap.count;

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && is_before(heap[child + 1], heap[child]);
		if (!is_before(heap[child], waiting))
			break;
		heap[at] = heap[child];
	}
	heap[at] = waiting;
}

void order_take(struct order *order, struct pttrace_batch *batch, size_t count)
{
	const struct waiting *heap = order->heap.items;
	struct event_queue *queue = heap->queue;
	size_t first = queue->first, left = queue->events.count - first;
	size_t at = first + 1, end = first + MIN(left, count);
	struct waiting until = { order->horizon, UINT64_MAX };

	if (order->emptied)
		free_emptied(order);
	for (size_t i = 1; i < 3 && i < order->heap.count; i++)
		until = is_before(heap[i], until) ? heap[i] : until;
	while (at < end && is_before(waiting_at(queue, at), until))
		at++;
	*batch = (struct pttrace_batch){ queue->thread, queue->events.items + first, at - first };
	queue->first = at;
	if (batch->count < left) {
		replace_first(order, waiting_at(queue, at));
		return;
	}
	queue->first = queue->events.count = 0;
	if (order->queues.count > KEPT_QUEUES_MAX)
		order->emptied = queue;
	order->heap.count--;
	replace_first(order, heap[order->heap.count]);
}
