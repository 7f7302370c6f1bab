/* Feeds made-up events to the filter. */
#pragma once

#include "decoder/filter/filter.h"
#include "tests/lib/harness.h"

typedef VEC(struct pttrace_event) events;

#define RIG_START_TIME 1000

/* Set up and torn down around a group of tests. It has no mappings and is timed. */
extern struct recording rig;
int rig_open(void **state);
int rig_close(void **state);

/* A function without code, in app.py. */
uint32_t named_function(const char *name);

/* The function at @address of the C library, which this process must have as a shared library. */
uint32_t libc_function(const void *address);

struct filter *must_filter(const struct pttrace_options *options);

/* Appends to @out what @filter lets through of @count events. */
void feed(struct filter *filter, const struct pttrace_thread *thread,
	  const struct pttrace_event *in, size_t count, events *out);
