/* Reads the ring buffers of all CPUs, and merges their events by time. */
#pragma once

#include "src/record/kernel/events.h"

struct cpu_buffer;

struct kernel_buffers {
	struct kernel_formats *formats;
	VEC(struct cpu_buffer) cpus;
	struct kbuffer *parser;
	uint64_t losses; /* how often a buffer overflowed */
};

static inline struct kernel_buffers kernel_buffers_make(struct kernel_formats *formats)
{
	return (struct kernel_buffers){ formats };
}

/* Adds each CPU's buffer of @instance, which may be a copy of its files. Returns 0 or -1. */
int kernel_buffers_add(struct kernel_buffers *buffers, struct tracefs_instance *instance,
		       struct pttrace_error *error);

/* Gives false if memory ran out. */
typedef bool kernel_event_callback(void *context, const struct kernel_event *event);

/* Visits the events up to the time @until, which must have passed. Returns 0 or -1. */
int kernel_buffers_read(struct kernel_buffers *buffers, uint64_t until,
			kernel_event_callback *visit, void *context, struct pttrace_error *error);

void kernel_buffers_close(struct kernel_buffers *buffers);
