/* Perfetto's protobuf format. Each thread is a sequence of packets with its own interned names
 * and default track. Markers, gaps and off-CPU time do not nest with calls, so they have tracks
 * of their own. */
#include "perfetto.pb-c.h"
#include "src/view/names.h"
#include "src/view/text.h"
#include "src/view/timeline.h"
#include "src/view/values.h"

#define SET(field, value) .has_##field = true, .field = (value)
#define MESSAGE(name) .base = PROTOBUF_C_MESSAGE_INIT(&perfetto__##name##__descriptor)
#define BEGIN PERFETTO__EVENT_TYPE__TYPE_SLICE_BEGIN
#define END PERFETTO__EVENT_TYPE__TYPE_SLICE_END
#define INSTANT PERFETTO__EVENT_TYPE__TYPE_INSTANT
#define COUNTER PERFETTO__EVENT_TYPE__TYPE_COUNTER
#define STATE_CLEARED PERFETTO__SEQUENCE_FLAGS__SEQ_INCREMENTAL_STATE_CLEARED
#define NEEDS_STATE PERFETTO__SEQUENCE_FLAGS__SEQ_NEEDS_INCREMENTAL_STATE

/* The keys of Trace.packet and TracePacket.timestamp, as they are encoded. */
#define PACKET_KEY 0x0a
#define TIMESTAMP_KEY 0x40

/* Slices on one track must nest, so intervals that overlap are spread over this many tracks. */
#define WAIT_TRACKS 8

enum track_kind {
	TRACK_THREAD = 1,
	TRACK_PROCESS,
	TRACK_SPANS,
	TRACK_WAITS,
	TRACK_COUNTER,
	TRACK_ASYNC,
	TRACK_ENGINE,
};

struct sequence {
	const struct pttrace_thread *thread;
	uint32_t id;
	const struct label *fields; /* packed once: the fields that every packet of it has */
	VEC(bool) interned;         /* by symbol */
	size_t open_spans;
	struct depth_limit depth;
	uint64_t wait_track_ends[WAIT_TRACKS];
};

struct perfetto {
	struct view *view;
	struct map frames;    /* the track_event field, by site, symbol and notes */
	struct map described; /* tracks */
	struct map sites;     /* their numbers, from 1 */
	VEC(struct sequence) sequences;
};

static uint64_t track_id(enum track_kind kind, uint64_t number)
{
	return number << 3 | kind;
}

/* Lasts until the next use of the scratch space. */
static char *string(struct view *view, const char *text)
{
	*put_name(view, view->scratch, text, QUOTE_TEXT) = '\0';
	return view->scratch;
}

static void print_packet(struct view *view, uint32_t sequence, Perfetto__TracePacket packet)
{
	Perfetto__TracePacket *packets = &packet;
	Perfetto__Trace trace = { MESSAGE(trace), .n_packet = 1, .packet = &packets };

	packet.base.descriptor = &perfetto__trace_packet__descriptor;
	packet.has_trusted_packet_sequence_id = true;
	packet.trusted_packet_sequence_id = sequence;
	view_commit(view, view->at + perfetto__trace__pack(&trace, (uint8_t *)view->at));
}

static void print_track(struct view *view, uint32_t sequence, Perfetto__TrackDescriptor track)
{
	track.base.descriptor = &perfetto__track_descriptor__descriptor;
	print_packet(view, sequence, (Perfetto__TracePacket){ .track_descriptor = &track });
}

static void print_event(struct view *view, uint32_t sequence, uint64_t time,
			Perfetto__TrackEvent event)
{
	event.base.descriptor = &perfetto__track_event__descriptor;
	print_packet(view, sequence,
		     (Perfetto__TracePacket){ SET(timestamp, view_elapsed(view, time)),
					      .track_event = &event });
}

/* Whether @track still needs its descriptor; the caller then writes it. */
static bool is_new(struct perfetto *out, uint64_t track)
{
	return !map_get(&out->described, track) &&
	       view_got(out->view, map_put(&out->described, track, out));
}

static uint64_t process_track(const struct sequence *sequence)
{
	return track_id(TRACK_PROCESS, (uint32_t)sequence->thread->pid);
}

static uint64_t thread_track(const struct sequence *sequence)
{
	return track_id(TRACK_THREAD, sequence->id);
}

