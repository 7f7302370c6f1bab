/* Chrome's trace event format, in JSON. */
#include "src/view/names.h"
#include "src/view/table.h"
#include "src/view/text.h"
#include "src/view/timeline.h"
#include "src/view/values.h"

#include <stdio.h>

struct chrome_thread {
	const struct pttrace_thread *thread;
	const struct label *head; /* a frame's event, up to its time */
	uint64_t time;
	unsigned picoseconds;
	size_t open_spans;
	struct depth_limit depth;
};

struct chrome {
	struct view *view;
	struct clock_text clock;
	struct labels names;
	struct site_labels sites;
	VEC(struct chrome_thread) threads;
	uint64_t intervals;
};

#define HEAD "{\"ph\":\""

static char *compose_json(struct view *view, char *at, const struct pttrace_function *function)
{
	return put_name(view, PUT(at, ",\"name\":"), function->name, QUOTE_JSON);
}

static char *compose_site(struct view *view, char *at, const struct pttrace_location *location)
{
	if (!location->file)
		return at;
	at = PUT(at, ",\"args\":{\"site\":");
	return PUT(put_place(view, at, location->file, location->line, QUOTE_JSON), "}");
}

static struct chrome_thread *thread_state(struct chrome *chrome,
					  const struct pttrace_thread *thread)
{
	struct view *view = chrome->view;
	struct chrome_thread *state;

	if (!view_reach(view, &chrome->threads, thread->index))
		return NULL;
	state = &chrome->threads.items[thread->index];
	if (!state->thread) {
		int size = sprintf(view->scratch, HEAD "?\",\"pid\":%d,\"tid\":%d,\"ts\":",
				   timeline_id(thread->pid), timeline_id(thread->tid));

		*state = (struct chrome_thread){ thread, label_keep(view, view->scratch + size) };
	}
	return state;
}

static inline char *begin_event(struct chrome *chrome, const struct chrome_thread *state,
				char phase, uint64_t elapsed)
{
	char *start = chrome->view->at, *at = put_label(start, state->head);

	start[sizeof(HEAD) - 1] = phase;
	return put_clock(at, &chrome->clock, elapsed, true);
}

/* How a frame began is its category, since speedscope would make an argument part of the name. */
static char *put_details(struct chrome *chrome, char *at, const struct pttrace_event *event,
			 unsigned notes)
{
	struct view *view = chrome->view;

	if (event->kind == PTTRACE_LEAVE)
		return notes ? PUT(put_notes(PUT(at, ",\"args\":{\"ended\":\""), notes, ", "),
				   "\"}")
			     : at;
	if (notes)
		at = PUT(put_notes(PUT(at, ",\"cat\":\""), notes, ","), "\"");
	if (view->options->srcline && event->site)
		at = put_label(at, site_labels_get(view, &chrome->sites, event->site));
	return at;
}

/* Adds them to the "args" that end at @at, if there are any after @details. */
static char *put_frame_values(struct view *view, const char *details, char *at,
			      const struct pttrace_event *event)
{
	bool has_args = at > details && at[-1] == '}';
	char *end = put_json_values(view, at - has_args, has_args ? "," : ",\"args\":{", event);

	return end > at || has_args ? PUT(end, "}") : at;
}

/* Viewers sort by time, and lose the nesting of events that share one; so those are set a
 * picosecond apart. */
static inline char *begin_in_order(struct chrome *chrome, struct chrome_thread *state, char phase,
				   uint64_t time)
{
	uint64_t elapsed = view_elapsed(chrome->view, time);
	char *at;

	if (elapsed > state->time || ++state->picoseconds == 1000) {
		state->time = elapsed > state->time ? elapsed : state->time + 1;
		state->picoseconds = 0;
	}
	at = begin_event(chrome, state, phase, state->time);
	return state->picoseconds ? put_three(at, state->picoseconds) : at;
}

static inline void print_frame(struct chrome *chrome, struct chrome_thread *state,
			       const struct pttrace_event *event)
{
	char *at = begin_in_order(chrome, state, event->kind == PTTRACE_ENTER ? 'B' : 'E',
				  event->time);
	struct view *view = chrome->view;
	unsigned notes = own_notes(event);
	const char *details;

	at = put_label(at, labels_get(view, &chrome->names, event->function));
	details = at;
	if (notes || view->options->srcline)
		at = put_details(chrome, at, event, notes);
	if (has_values(event))
		at = put_frame_values(view, details, at, event);
	view_commit(view, PUT(at, "},\n"));
}

/* Half of a span that need not nest with calls. Halves pair up by category and id. */
static void print_async(struct chrome *chrome, const struct chrome_thread *state, char phase,
			uint64_t time, const char *name, const char *category, uint64_t group,
			int64_t id)
{
	struct view *view = chrome->view;
	char *at = begin_event(chrome, state, phase, view_elapsed(view, time));

	at = put_name(view, PUT(at, ",\"name\":"), name, QUOTE_JSON);
	at = PUT(stpcpy(PUT(at, ",\"cat\":\""), category), "\",\"id2\":{\"local\":\"");
	view_commit(view, PUT(put_signed(PUT(put_number(at, group), "."), id), "\"}},\n"));
}

/* A gap, a wait or a kernel section, which ends at the event's time. */
static void print_interval(struct chrome *chrome, const struct chrome_thread *state,
			   const struct pttrace_event *event, const char *name,
			   const char *category)
{
	uint64_t id = chrome->intervals++, tid = (uint32_t)state->thread->tid;

	print_async(chrome, state, 'b', interval_start(event), name, category, tid, (int64_t)id);
	print_async(chrome, state, 'e', event->time, name, category, tid, (int64_t)id);
}

