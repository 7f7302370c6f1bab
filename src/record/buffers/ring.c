#include "src/record/buffers/ring.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *map_part(int fd, uint64_t offset, uint64_t size, int protection)
{
	void *part = mmap(NULL, size, protection, MAP_SHARED, fd, offset);

	return part == MAP_FAILED ? NULL : part;
}

static struct ring *give_up(struct ring *ring)
{
	int cause = errno;

	ring_free(ring);
	errno = cause;
	return NULL;
}

static struct ring *map_ring(int fd, uint64_t offset, const struct ring *shape, bool tell_kernel)
{
	uint64_t page = getpagesize();
	struct ring *ring = malloc(sizeof(*ring));

	if (!ring)
		return NULL;
	*ring = *shape;
	ring->fd = ring->cpu = ring->tid = -1;
	ring->control = map_part(fd, offset, page + ring->data_size, PROT_READ | PROT_WRITE);
	if (!ring->control)
		return give_up(ring);
	ring->data = (uint8_t *)ring->control + page;
	if (!ring->aux_size)
		return ring;
	if (tell_kernel) {
		ring->control->aux_offset = page + ring->data_size;
		ring->control->aux_size = ring->aux_size;
	}
	/* A read-only mapping is what asks the kernel for snapshot mode. */
	ring->aux = map_part(fd, offset + page + ring->data_size, ring->aux_size,
			     ring->overwrites ? PROT_READ : PROT_READ | PROT_WRITE);
	return ring->aux ? ring : give_up(ring);
}

struct ring *ring_map_event(int fd, uint64_t data_size, uint64_t aux_size, bool overwrites)
{
	struct ring shape = { .data_size = data_size,
			      .aux_size = aux_size,
			      .is_hardware = true,
			      .overwrites = overwrites };

	return map_ring(fd, 0, &shape, true);
}

struct ring *ring_map_shared(int fd, uint64_t offset, uint64_t data_size, uint64_t aux_size)
{
	struct ring shape = { .data_size = data_size, .aux_size = aux_size };

	return map_ring(fd, offset, &shape, false);
}

void ring_free(struct ring *ring)
{
	if (!ring)
		return;
	if (ring->aux)
		munmap(ring->aux, ring->aux_size);
	if (ring->control)
		munmap(ring->control, getpagesize() + ring->data_size);
	if (ring->fd >= 0)
		close(ring->fd);
	free(ring);
}

void ring_span(const uint8_t *base, uint64_t size, uint64_t from, uint64_t to,
	       struct iovec parts[2])
{
	uint64_t start = from & (size - 1), length = to - from;
	uint64_t first = length < size - start ? length : size - start;

	parts[0] = (struct iovec){ (void *)(base + start), first };
	parts[1] = (struct iovec){ (void *)base, length - first };
}

int ring_damaged(struct pttrace_error *error)
{
	return error_set(error, PTTRACE_EFORMAT,
			 "a trace buffer is damaged; the program may have written over it");
}

/* Each record is copied before it is looked at, since another process may share the memory. */
int ring_read(struct ring *ring, ring_callback *take, void *context, struct pttrace_error *error)
{
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->control->data_tail;
	union {
		struct perf_event_header header;
		uint64_t words[(UINT16_MAX + 1) / sizeof(uint64_t)];
	} record;

	if (head == tail)
		return 0;
	if (head - tail > ring->data_size || tail % sizeof(uint64_t))
		return ring_damaged(error);
	while (tail != head) {
		struct perf_event_header header;
		struct iovec parts[2];

		memcpy(&header, ring->data + (tail & (ring->data_size - 1)), sizeof(header));
		if (!header.size || header.size % sizeof(uint64_t) || header.size > head - tail)
			return ring_damaged(error);
		ring_span(ring->data, ring->data_size, tail, tail + header.size, parts);
		memcpy(&record, parts[0].iov_base, parts[0].iov_len);
		if (parts[1].iov_len)
			memcpy((char *)&record + parts[0].iov_len, ring->data, parts[1].iov_len);
		record.header = header;
		tail += header.size;
		__atomic_store_n(&ring->control->data_tail, tail, __ATOMIC_RELEASE);
		if (take(context, &record.header, error) < 0)
			return -1;
	}
	return 1;
}
