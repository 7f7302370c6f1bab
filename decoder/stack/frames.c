#include "decoder/model/python.h"
#include "decoder/model/values.h"
#include "decoder/stack/thread.h"

#include <string.h>

void emit_event(struct thread *thread, struct pttrace_event event)
{
	thread->last_event = (struct moment){ thread->now, thread->cost };
	event.depth = thread->depth;
	if (!vec_push(&thread->builder->events, event))
		thread->builder->failed = true;
}

struct frame frame_at(struct thread *thread, const place_t *place)
{
	const struct function *function = place->function;

	return (struct frame){
		.start = thread->now,
		.function = function,
		.sp = thread->sp,
		.id = function->id,
		.flags = frame_flags_of(function),
	};
}

static void cut_off(struct thread *thread, struct frame *frame)
{
	struct branch gap = { .to = place_printf(thread->builder->places,
						 "the stack is deeper than %d frames", DEPTH_MAX) };

	if (!gap.to) {
		thread->builder->failed = true;
		return;
	}
	on_gap(thread, &gap);
	thread->gap_code = PTTRACE_GAP_TOO_DEEP;
	show_gap(thread);
	close_frames(thread, 1, PTTRACE_LOST_IN_GAP);
	thread->in_gap = false;
	frame->flags &= ~FRAME_TAIL;
}

static float call_age(const struct frame *frame)
{
	return frame->notes & PTTRACE_SAME_CALL ? (float)(frame->start - frame->began) : 0;
}

static void emit_frame_event(struct thread *thread, const struct frame *frame,
			     struct pttrace_event event)
{
	for (unsigned i = 0; i < thread->value_count; i++)
		values_attach(thread->builder->recording, thread->values[i], frame->function,
			      &event);
	emit_event(thread, event);
}

/* The filter makes Python frames of the calls of stubs, and needs the cost at each. */
static uint64_t cost_for_stub(const struct thread *thread, const struct frame *frame)
{
	const struct function *function = frame->function;

	if (!thread->builder->recording->has_python_stubs || !function ||
	    !(function->flags & FUNCTION_UNBOUNDED))
		return 0;
	return strcmp(function->module->name, PYTHON_HOOK_FILE) ? 0 : frame->cost;
}

void open_frame(struct thread *thread, struct frame frame)
{
	if (thread->frames.count > DEPTH_MAX)
		cut_off(thread, &frame);
	if (top_of(thread)->flags & FRAME_HIDES && !(frame.flags & (FRAME_SIGNAL | FRAME_NAMED)))
		frame.flags |= FRAME_HIDES | FRAME_SILENT;
	/* A call through a stub began with the stub, but cannot be entered before other events. */
	if (frame.start == thread->now) {
		frame.cost = thread->cost;
	} else if (frame.start < thread->last_event.time) {
		frame.start = thread->last_event.time;
		frame.cost = thread->last_event.cost;
	}
	if (frame.flags & FRAME_STUB && !first_stub(thread))
		thread->stub_index = thread->frames.count;
	if (!vec_push(&thread->frames, frame)) {
		thread->builder->failed = true;
		return;
	}
	if (frame.flags & FRAME_SILENT)
		return;
	emit_frame_event(thread, &frame,
			 (struct pttrace_event){ frame.start,
						 { cost_for_stub(thread, &frame) },
						 .site = frame.site,
						 .function = frame.id,
						 .notes = frame.notes,
						 .kind = PTTRACE_ENTER,
						 .call_age = call_age(&frame) });
	thread->depth++;
}

void reopen_frames(struct thread *thread, const struct frame *frames, size_t count, unsigned note)
{
	for (size_t i = 0; i < count; i++) {
		struct frame frame = frames[i];

		frame.start = thread->now;
		frame.notes = note;
		open_frame(thread, frame);
	}
}

void close_frames(struct thread *thread, size_t count, unsigned notes)
{
	while (thread->frames.count > count && thread->frames.count > 1) {
		const struct frame *frame = &thread->frames.items[--thread->frames.count];

		if (frame->flags & FRAME_SILENT)
			continue;
		thread->depth--;
		emit_frame_event(thread, frame,
				 (struct pttrace_event){ thread->now,
							 { thread->now - frame->start -
							   (thread->cost - frame->cost) },
							 frame->site,
							 frame->id,
							 .notes = frame->notes | notes,
							 .kind = PTTRACE_LEAVE,
							 .call_age = call_age(frame) });
	}
}

bool same_frames(const struct frame *a, const struct frame *b)
{
	return a->id == b->id && a->ret == b->ret && a->site == b->site && a->sp == b->sp &&
	       a->flags == b->flags && a->jump_target == b->jump_target;
}