static void print_marker(struct chrome *chrome, struct chrome_thread *state,
			 const struct pttrace_event *event)
{
	struct view *view = chrome->view;
	const struct symbol *symbol = view_symbol(view, event->function);
	const char *name = symbol->function.name;
	bool begins = event->marker == PTTRACE_MARKER_BEGIN ||
		      event->marker == PTTRACE_MARKER_ASYNC_BEGIN;
	char *at;

	if (view_is_span_end(event) && (view_is_section(symbol) || !state->open_spans)) {
		print_interval(chrome, state, event, name, "section");
	} else if (event->marker == PTTRACE_MARKER_BEGIN || view_is_span_end(event)) {
		if ((begins ? state->open_spans++ : --state->open_spans) >= TIMELINE_LEVELS)
			state->depth.left_out += begins;
		else
			print_async(chrome, state, begins ? 'b' : 'e', event->time, name, "span",
				    (uint32_t)state->thread->tid, 0);
	} else if (event->marker == PTTRACE_MARKER_ASYNC_BEGIN ||
		   event->marker == PTTRACE_MARKER_ASYNC_END) {
		print_async(chrome, state, begins ? 'b' : 'e', event->time, name, "async",
			    symbol->index, event->value);
	} else {
		bool is_counter = event->marker == PTTRACE_MARKER_COUNTER;

		at = begin_event(chrome, state, is_counter ? 'C' : 'i',
				 view_elapsed(view, event->time));
		at = put_label(at, labels_get(view, &chrome->names, event->function));
		if (is_counter)
			at = PUT(put_signed(PUT(at, ",\"args\":{\"value\":"), event->value),
				 "}},\n");
		else
			at = PUT(at, ",\"s\":\"t\"},\n");
		view_commit(view, at);
	}
}

static inline void print_if_shallow(struct chrome *chrome, struct chrome_thread *state,
				    const struct pttrace_event *event)
{
	enum depth_action action = limit_depth(&state->depth, event);

	if (action == FRAME_KEPT)
		print_frame(chrome, state, event);
	else if (action == FRAME_TO_MARK)
		view_commit(chrome->view,
			    PUT(begin_in_order(chrome, state, 'i', event->time),
				",\"name\":\"" TIMELINE_TOO_DEEP "\",\"s\":\"t\"},\n"));
}

static void print_batch(struct chrome *chrome, struct chrome_thread *state,
			const struct pttrace_batch *batch)
{
	struct interval_name name;

	for (size_t i = 0; i < batch->count; i++) {
		const struct pttrace_event *event = &batch->events[i];

		if (event->kind <= PTTRACE_LEAVE)
			print_if_shallow(chrome, state, event);
		else if (event->kind == PTTRACE_MARKER)
			print_marker(chrome, state, event);
		else
			print_interval(chrome, state, event,
				       name_interval(chrome->view, event, &name),
				       event->kind == PTTRACE_GAP ? "gap" : "off CPU");
	}
}

static char *put_metadata(struct chrome *chrome, char *at, const struct chrome_thread *state,
			  const char *kind, const char *key, const char *value)
{
	char *start = at;

	at = put_label(at, state->head);
	start[sizeof(HEAD) - 1] = 'M';
	at += sprintf(at, "0,\"name\":\"%s\",\"args\":{\"%s\":", kind, key);
	return PUT(put_name(chrome->view, at, value, QUOTE_JSON), "}}");
}

/* JSON allows no trailing comma. Every other event ends with one, so these come last. */
static void print_thread_names(struct chrome *chrome)
{
	struct view *view = chrome->view;
	struct engine_text engine = describe_engine(view->trace);
	const char *joint = "";

	for (size_t i = 0; i < chrome->threads.count; i++) {
		const struct chrome_thread *state = &chrome->threads.items[i];
		const struct pttrace_thread *thread = state->thread;
		char *at = stpcpy(view->at, joint);

		if (!thread)
			continue;
		at = put_metadata(chrome, at, state, "thread_name", "name", thread->name);
		if (thread->tid == thread->pid) {
			at = put_metadata(chrome, PUT(at, ",\n"), state, "process_name", "name",
					  thread->name);
			at = put_metadata(chrome, PUT(at, ",\n"), state, "process_labels", "labels",
					  engine.text);
		}
		view_commit(view, at);
		joint = ",\n";
	}
}

void view_chrome(struct view *view)
{
	struct chrome chrome = { view, .names.compose = compose_json,
				 .sites.compose = compose_site };
	struct chrome_thread *state;
	struct pttrace_batch batch;
	uint64_t left_out = 0;
	char *at;

	if (!view_needs_times(view, TIMELINE_NEEDS_TIMES))
		return;
	at = put_json_engine(view, PUT(view->at, "{\"displayTimeUnit\":\"ns\",\"otherData\":{"));
	view_commit(view, PUT(at, "},\"traceEvents\":[\n"));
	while (view_next(view, &batch) && (state = thread_state(&chrome, batch.thread)))
		print_batch(&chrome, state, &batch);
	print_thread_names(&chrome);
	view_commit(view, PUT(view->at, "\n]}\n"));
	for (size_t i = 0; i < chrome.threads.count; i++)
		left_out += chrome.threads.items[i].depth.left_out;
	timeline_say_left_out(view, left_out);
	vec_free(&chrome.names.by_id);
	map_free(&chrome.sites.by_site);
	vec_free(&chrome.threads);
}
