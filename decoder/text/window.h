/* Turns lines of text into branches, a window of them at a time.
 *
 * The text gives durations to the nanosecond, but times only to the microsecond or not at all.
 * So calls are first laid out from their start, and then those that overrun their caller's end
 * are moved back. Every duration thus stays as printed. */
#pragma once

#include "decoder/model/source.h"
#include "decoder/text/survey.h"

struct text_step {
	struct branch branch;
	uint64_t duration; /* of a frame, in its close; NO_DURATION where the text has none */
	uint32_t indent;
};

#define NO_DURATION UINT64_MAX

struct text_frame {
	const place_t *place;
	uint64_t time;
	uint32_t indent;
};

struct window_thread {
	int32_t pid, tid;
	uint64_t clock;
	uint64_t floor; /* the time of the last step handed out */
	bool begun;     /* steps were handed out */
	bool after_gap; /* no call has begun since */
	VEC(struct text_frame) frames, spans;
	VEC(struct text_step) steps;
};

struct text_window {
	struct source_context context;
	struct map threads;               /* by tid */
	VEC(struct window_thread *) busy; /* those with steps */
	size_t size;                      /* the steps of all of them */
	size_t open_calls;
	uint64_t latest;                 /* of all clocks */
	int32_t last_tid[TEXT_CPUS_MAX]; /* 0 before a CPU's first line */
	bool lost[TEXT_CPUS_MAX];
	struct arena arena;
};

void window_init(struct text_window *window, const struct source_context *context);

/* False if memory ran out. */
bool window_add(struct text_window *window, const struct line *line);

/* Makes the times of a busy thread's steps final. False if memory ran out. */
bool window_finish_times(struct window_thread *thread);

/* Drops the steps, but not what is open. */
void window_clear(struct text_window *window);

void window_free(struct text_window *window);
