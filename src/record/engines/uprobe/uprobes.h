/* Defines probes in tracefs, and opens them for threads. One event holds many probes, since the
 * kernel takes tens of milliseconds to turn off each event. */
#pragma once

#include "src/record/engine.h"
#include "src/record/engines/uprobe/binary.h"
#include "src/record/engines/uprobe/drain_thread.h"
#include "src/record/engines/uprobe/thread_log.h"
#include "src/record/host/tracefs.h"

struct uprobes {
	struct recorder *recorder;
	struct tracefs *tracefs;
	VEC(struct probe *) probes; /* by the number that their hits carry */
	unsigned event_count;
	struct drain_thread drain_thread;
};

static inline struct uprobes uprobes_make(struct recorder *recorder, struct tracefs *tracefs)
{
	return (struct uprobes){ recorder, tracefs };
}

/* All zeros until it is defined. */
struct uprobe_event {
	int64_t id;
	int keeper; /* keeps the event turned on between the threads that use it */
	VEC(uint64_t) addresses;
};

/* These return 0 or -1. */
int uprobes_define(struct uprobes *uprobes, const struct binary *binary,
		   struct probe *const *probes, size_t count, struct uprobe_event *event,
		   struct pttrace_error *error);

/* A hook has one probe, and records nothing: it sends the thread a SIGSTOP for its tracer. */
int uprobes_define_hook(struct uprobes *uprobes, const struct binary *binary, uint64_t address,
			struct uprobe_event *event, struct pttrace_error *error);

/* Turns the event off, once no thread has it open. */
void uprobe_event_free(struct uprobe_event *event);

struct uprobe_request {
	const struct uprobe_event *event;
	pid_t tid;
	int output;     /* the event that owns the thread's ring; -1 for a hook */
	bool inherited; /* the process is a new fork, whose copy of the code has the probes */
	uint64_t bias;
};

/* These return a descriptor, or -1 with errno set. */
int uprobes_open_ring(const struct uprobes *uprobes, pid_t tid, uint64_t ring_size,
		      struct pttrace_error *error);
int uprobes_open(struct uprobes *uprobes, const struct uprobe_request *request,
		 struct pttrace_error *error);

/* Makes an open hook stop the thread that has this id. Returns 0 or -1. */
int uprobes_aim_hook(int fd, pid_t tid);

/* Returns the sample's probe and fills @hit, or returns NULL if it is not one of ours. */
struct probe *uprobes_read(const struct uprobes *uprobes, const struct perf_event_header *sample,
			   struct hit *hit);