static void describe_thread(struct perfetto *out, const struct sequence *sequence)
{
	const struct pttrace_thread *thread = sequence->thread;
	char *name = string(out->view, thread->name);
	Perfetto__TrackEventDefaults track = { MESSAGE(track_event_defaults),
					       SET(track_uuid, thread_track(sequence)) };
	Perfetto__TracePacketDefaults defaults = { MESSAGE(trace_packet_defaults),
						   .track_event_defaults = &track };
	Perfetto__ProcessDescriptor process = { MESSAGE(process_descriptor),
						SET(pid, timeline_id(thread->pid)),
						.process_name = name };
	Perfetto__ThreadDescriptor about = { MESSAGE(thread_descriptor),
					     SET(pid, timeline_id(thread->pid)),
					     SET(tid, timeline_id(thread->tid)),
					     .thread_name = name };

	print_packet(out->view, sequence->id,
		     (Perfetto__TracePacket){ SET(sequence_flags, STATE_CLEARED),
					      .trace_packet_defaults = &defaults });
	if (is_new(out, process_track(sequence)))
		print_track(out->view, sequence->id,
			    (Perfetto__TrackDescriptor){ SET(uuid, process_track(sequence)),
							 .process = &process });
	print_track(
		out->view, sequence->id,
		(Perfetto__TrackDescriptor){ SET(uuid, thread_track(sequence)), .thread = &about });
}

/* Fields can be packed apart and joined later, since their order is free. */
/* Returns their end, in the scratch space. */
static char *pack_in_scratch(struct view *view, Perfetto__TracePacket packet)
{
	packet.base.descriptor = &perfetto__trace_packet__descriptor;
	return view->scratch + perfetto__trace_packet__pack(&packet, (uint8_t *)view->scratch);
}

static const struct label *pack_fields(struct view *view, Perfetto__TracePacket packet)
{
	return label_keep(view, pack_in_scratch(view, packet));
}

static struct sequence *sequence_of(struct perfetto *out, const struct pttrace_thread *thread)
{
	struct sequence *sequence;

	if (!view_reach(out->view, &out->sequences, thread->index))
		return NULL;
	sequence = &out->sequences.items[thread->index];
	if (!sequence->thread) {
		/* The first sequence holds only the engine's name. */
		*sequence = (struct sequence){ thread, thread->index + 2 };
		sequence->fields = pack_fields(
			out->view,
			(Perfetto__TracePacket){ SET(trusted_packet_sequence_id, sequence->id),
						 SET(sequence_flags, NEEDS_STATE) });
		describe_thread(out, sequence);
	}
	return sequence;
}

static void intern(struct view *view, struct sequence *sequence, const struct symbol *symbol)
{
	Perfetto__EventName name = { MESSAGE(event_name), SET(iid, symbol->index + 1),
				     .name = string(view, symbol->function.name) };
	Perfetto__InternedData data = { MESSAGE(interned_data), .event_names = &name };

	if (!view_reach(view, &sequence->interned, symbol->index))
		return;
	sequence->interned.items[symbol->index] = true;
	print_packet(view, sequence->id,
		     (Perfetto__TracePacket){ SET(sequence_flags, NEEDS_STATE),
					      .interned_data = &data });
}

/* @symbol is NULL for a leave event, and @site and @values where none is wanted. */
static char *pack_frame(struct view *view, const struct symbol *symbol, unsigned notes,
			const struct pttrace_site *site, Perfetto__DebugAnnotation *values)
{
	struct pttrace_location location = { 0 };
	char text[128];
	Perfetto__DebugAnnotation how = { MESSAGE(debug_annotation),
					  .name = symbol ? "began" : "ended",
					  .string_value = text };
	Perfetto__DebugAnnotation where = { MESSAGE(debug_annotation), .name = "site" };
	Perfetto__DebugAnnotation *annotations[3];
	Perfetto__TrackEvent event = { MESSAGE(track_event), SET(type, symbol ? BEGIN : END),
				       .debug_annotations = annotations };

	event.has_name_iid = symbol != NULL;
	event.name_iid = symbol ? symbol->index + 1 : 0;
	*put_notes(text, notes, ", ") = '\0';
	if (notes)
		annotations[event.n_debug_annotations++] = &how;
	if (site)
		location = pttrace_locate(view->trace, site, true);
	if (location.file) {
		/* Packing fills the first half of the scratch space. */
		where.string_value = view->scratch + LINE_ROOM / 2;
		*put_place(view, where.string_value, location.file, location.line, QUOTE_TEXT) =
			'\0';
		annotations[event.n_debug_annotations++] = &where;
	}
	if (values)
		annotations[event.n_debug_annotations++] = values;
	return pack_in_scratch(view, (Perfetto__TracePacket){ .track_event = &event });
}

