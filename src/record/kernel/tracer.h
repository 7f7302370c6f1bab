/* Sets the kernel up to record what a plan asks for, and leaves it as it was found. */
#pragma once

#include "src/record/kernel/events.h"
#include "src/record/kernel/settings.h"

struct kernel_tracer {
	struct tracefs *tracefs;
	int guardian;
	struct tracefs_instance *top;
	struct tracefs_instance *instance; /* private; has all but an old kernel's graph */
	struct tracefs_instance *graph;    /* one of the two, or NULL */
};

struct kernel_buffer_setup {
	const char *clock;
	uint64_t size; /* bytes for each CPU */
};

/* Each returns 0 or -1. Call kernel_tracer_close() even if this fails. */
int kernel_tracer_open(struct kernel_tracer *tracer, struct pttrace_error *error);

int kernel_tracer_set_up(struct kernel_tracer *tracer, const struct kernel_plan *plan,
			 const struct kernel_buffer_setup *setup, struct pttrace_error *error);

/* Adds a thread, and what it starts from now on. Without any, all but the recorder are traced. */
int kernel_tracer_follow(struct kernel_tracer *tracer, int32_t tid, struct pttrace_error *error);

/* The events that @plan needs must exist. The buffers can be opened only after this. */
int kernel_tracer_start(struct kernel_tracer *tracer, const struct kernel_plan *plan,
			const struct kallsyms *kallsyms, struct pttrace_error *error);
int kernel_tracer_stop(struct kernel_tracer *tracer, struct pttrace_error *error);

/* Close the buffers first. Returns -1 if the top level could not be put back. */
int kernel_tracer_close(struct kernel_tracer *tracer, struct pttrace_error *error);
