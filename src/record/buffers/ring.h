/* A ring in the kernel's layout: a control page, a data ring of records, and perhaps an AUX ring
 * of trace. The producer is a perf event, or another process that shares the memory.
 *
 * Such a process publishes data_head and aux_head with release stores, as ever-growing counts,
 * aux_head only between packets, and waits for the tails when a ring is full. It does the same
 * under -S: the recorder then keeps the latest history itself. */
#pragma once

#include "support/error.h"

#include <linux/perf_event.h>
#include <sys/uio.h>

struct ring {
	struct perf_event_mmap_page *control;
	uint8_t *data, *aux;
	uint64_t data_size, aux_size;
	bool is_hardware; /* the AUX ring is a PMU's */
	bool overwrites;  /* the hardware's snapshot mode */

	/* For the owner to fill in before recorder_add_ring(). */
	int fd; /* polled until it hangs up, and closed with the ring; or -1 */
	int32_t cpu,
		tid; /* whose trace the AUX ring holds; the other is -1, as both are at first */
	void *context;

	/* Sees each record first, in one piece. Returns 1 if it took it, 0 to have it copied to
	 * the file (for which it must end with a struct perf_trailer), or -1. May be NULL. */
	int (*on_record)(struct ring *ring, const struct perf_event_header *record,
			 struct pttrace_error *error);

	/* Called when a tail has moved, to wake or restart the producer. May be NULL. */
	void (*on_drained)(struct ring *ring);
};

/* Sizes are powers of two, of at least a page; @aux_size may be 0. Both leave @fd to the caller,
 * and return NULL with errno set. For a perf event, EPERM means that the lock limit refused. */
struct ring *ring_map_event(int fd, uint64_t data_size, uint64_t aux_size, bool overwrites);

/* @fd holds the three parts end to end, from @offset. */
struct ring *ring_map_shared(int fd, uint64_t offset, uint64_t data_size, uint64_t aux_size);

void ring_free(struct ring *ring);

/* Hands each new record to @take, which returns -1 to fail, and then frees the room.
 * Returns 1 if there were any, 0 if not, or -1. */
typedef int ring_callback(void *context, const struct perf_event_header *record,
			  struct pttrace_error *error);
int ring_read(struct ring *ring, ring_callback *take, void *context, struct pttrace_error *error);

/* The bytes from count @from to count @to of a circular buffer whose @size is a power of two. */
void ring_span(const uint8_t *base, uint64_t size, uint64_t from, uint64_t to,
	       struct iovec parts[2]);

/* The error for a head or a record that cannot be right. Returns -1. */
int ring_damaged(struct pttrace_error *error);
