#include "decoder/text/atrace.h"
#include "src/record/kernel/converter.h"

static void end_span(struct converter *converter, struct kernel_thread *thread, uint64_t time)
{
	struct kernel_span span = thread->spans.items[--thread->spans.count];
	struct log_branch end = { time, .to = span.key, .value = (int64_t)(time - span.time),
				  .kind = BRANCH_MARKER, .detail = PTTRACE_MARKER_END };

	if (converter->plan->spans_are_frames)
		end = (struct log_branch){ time, .kind = BRANCH_CLOSE };
	converter_emit(converter, thread, end);
}

bool markers_take(struct converter *converter, struct kernel_thread *thread,
		  const struct kernel_event *event)
{
	struct atrace_marker marker = atrace_parse(event->data, event->size);
	struct log_branch branch = { event->time, .kind = BRANCH_MARKER };

	converter->marker_count++;
	if (marker.kind == PTTRACE_MARKER_END && thread->spans.count) {
		end_span(converter, thread, event->time);
		return true;
	}
	if (marker.kind == PTTRACE_MARKER_END)
		marker = atrace_parse(ATRACE_STRAY_END, strlen(ATRACE_STRAY_END));
	branch.to = converter_name(converter, marker.text, marker.size, "");
	branch.value = marker.value;
	if (marker.kind == PTTRACE_MARKER_BEGIN && converter->plan->spans_are_frames)
		branch.kind = BRANCH_OPEN;
	else
		branch.detail = marker.kind;
	converter_emit(converter, thread, branch);
	return marker.kind != PTTRACE_MARKER_BEGIN ||
	       vec_push(&thread->spans, (struct kernel_span){ event->time, branch.to });
}

/* An end does not say which span it belongs to, so none can be trusted to outlast a gap. */
void markers_lose(struct converter *converter, struct kernel_thread *thread, uint64_t time)
{
	for (; thread->spans.count; thread->spans.count--)
		if (converter->plan->spans_are_frames)
			converter_emit(converter, thread,
				       (struct log_branch){ time, .notes = PTTRACE_LOST_IN_GAP,
							    .kind = BRANCH_CLOSE });
}