static uint64_t site_number(struct perfetto *out, const struct pttrace_site *site)
{
	uintptr_t number = (uintptr_t)map_get(&out->sites, (uintptr_t)site);

	if (!number) {
		number = out->sites.count + 1;
		view_got(out->view, map_put(&out->sites, (uintptr_t)site, (void *)number));
	}
	return number;
}

/* The key has 26 bits for the symbol and 27 for the site: more than memory could hold. */
static inline const struct label *frame_fields(struct perfetto *out, const struct symbol *symbol,
					       unsigned notes, const struct pttrace_site *site)
{
	uint64_t key = (uint64_t)notes << 53 | (symbol ? symbol->index + 1 : 0);
	const struct label *fields;

	if (site)
		key |= site_number(out, site) << 26;
	fields = map_get(&out->frames, key);
	if (!fields) {
		fields = label_keep(out->view, pack_frame(out->view, symbol, notes, site, NULL));
		view_got(out->view, map_put(&out->frames, key, (void *)fields));
	}
	return fields;
}

static inline char *put_varint(char *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (char)(value | 0x80);
	*at++ = (char)value;
	return at;
}

/* The one hot path: only the time is encoded here, around fields that were packed before. */
/* Returns the size of its fields, which are left in the scratch space. */
static size_t pack_with_values(struct view *view, const struct symbol *symbol,
			       const struct pttrace_site *site, const struct pttrace_event *event)
{
	char text[PTTRACE_VALUES_MAX];
	Perfetto__DebugAnnotation values = { MESSAGE(debug_annotation),
					     .name = (char *)values_key(event),
					     .string_value = text };

	pttrace_values(view->trace, event, text, sizeof(text));
	return pack_frame(view, symbol, own_notes(event), site, &values) - view->scratch;
}

static inline void print_frame(struct perfetto *out, struct sequence *sequence,
			       const struct pttrace_event *event)
{
	struct view *view = out->view;
	uint64_t time = view_elapsed(view, event->time);
	size_t time_size = 1 + (70 - __builtin_clzll(time | 1)) / 7;
	const struct pttrace_site *site = NULL;
	const struct label *fields;
	const struct symbol *symbol = NULL;
	size_t size;
	char *at;

	if (event->kind == PTTRACE_ENTER) {
		symbol = view_symbol(view, event->function);
		if (symbol->index >= sequence->interned.count ||
		    !sequence->interned.items[symbol->index])
			intern(view, sequence, symbol);
		if (view->options->srcline)
			site = event->site;
	}
	fields = has_values(event) ? NULL : frame_fields(out, symbol, own_notes(event), site);
	size = fields ? fields->size : pack_with_values(view, symbol, site, event);
	at = view->at;
	*at++ = PACKET_KEY;
	at = put_varint(at, time_size + sequence->fields->size + size);
	*at++ = TIMESTAMP_KEY;
	at = put_label(put_varint(at, time), sequence->fields);
	view_commit(view, fields ? put_label(at, fields) : mempcpy(at, view->scratch, size));
}

static uint64_t side_track(struct perfetto *out, const struct sequence *sequence, uint64_t track,
			   const char *name)
{
	if (is_new(out, track))
		print_track(out->view, sequence->id,
			    (Perfetto__TrackDescriptor){ SET(uuid, track),
							 SET(parent_uuid, thread_track(sequence)),
							 .name = (char *)name });
	return track;
}

static void print_slice(struct view *view, const struct sequence *sequence, uint64_t track,
			uint64_t time, Perfetto__EventType type, const char *name)
{
	print_event(view, sequence->id, time,
		    (Perfetto__TrackEvent){ SET(type, type), SET(track_uuid, track),
					    .name = type == END ? NULL : string(view, name) });
}

/* A gap, a wait or a kernel section, on the first track that is free when it begins. */
static void print_interval(struct perfetto *out, struct sequence *sequence,
			   const struct pttrace_event *event, const char *name)
{
	uint64_t start = interval_start(event), track;
	size_t index = 0;

	while (index + 1 < WAIT_TRACKS && sequence->wait_track_ends[index] > start)
		index++;
	sequence->wait_track_ends[index] = event->time;
	track = side_track(out, sequence,
			   track_id(TRACK_WAITS, (uint64_t)sequence->id * WAIT_TRACKS + index),
			   "waits and gaps");
	print_slice(out->view, sequence, track, start, BEGIN, name);
	print_slice(out->view, sequence, track, event->time, END, name);
}

