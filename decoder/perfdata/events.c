/* Event attributes, and the record trailers whose layout they give. */
#include "decoder/model/limits.h"
#include "decoder/perfdata/scan.h"

#define TRAILER_BITS                                                                               \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

int scan_event_type(struct scan *scan, struct cursor attr, struct cursor ids)
{
	struct event_type *type = arena_alloc(&scan->arena, sizeof(*type));
	struct perf_event_attr known = { 0 };
	size_t size = cursor_left(&attr);

	if (scan->event_types.count == EVENT_TYPES_MAX ||
	    scan->event_ids.count + cursor_left(&ids) / sizeof(uint64_t) > EVENT_IDS_MAX)
		return error_set(scan->error, PTTRACE_ELIMIT,
				 "%s is past the limit of %d events with %d ids",
				 scan->recording->path, EVENT_TYPES_MAX, EVENT_IDS_MAX);
	if (!type || !vec_push(&scan->event_types, type))
		return error_nomem(scan->error);
	memcpy(&known, attr.at, size < sizeof(known) ? size : sizeof(known));
	*type = (struct event_type){
		.pmu = known.type,
		.config = known.config,
		.trailer = known.sample_id_all ? known.sample_type & TRAILER_BITS : 0,
		.samples_aux = known.sample_type & PERF_SAMPLE_AUX,
		.excludes_user = known.exclude_user,
		.excludes_kernel = known.exclude_kernel,
	};
	while (cursor_left(&ids) >= sizeof(uint64_t))
		if (!map_put(&scan->event_ids, cursor_u64(&ids), type))
			return error_nomem(scan->error);
	return 0;
}

/* Events may differ in layout only if each ends its records with its identifier. */
static uint64_t trailer_layout(const struct scan *scan, const struct cursor *body)
{
	const struct event_type *first, *named;
	uint64_t id;

	if (!scan->event_types.count)
		return 0;
	first = scan->event_types.items[0];
	if (!(first->trailer & PERF_SAMPLE_IDENTIFIER) || cursor_left(body) < sizeof(id))
		return first->trailer;
	memcpy(&id, body->end - sizeof(id), sizeof(id));
	named = id ? map_get(&scan->event_ids, id) : NULL;
	return (named ? named : first)->trailer;
}

struct trailer scan_trailer(const struct scan *scan, struct cursor *body)
{
	uint64_t layout = trailer_layout(scan, body);
	size_t size = (size_t)__builtin_popcountll(layout) * sizeof(uint64_t);
	struct trailer trailer = { -1, -1, -1, 0 };
	struct cursor fields;

	if (size > cursor_left(body)) {
		body->failed = true;
		return trailer;
	}
	body->end -= size;
	fields = cursor_over(body->end, size);
	if (layout & PERF_SAMPLE_TID) {
		trailer.pid = (int32_t)cursor_u32(&fields);
		trailer.tid = (int32_t)cursor_u32(&fields);
	}
	if (layout & PERF_SAMPLE_TIME)
		trailer.time = cursor_u64(&fields);
	if (layout & PERF_SAMPLE_ID)
		cursor_take(&fields, sizeof(uint64_t));
	if (layout & PERF_SAMPLE_STREAM_ID)
		cursor_take(&fields, sizeof(uint64_t));
	if (layout & PERF_SAMPLE_CPU)
		trailer.cpu = (int32_t)cursor_u32(&fields);
	/* perf marks some records that it made up with a time of all ones. */
	if (trailer.time == UINT64_MAX)
		trailer.time = 0;
	return trailer;
}
