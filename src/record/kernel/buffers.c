/* tracefs_iterate_raw_events() would do the merge, but it opens every file anew in each call, has
 * no end while events keep coming, and cannot merge two instances. */
#include "src/record/kernel/buffers.h"

#include "support/error.h"

#include <errno.h>
#include <kbuffer.h>
#include <stdio.h>
#include <unistd.h>

#define PAGE_BYTES 4096

/* How many events are decoded ahead, so that a stack finds the event that it belongs to although
 * an interrupt came between them. */
#define EVENTS_AHEAD 1024

struct cpu_buffer {
	int fd;
	uint32_t cpu;
	bool dry; /* in this round */
	uint64_t last_time;
	VEC(struct kernel_event) events;
	size_t next;
};

int kernel_buffers_add(struct kernel_buffers *buffers, struct tracefs_instance *instance,
		       struct pttrace_error *error)
{
	if (!buffers->parser)
		buffers->parser = kbuffer_alloc(KBUFFER_LSIZE_8, KBUFFER_ENDIAN_LITTLE);
	if (!buffers->parser)
		return error_nomem(error);
	for (uint32_t cpu = 0;; cpu++) {
		char path[64];
		int fd;

		snprintf(path, sizeof(path), "per_cpu/cpu%u/trace_pipe_raw", cpu);
		fd = tracefs_instance_file_open(instance, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		if (fd < 0)
			return cpu && errno == ENOENT
				       ? 0
				       : error_os(error, errno, "cannot open %s in tracefs", path);
		if (!vec_push(&buffers->cpus, (struct cpu_buffer){ fd, cpu })) {
			close(fd);
			return error_nomem(error);
		}
	}
}

static void attach_stack(struct cpu_buffer *buffer, const struct kernel_event *stack)
{
	for (size_t i = buffer->events.count; i-- > buffer->next;) {
		struct kernel_event *event = &buffer->events.items[i];

		if (event->tid != stack->tid)
			break;
		if (event->context != stack->context || !kernel_event_has_stack(event->kind))
			continue;
		if (event->data)
			break;
		event->data = stack->data;
		event->size = stack->size;
		return;
	}
	free(stack->data);
}

static bool add_record(struct kernel_buffers *buffers, struct cpu_buffer *buffer,
		       struct tep_record *record)
{
	struct kernel_event event;
	int status = kernel_formats_decode(buffers->formats, record, &event);

	buffer->last_time = record->ts;
	if (status <= 0)
		return !status;
	if (event.kind == EVENT_STACK) {
		attach_stack(buffer, &event);
	} else if (!vec_push(&buffer->events, event)) {
		free(event.data);
		return false;
	}
	return true;
}

static bool add_page(struct kernel_buffers *buffers, struct cpu_buffer *buffer, void *page)
{
	struct kbuffer *parser = buffers->parser;
	struct tep_record record = { .cpu = (int)buffer->cpu };

	if (kbuffer_load_subbuffer(parser, page) || kbuffer_subbuffer_size(parser) > PAGE_BYTES)
		return true;
	record.data = kbuffer_read_event(parser, &record.ts);
	if (kbuffer_missed_events(parser)) {
		struct kernel_event loss = { buffer->last_time, record.ts, .cpu = buffer->cpu,
					     .kind = EVENT_LOST };

		buffers->losses++;
		if (!vec_push(&buffer->events, loss))
			return false;
	}
	for (; record.data; record.data = kbuffer_next_event(parser, &record.ts)) {
		record.size = kbuffer_event_size(parser);
		if (!add_record(buffers, buffer, &record))
			return false;
	}
	return true;
}

static size_t events_left(const struct cpu_buffer *buffer)
{
	return buffer->events.count - buffer->next;
}

static int refill(struct kernel_buffers *buffers, struct cpu_buffer *buffer,
		  struct pttrace_error *error)
{
	_Alignas(uint64_t) char page[PAGE_BYTES];

	if (buffer->dry || events_left(buffer) >= EVENTS_AHEAD)
		return 0;
	if (buffer->next)
		memmove(buffer->events.items, buffer->events.items + buffer->next,
			events_left(buffer) * sizeof(struct kernel_event));
	buffer->events.count -= buffer->next;
	buffer->next = 0;
	while (!buffer->dry && events_left(buffer) < 8 * EVENTS_AHEAD) {
		ssize_t size = read(buffer->fd, page, sizeof(page));

		/* ENODEV is for a CPU that was never online. */
		if (size < 0 && errno != EAGAIN && errno != EINTR && errno != ENODEV)
			return error_os(error, errno, "cannot read the kernel's trace buffer");
		buffer->dry = size != sizeof(page);
		if (!buffer->dry && !add_page(buffers, buffer, page))
			return error_nomem(error);
	}
	return 0;
}

/* The buffer with the earliest event up to *@until, which becomes the time of the runner-up. */
static struct cpu_buffer *earliest(const struct kernel_buffers *buffers, uint64_t *until)
{
	struct cpu_buffer *best = NULL;
	uint64_t best_time = *until;

	for (size_t i = 0; i < buffers->cpus.count; i++) {
		struct cpu_buffer *buffer = &buffers->cpus.items[i];
		uint64_t time;

		if (!events_left(buffer))
			continue;
		time = buffer->events.items[buffer->next].time;
		if (time <= best_time) {
			*until = best_time;
			best_time = time;
			best = buffer;
		} else if (time < *until) {
			*until = time;
		}
	}
	return best;
}

static int visit_run(struct kernel_buffers *buffers, struct cpu_buffer *buffer, uint64_t until,
		     kernel_event_callback *visit, void *context, struct pttrace_error *error)
{
	while (events_left(buffer) && buffer->events.items[buffer->next].time <= until) {
		struct kernel_event *event = &buffer->events.items[buffer->next++];
		bool fits = visit(context, event);

		free(event->data);
		if (!fits)
			return error_nomem(error);
		if (refill(buffers, buffer, error))
			return -1;
	}
	return 0;
}

int kernel_buffers_read(struct kernel_buffers *buffers, uint64_t until,
			kernel_event_callback *visit, void *context, struct pttrace_error *error)
{
	for (size_t i = 0; i < buffers->cpus.count; i++) {
		buffers->cpus.items[i].dry = false;
		if (refill(buffers, &buffers->cpus.items[i], error))
			return -1;
	}
	for (;;) {
		uint64_t run_end = until;
		struct cpu_buffer *buffer = earliest(buffers, &run_end);

		if (!buffer)
			return 0;
		if (visit_run(buffers, buffer, run_end, visit, context, error))
			return -1;
	}
}

void kernel_buffers_close(struct kernel_buffers *buffers)
{
	for (size_t i = 0; i < buffers->cpus.count; i++) {
		struct cpu_buffer *buffer = &buffers->cpus.items[i];

		while (events_left(buffer))
			free(buffer->events.items[buffer->next++].data);
		vec_free(&buffer->events);
		close(buffer->fd);
	}
	vec_free(&buffers->cpus);
	kbuffer_free(buffers->parser);
	buffers->parser = NULL;
}