/* Counters and async spans belong to the process. */
static void print_process_marker(struct perfetto *out, const struct sequence *sequence,
				 const struct pttrace_event *event, const struct symbol *symbol)
{
	struct view *view = out->view;
	uint64_t number = (uint64_t)symbol->index << 32 | (uint32_t)sequence->thread->pid;
	Perfetto__CounterDescriptor counter = { MESSAGE(counter_descriptor) };
	Perfetto__TrackDescriptor track = { SET(uuid, track_id(TRACK_COUNTER, number)),
					    SET(parent_uuid, process_track(sequence)),
					    .name = string(view, symbol->function.name) };

	if (event->marker == PTTRACE_MARKER_COUNTER) {
		track.counter = &counter;
		if (is_new(out, track.uuid))
			print_track(view, sequence->id, track);
		print_event(view, sequence->id, event->time,
			    (Perfetto__TrackEvent){ SET(type, COUNTER), SET(track_uuid, track.uuid),
						    SET(counter_value, event->value) });
		return;
	}
	/* There is no bound on cookies, so these tracks are described each time, not remembered. */
	track.uuid = track_id(TRACK_ASYNC, number * 0x9e3779b97f4a7c15U + event->value);
	print_track(view, sequence->id, track);
	print_slice(view, sequence, track.uuid, event->time,
		    event->marker == PTTRACE_MARKER_ASYNC_BEGIN ? BEGIN : END,
		    symbol->function.name);
}

static void print_marker(struct perfetto *out, struct sequence *sequence,
			 const struct pttrace_event *event)
{
	const struct symbol *symbol = view_symbol(out->view, event->function);
	const char *name = symbol->function.name;
	bool ends = view_is_span_end(event);

	if (marker_has_value(event->marker)) {
		print_process_marker(out, sequence, event, symbol);
	} else if (event->marker == PTTRACE_MARKER_TEXT || view_is_crash(event)) {
		print_slice(out->view, sequence, thread_track(sequence), event->time, INSTANT,
			    name);
	} else if (ends && (view_is_section(symbol) || !sequence->open_spans)) {
		print_interval(out, sequence, event, name);
	} else {
		uint64_t track =
			side_track(out, sequence, track_id(TRACK_SPANS, sequence->id), "spans");
		size_t depth = ends ? --sequence->open_spans : sequence->open_spans++;

		if (depth < TIMELINE_LEVELS)
			print_slice(out->view, sequence, track, event->time, ends ? END : BEGIN,
				    name);
		else
			sequence->depth.left_out += ends;
	}
}

static inline void print_if_shallow(struct perfetto *out, struct sequence *sequence,
				    const struct pttrace_event *event)
{
	enum depth_action action = limit_depth(&sequence->depth, event);

	if (action == FRAME_KEPT)
		print_frame(out, sequence, event);
	else if (action == FRAME_TO_MARK)
		print_slice(out->view, sequence, thread_track(sequence), event->time, INSTANT,
			    TIMELINE_TOO_DEEP);
}

static void print_batch(struct perfetto *out, struct sequence *sequence,
			const struct pttrace_batch *batch)
{
	struct interval_name name;

	for (size_t i = 0; i < batch->count; i++) {
		const struct pttrace_event *event = &batch->events[i];

		if (event->kind <= PTTRACE_LEAVE)
			print_if_shallow(out, sequence, event);
		else if (event->kind == PTTRACE_MARKER)
			print_marker(out, sequence, event);
		else
			print_interval(out, sequence, event,
				       name_interval(out->view, event, &name));
	}
}

static void print_engine(struct view *view)
{
	print_track(
		view, 1,
		(Perfetto__TrackDescriptor){ SET(uuid, TRACK_ENGINE), .name = "pttrace engine" });
	print_event(
		view, 1, 0,
		(Perfetto__TrackEvent){ SET(type, INSTANT), SET(track_uuid, TRACK_ENGINE),
					.name = string(view, describe_engine(view->trace).text) });
}

void view_perfetto(struct view *view)
{
	struct perfetto out = { view };
	struct pttrace_batch batch;
	struct sequence *sequence;
	uint64_t left_out = 0;

	if (!view_needs_times(view, TIMELINE_NEEDS_TIMES))
		return;
	print_engine(view);
	while (view_next(view, &batch) && (sequence = sequence_of(&out, batch.thread)))
		print_batch(&out, sequence, &batch);
	for (size_t i = 0; i < out.sequences.count; i++) {
		left_out += out.sequences.items[i].depth.left_out;
		vec_free(&out.sequences.items[i].interned);
	}
	timeline_say_left_out(view, left_out);
	vec_free(&out.sequences);
	map_free(&out.frames);
	map_free(&out.described);
	map_free(&out.sites);
}
