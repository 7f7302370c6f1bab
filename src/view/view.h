/* What every view stands on: the events in, the text out, and one place for failures.
 *
 * Text goes straight into a buffer that always has room for a whole line: put_*() functions take
 * a position and return the next one, and view_commit() ends the line. After a failure
 * view_next() yields nothing and text is dropped, so hot loops need no checks of their own. */
#pragma once

#include "src/view/views.h"
#include "support/arena.h"
#include "support/error.h"
#include "support/map.h"
#include "support/sorted.h"
#include "support/vec.h"

#include <string.h>

#define BIT(index) (1U << (index))

/* Longer names are cut, so that a line of several, each escaped, fits in LINE_ROOM. */
#define LONGEST_NAME ((size_t)64 << 10)
#define LINE_ROOM (LONGEST_NAME * 64)

#define NO_FUNCTION UINT32_MAX

/* Functions that read the same are one symbol. Unlike ids, indexes are the same in every run. */
struct symbol {
	struct pttrace_function function;
	uint32_t index; /* dense, in order of first use */
	uint32_t id;    /* of one of those functions, or NO_FUNCTION */
	enum pttrace_function_kind kind;
	bool lacks_symbol;        /* native code that is named by its address */
	const char *kernel_stack; /* of a section, or NULL */
};

struct view {
	char *at, *limit, *buffer;
	char *scratch; /* LINE_ROOM bytes in which to compose a label */

	struct pttrace *trace;
	const struct view_options *options;
	const struct view_sink *sink; /* NULL in a worker, whose buffer grows instead */
	struct pttrace_error *error;
	bool failed;
	bool timed;
	bool has_values;          /* it was recorded with -A or -R */
	const char *off_cpu_name; /* what an off-CPU event means in this recording */
	uint64_t start_time;
	uint64_t next_tick;
	unsigned batches;
	size_t longest_name;

	struct arena arena;
	VEC(const struct symbol *) symbol_by_id, symbols;
	struct map symbol_by_hash;
};

/* Starts @view, which must then be closed even if that fails. */
void view_open(struct view *view, struct pttrace *trace, const struct view_options *options,
	       const struct view_sink *sink, struct pttrace_error *error);
void view_close(struct view *view);

/* The same for a worker. Its text goes to the buffer that view_use_buffer() gives it. */
void view_open_beside(struct view *view, const struct view *main, struct pttrace_error *error);

/* @buffer is NULL, or is what the view was left with before, when its limit was @room bytes in. The
 * caller frees it. False if memory ran out. */
bool view_use_buffer(struct view *view, char *buffer, size_t room);

/* Reports progress, and shows the text so far, if it is time to. */
void view_tick(struct view *view);

/* Fails the view with the error that reading the trace has left, and keeps the text so far. */
void view_stop(struct view *view);

/* False at the end of the trace, or after a failure. */
bool view_next(struct view *view, struct pttrace_batch *batch);

void view_flush(struct view *view);

static inline void view_commit(struct view *view, char *at)
{
	view->at = at;
	if (at >= view->limit)
		view_flush(view);
}

void view_write(struct view *view, const void *bytes, size_t size);

void view_say(struct view *view, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The first failure is the one that is reported. Gives -1. */
#define view_fail(view, ...)                                                                       \
	((view)->failed ? error_result()                                                           \
			: ((view)->failed = true, error_set((view)->error, __VA_ARGS__)))

void view_out_of_memory(struct view *view) __attribute__((cold));

/* Takes the result of an allocation, and fails the view if it is false. */
static inline bool view_got(struct view *view, bool memory)
{
	if (!memory)
		view_out_of_memory(view);
	return memory;
}

/* Adds zeroed items to @vec until it has @index; false if memory ran out. */
#define view_reach(view, vec, index)                                                               \
	view_got(view, vec_extend(vec, (size_t)(index) + 1) && (vec)->items)

/* What the recording says under @key, or NULL. */
const char *view_fact(const struct view *view, const char *key);

/* Fails the view if the trace has no timing; @instead names what works without. */
bool view_needs_times(struct view *view, const char *instead);

static inline uint64_t view_elapsed(const struct view *view, uint64_t time)
{
	return time > view->start_time ? time - view->start_time : 0;
}

/* Whether the event ends a call that was suspended, and whose whole length is known. */
static inline bool is_resumed_to_end(const struct pttrace_event *event)
{
	return event->notes & PTTRACE_SAME_CALL && event->kind == PTTRACE_LEAVE &&
	       pttrace_ends_whole_call(event);
}

static inline bool view_is_span_end(const struct pttrace_event *event)
{
	return event->kind == PTTRACE_MARKER && event->marker == PTTRACE_MARKER_END;
}

static inline bool view_is_crash(const struct pttrace_event *event)
{
	return event->kind == PTTRACE_MARKER && event->marker == PTTRACE_MARKER_CRASH;
}

/* When a gap, a span or an interval off the CPU began. */
static inline uint64_t interval_start(const struct pttrace_event *event)
{
	return event->time > event->duration ? event->time - event->duration : 0;
}

/* A span that the kernel reported, such as a wait for a lock. */
static inline bool view_is_section(const struct symbol *symbol)
{
	return symbol->kind == PTTRACE_FUNCTION_SECTION;
}
