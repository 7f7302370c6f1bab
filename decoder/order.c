#include "decoder/order.h"

#include <string.h>
#include <sys/param.h>

/* Up to so many queues keep their memory while they are empty. */
enum {
	KEPT_QUEUES_MAX = 64
};

void order_free(struct order *order)
{
	for (size_t i = 0; i < order->queues.count; i++) {
		if (order->queues.items[i])
			vec_free(&order->queues.items[i]->events);
		free(order->queues.items[i]);
	}
	vec_free(&order->queues);
	vec_free(&order->heap);
}

static void free_emptied(struct order *order)
{
	if (order->emptied)
		vec_free(&order->emptied->events);
	order->emptied = NULL;
}

static bool join_heap(struct order *order, struct waiting waiting)
{
	size_t at = order->heap.count;

	if (!vec_push(&order->heap, waiting))
		return false;
	for (; at && waiting.time < order->heap.items[(at - 1) / 2].time; at = (at - 1) / 2)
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
		queue->events.count = left;
		queue->first = 0;
	}
	if (!vec_reserve(&queue->events, queue->events.count + batch->count) ||
	    (!left && !join_heap(order, (struct waiting){ batch->events->time, queue })))
		return false;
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
		child += child + 1 < count && heap[child + 1].time < heap[child].time;
		if (heap[child].time >= waiting.time)
			break;
		heap[at] = heap[child];
	}
	heap[at] = waiting;
}

void order_take(struct order *order, struct pttrace_batch *batch, size_t count)
{
	const struct waiting *heap = order->heap.items;
	struct event_queue *queue = heap->queue;
	const struct pttrace_event *first = queue->events.items + queue->first, *event = first + 1;
	size_t left = queue->events.count - queue->first;
	const struct pttrace_event *end = first + MIN(left, count);
	uint64_t until = order->horizon;

	if (order->emptied)
		free_emptied(order);
	for (size_t i = 1; i < 3 && i < order->heap.count; i++)
		until = MIN(until, heap[i].time);
	while (event < end && event->time <= until)
		event++;
	*batch = (struct pttrace_batch){ queue->thread, first, event - first };
	queue->first += batch->count;
	if (batch->count < left) {
		replace_first(order, (struct waiting){ event->time, queue });
		return;
	}
	queue->first = queue->events.count = 0;
	if (order->queues.count > KEPT_QUEUES_MAX)
		order->emptied = queue;
	order->heap.count--;
	replace_first(order, heap[order->heap.count]);
}
