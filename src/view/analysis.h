/* All that the summary, the browser and the HTML page learn in their one pass over a trace. */
#pragma once

#include "src/view/paths.h"
#include "src/view/profile.h"

#define SLOW_CALLS_MAX 10

/* Names an event, even in a trace without timing. */
struct event_id {
	uint64_t position; /* among its thread's events, from 0 */
	uint32_t thread;   /* the index */
};

struct slow_call {
	struct event_id leave;
	uint64_t duration;
	uint64_t start,
		end;     /* further apart than the duration, if the tracer's cost was taken off */
	uint32_t caller; /* a path */
};

/* The longest calls of one function, longest first. */
struct slow_calls {
	struct slow_call calls[SLOW_CALLS_MAX];
	size_t count;
};

/* The longest call on one path. Preemption is left out, as it says nothing about the code. */
struct longest_call {
	uint64_t duration; /* plus 1, so that 0 means none */
	uint64_t position;
	uint32_t thread;
	uint32_t threshold; /* a shorter call changes neither this nor the function's slow_calls */
};

/* Parts of a path's self time. */
struct off_cpu {
	uint32_t path;
	uint64_t waited, preempted;
};

struct preemption {
	uint64_t end;
	uint64_t sum; /* of this one and all before */
};

struct analysis_thread {
	struct pttrace_thread thread; /* a copy, which outlasts a seek; no name until it is seen */
	struct paths_thread at;
	uint64_t events, calls;
	uint64_t start, off_cpu;
	VEC(uint64_t) starts; /* of the open frames */
	VEC(struct preemption) preemptions;
};

struct crash_point {
	struct pttrace_event event;
	struct event_id id;
	uint32_t path;
};

struct analysis {
	struct profile profile;
	struct view *view;
	struct paths paths;
	VEC(struct analysis_thread) threads;
	VEC(struct longest_call) longest; /* by path */
	VEC(struct slow_calls *) slow;    /* by symbol */
	struct map off_cpu;               /* by path */
	VEC(uint64_t) gaps;               /* by the symbol of their reason: how many */
	VEC(struct crash_point) crashes;
	uint64_t gap_count, gap_time,
		end_time; /* as in pttrace_info(), whose totals a seek takes back */
	bool is_linked;
};

void analysis_open(struct analysis *analysis, struct view *view);
void analysis_close(struct analysis *analysis);
void analysis_add(struct analysis *analysis, const struct pttrace_batch *batch);

/* Makes the paths ready to walk. More events may be added afterwards. */
void analysis_link(struct analysis *analysis);

/* Opens it, adds the whole trace and links it. */
void analysis_read(struct analysis *analysis, struct view *view);

/* These return NULL where there is none. */
const struct slow_calls *analysis_slow_calls(const struct analysis *analysis, uint32_t symbol);
const struct longest_call *analysis_longest(const struct analysis *analysis, uint32_t path);
const struct profile_row *analysis_row(const struct analysis *analysis, uint32_t symbol);

/* The time from a thread's first event to its last, less that off the CPU. */
uint64_t analysis_cpu_time(const struct analysis_thread *thread);

static inline const struct symbol *analysis_symbol(const struct analysis *analysis, uint32_t path)
{
	return analysis->view->symbols.items[analysis->paths.all.items[path].symbol];
}
