/* One line for each event, as TSV or JSON Lines. */
#include "src/view/names.h"
#include "src/view/parallel.h"
#include "src/view/text.h"
#include "src/view/values.h"
#include "support/inline.h"

#include <inttypes.h>
#include <stdio.h>

#define KINDS (PTTRACE_OFF_CPU + 1)

static const char *const kind_names[KINDS] = { "enter", "leave", "gap", "marker", "off-cpu" };

/* The text between the time and the depth, for each kind of event. */
struct thread_labels {
	const struct label *of[KINDS];
};

struct events {
	struct view *view;
	struct clock_text clock;
	struct labels functions;
	struct site_labels sites;
	VEC(struct thread_labels) threads;
};

static bool is_json(const struct view *view)
{
	return view->options->format == FORMAT_JSON;
}

static char *compose_function(struct view *view, char *at, const struct pttrace_function *function)
{
	if (!is_json(view)) {
		at = put_name(view, PUT(at, "\t"), function->name, QUOTE_TSV);
		return PUT(put_name(view, PUT(at, "\t"), function->module, QUOTE_TSV), "\t");
	}
	at = put_name(view, PUT(at, ",\"function\":"), function->name, QUOTE_JSON);
	at = put_name(view, PUT(at, ",\"module\":"), function->module, QUOTE_JSON);
	if (function->file)
		at = put_place(view, PUT(at, ",\"defined\":"), function->file, function->line,
			       QUOTE_JSON);
	return PUT(at, ",\"site\":");
}

static char *compose_site(struct view *view, char *at, const struct pttrace_location *location)
{
	enum quoting quoting = is_json(view) ? QUOTE_JSON : QUOTE_TSV;
	const char *site;

	if (location->file)
		return put_place(view, at, location->file, location->line, quoting);
	site = arena_printf(&view->arena, "%s+0x%" PRIx64, location->function, location->offset);
	return view_got(view, site) ? put_name(view, at, site, quoting) : at;
}

static const struct thread_labels *labels_of(struct events *events,
					     const struct pttrace_thread *thread)
{
	struct view *view = events->view;
	struct thread_labels *labels;

	if (!view_reach(view, &events->threads, thread->index))
		return NULL;
	labels = &events->threads.items[thread->index];
	for (size_t kind = 0; kind < KINDS && !labels->of[kind]; kind++) {
		int size =
			sprintf(view->scratch,
				is_json(view) ? ",\"pid\":%d,\"tid\":%d,\"kind\":\"%s\",\"depth\":"
					      : "\t%d\t%d\t%s\t",
				thread->pid, thread->tid, kind_names[kind]);

		labels->of[kind] = label_keep(view, view->scratch + size);
	}
	return labels;
}

static bool has_duration(const struct view *view, const struct pttrace_event *event)
{
	if (event->kind == PTTRACE_MARKER)
		return view->timed && event->marker == PTTRACE_MARKER_END;
	return view->timed && event->kind != PTTRACE_ENTER && !(event->notes & PTTRACE_INLINED);
}

/* An event that has no call site uses that column for what it does have. */
static char *put_tsv_detail(const struct view *view, char *at, const struct pttrace_event *event)
{
	if (event->kind == PTTRACE_MARKER) {
		at = stpcpy(at, marker_kind_name(event->marker));
		if (marker_has_value(event->marker))
			return put_signed(PUT(at, " "), event->value);
		if (has_duration(view, event))
			*at++ = ' ';
	}
	return has_duration(view, event) ? PUT(put_number(at, event->duration), " ns") : at;
}

static char *put_json_detail(struct view *view, char *at, const struct pttrace_event *event)
{
	if (has_duration(view, event))
		at = put_number(PUT(at, ",\"duration_ns\":"), event->duration);
	if (view->timed && is_resumed_to_end(event))
		at = put_number(PUT(at, ",\"call_duration_ns\":"), pttrace_call_duration(event));
	if (event->notes & SHOWN_NOTES)
		at = PUT(put_notes(PUT(at, ",\"notes\":[\""), event->notes, "\",\""), "\"]");
	if (has_values(event))
		at = put_json_values(view, at, ",", event);
	if (event->kind == PTTRACE_MARKER) {
		at = PUT(stpcpy(PUT(at, ",\"marker\":\""), marker_kind_name(event->marker)), "\"");
		if (marker_has_value(event->marker))
			at = put_signed(PUT(at, ",\"value\":"), event->value);
	}
	return PUT(at, "}");
}

HOT void print_event(struct events *events, const struct thread_labels *thread,
		     const struct pttrace_event *event, bool json)
{
	struct view *view = events->view;
	bool is_frame = event->kind <= PTTRACE_LEAVE;
	char *at = json ? PUT(view->at, "{\"time_ns\":") : view->at;

	if (view->timed)
		at = put_clock(at, &events->clock, event->time, false);
	else if (json)
		at = PUT(at, "null");
	at = put_number(put_label(at, thread->of[event->kind]), event->depth);
	if (event->kind != PTTRACE_OFF_CPU)
		at = put_label(at, labels_get(view, &events->functions, event->function));
	else
		at = compose_function(view, at, &(struct pttrace_function){ "", "" });
	if ((is_frame || (json && view_is_crash(event))) && event->site)
		at = put_label(at, site_labels_get(view, &events->sites, event->site));
	else if (json)
		at = PUT(at, "null");
	if (json)
		at = put_json_detail(view, at, event);
	else if (!is_frame)
		at = put_tsv_detail(view, at, event);
	if (!json && view->has_values)
		at = put_values(view, PUT(at, "\t"), "", event, QUOTE_TSV);
	view_commit(view, PUT(at, "\n"));
}

static void open_events(void *events, struct view *view)
{
	*(struct events *)events = (struct events){
		.view = view,
		.functions.compose = compose_function,
		.sites.compose = compose_site,
	};
}

static void print_batch(void *state, const struct pttrace_batch *batch)
{
	struct events *events = state;
	const struct thread_labels *thread = labels_of(events, batch->thread);
	bool json = is_json(events->view), off_cpu = events->view->options->off_cpu;

	for (size_t i = 0; thread && i < batch->count; i++) {
		if (batch->events[i].kind == PTTRACE_OFF_CPU && !off_cpu)
			continue;
		if (json)
			print_event(events, thread, &batch->events[i], true);
		else
			print_event(events, thread, &batch->events[i], false);
	}
}

static void close_events(void *state)
{
	struct events *events = state;

	vec_free(&events->functions.by_id);
	map_free(&events->sites.by_site);
	vec_free(&events->threads);
}

void view_events(struct view *view)
{
	static const struct parallel_view type = { sizeof(struct events), .open = open_events,
						   .add = print_batch, .close = close_events };
	struct events events;

	open_events(&events, view);
	if (!is_json(view))
		view_commit(view,
			    stpcpy(PUT(view->at,
				       "time_ns\tpid\ttid\tkind\tdepth\tfunction\tmodule\tsite"),
				   view->has_values ? "\tvalues\n" : "\n"));
	view_read(view, &type, &events);
	close_events(&events);
}
