/* The first pass of `slowest`: finds the longest calls and marker spans. */
#pragma once

#include "src/view/names.h"

/* Names one of a thread's events in a way that holds after a seek by time. */
struct moment {
	uint64_t time;
	uint64_t ties; /* the thread's earlier events with that time, plus 1 */
};

static inline void moment_advance(struct moment *moment, const struct pttrace_event *event)
{
	moment->ties = (event->time == moment->time ? moment->ties : 0) + 1;
	moment->time = event->time;
}

static inline int compare_moments(struct moment a, struct moment b)
{
	return a.time != b.time ? COMPARE(a.time, b.time) : COMPARE(a.ties, b.ties);
}

struct long_call {
	const struct pttrace_thread *thread;
	struct pttrace_event end;  /* a leave event, or the end of a span */
	uint64_t duration;         /* with any time that it was suspended */
	struct moment first, last; /* of a span, both are its end */
	uint64_t events;           /* after the first, up to the last */
};

struct ranking {
	VEC(struct long_call) calls; /* longest first */
};

void ranking_read(struct ranking *ranking, struct view *view, size_t wanted);
