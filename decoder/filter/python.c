/* --python. The hook's calls of stubs become Python frames. Those take the place of the hook's own
 * functions, of the interpreter's, and of what the interpreter calls in the C library. */
#include "decoder/filter/python.h"

#include "decoder/filter/stage.h"
#include "decoder/log/reader.h"
#include "decoder/model/python.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#define TWO_RETURNS "\xc3\xc3"

enum origin {
	ORIGIN_UNKNOWN,
	ORIGIN_OTHER,
	ORIGIN_RUNTIME,
	ORIGIN_INTERPRETER,
	ORIGIN_HOOK,
	ORIGIN_STUB, /* plus its number */
};

/* What becomes of a native frame. */
enum fate {
	SHOWN,
	SHOWN_AS_CALL, /* it was a tail call from a frame that is not shown */
	IN_INTERPRETER,
	IN_HOOK,
};

struct python {
	struct stage stage;
	VEC(uint16_t) origins; /* by function */
	struct map names;      /* struct function, by number */
	bool has_names;
};

/* Two stacks side by side: the native frame at this depth, and the frame that is shown at it. */
struct level {
	uint8_t fate;

	bool is_python;
	bool has_ended; /* but native frames above it have not */
	uint16_t notes;
	uint32_t function;
	uint64_t start, cost;
};

struct python_thread {
	VEC(struct level) levels;
	uint32_t depth; /* of the frames that are shown */
	uint64_t cost;  /* the tracer's, up to the last stub */

	/* The event that the hook is reporting. After a gap, its start may be missing. */
	bool saw_its_start;
	uint16_t notes;
	uint64_t number;
};

bool is_c_runtime(const struct module *module)
{
	return module->flags & MODULE_LOADER || module->name[0] == '[' ||
	       !fnmatch("lib@(c|m|dl|rt|util|pthread|gcc_s|stdc++|c++|c++abi)[.-]*", module->name,
			FNM_EXTMATCH);
}

static unsigned find_origin(const struct function *function)
{
	struct module *module = function->module;
	struct code code;

	if (function->flags & FUNCTION_NO_CODE)
		return ORIGIN_OTHER;
	if (!fnmatch("@(python|python[0-9]*|libpython[0-9]*)", module->name, FNM_EXTMATCH))
		return ORIGIN_INTERPRETER;
	if (strcmp(module->name, PYTHON_HOOK_FILE) != 0)
		return is_c_runtime(module) ? ORIGIN_RUNTIME : ORIGIN_OTHER;
	if (module_code(module, function->entry, &code) && function->entry + 2 <= code.end &&
	    !memcmp(code.bytes + (function->entry - code.start), TWO_RETURNS, 2))
		return ORIGIN_STUB + function->entry % PYTHON_STUBS;
	return ORIGIN_HOOK;
}

/* ORIGIN_UNKNOWN if memory ran out. */
static inline unsigned origin_of(struct python *python, size_t id)
{
	if (id < python->origins.count && python->origins.items[id])
		return python->origins.items[id];
	if (!vec_extend(&python->origins, id + 1))
		return ORIGIN_UNKNOWN;
	return python->origins.items[id] = find_origin(
		       symbolizer_function(python->stage.context->recording->symbolizer, id));
}

/* @counts has each log's names so far, plus one. False if memory ran out. */
static bool read_names_in(struct python *python, const struct log_chunk *chunk, struct map *counts)
{
	const struct recording *recording = python->stage.context->recording;
	uintptr_t count = MAX((uintptr_t)map_get(counts, chunk->log), 1) - 1;
	uint8_t bytes[NOTE_PAYLOAD_MAX];
	struct pttrace_error ignored; /* the log's source meets it too */
	struct log_reader reader = { 0 };

	if (chunk->size <= sizeof(bytes) &&
	    !recording_read(recording, chunk->file_offset, bytes, chunk->size, &ignored))
		reader = log_reader_over(bytes, chunk->size);
	while (log_read(&reader) && count < (1 << PYTHON_NAME_BITS) - 1) {
		const struct function *function;

		if (reader.kind != LOG_RECORD_NAME)
			continue;
		function = symbolizer_named(recording->symbolizer, reader.name, reader.module,
					    *reader.file ? reader.file : NULL, reader.line);
		if (!function ||
		    !map_put(&python->names, (uint64_t)chunk->log << PYTHON_NAME_BITS | count++,
			     (void *)function))
			return false;
	}
	return map_put(counts, chunk->log, (void *)(count + 1));
}

/* NULL if memory ran out. */
static const struct function *name_of(struct python *python, uint64_t number)
{
	const struct recording *recording = python->stage.context->recording;
	const struct function *function;
	struct map counts = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && !python->has_names && i < recording->log_chunks.count; i++)
		ok = read_names_in(python, &recording->log_chunks.items[i], &counts);
	map_free(&counts);
	python->has_names = true;
	function = map_get(&python->names, number);
	return function || !ok ? function
			       : symbolizer_named(recording->symbolizer,
						  "[unknown Python function]", "", NULL, 0);
}

static bool emit(const struct python_thread *thread, struct pttrace_event event, event_list *out)
{
	event.depth = thread->depth;
	return vec_push(out, event);
}

static bool show_frame(struct python_thread *thread, const struct pttrace_event *enter,
		       bool is_python, event_list *out)
{
	struct level *level;

	if (!vec_extend(&thread->levels, (size_t)thread->depth + 1) || !emit(thread, *enter, out))
		return false;
	level = &thread->levels.items[thread->depth++];
	*level = (struct level){ level->fate,     is_python,   false,       enter->notes,
				 enter->function, enter->time, thread->cost };
	return true;
}

/* Closes the Python frames at the top: those that have ended, and with @notes all the others. */
static bool close_python(struct python_thread *thread, uint64_t time, uint16_t notes,
			 event_list *out)
{
	while (thread->depth) {
		const struct level *top = &thread->levels.items[thread->depth - 1];
		uint64_t length = time - top->start;

		if (!top->is_python || !(top->has_ended || notes))
			break;
		thread->depth--;
		if (!emit(thread,
			  (struct pttrace_event){
				  time,
				  { length - MIN(length, thread->cost - top->cost) },
				  .function = top->function,
				  .notes = top->notes | (top->has_ended ? 0 : notes),
				  .kind = PTTRACE_LEAVE },
			  out))
			return false;
	}
	return true;
}

/* Marks up to @count of the innermost Python frames. One that began unseen has none to mark. */
static void end_python(struct python_thread *thread, size_t count, uint16_t notes)
{
	for (size_t i = thread->depth; count && i--;) {
		struct level *level = &thread->levels.items[i];

		if (level->is_python && !level->has_ended) {
			level->has_ended = true;
			level->notes |= notes;
			count--;
		}
	}
}

static bool on_stub(struct python *python, struct python_thread *thread, unsigned stub,
		    const struct pttrace_event *call, event_list *out)
{
	unsigned digit = stub % STUB_DIGIT;
	struct pttrace_event event = { call->time, .notes = thread->notes };
	uint64_t number = thread->number << PYTHON_DIGIT_BITS | digit;
	const struct function *function;

	thread->cost = MAX(thread->cost, (uint64_t)call->value);
	if (stub - digit == STUB_DIGIT) {
		thread->number = number;
		return true;
	}
	if (stub >= STUB_NOTE && stub < STUB_LEAVE) {
		thread->notes |= 1 << digit & LOG_NOTES_KNOWN;
		return true;
	}
	thread->number = thread->notes = 0;
	if (stub >= STUB_LEAVE) {
		end_python(thread, 1, event.notes);
		return close_python(thread, event.time, 0, out);
	}
	function = name_of(python, number);
	if (!function)
		return false;
	event.function = function->id;
	if (stub < STUB_GAP)
		return show_frame(thread, &event, true, out);
	event.kind = PTTRACE_GAP;
	event.gap_reason = PTTRACE_GAP_EVENTS_LOST;
	return emit(thread, event, out);
}

static enum fate fate_of(unsigned origin, enum fate parent, uint16_t notes)
{
	if (notes & PTTRACE_SIGNAL)
		parent = SHOWN;
	if (origin >= ORIGIN_HOOK || parent == IN_HOOK)
		return IN_HOOK;
	if (origin == ORIGIN_INTERPRETER || (origin == ORIGIN_RUNTIME && parent == IN_INTERPRETER))
		return IN_INTERPRETER;
	return parent == IN_INTERPRETER ? SHOWN_AS_CALL : SHOWN;
}

static struct pttrace_event as_shown(const struct pttrace_event *event, enum fate fate)
{
	struct pttrace_event shown = *event;

	if (fate == SHOWN_AS_CALL)
		shown.notes &= ~PTTRACE_TAIL_CALL;
	return shown;
}

static bool on_enter(struct python *python, struct python_thread *thread,
		     const struct pttrace_event *event, event_list *out)
{
	unsigned origin = origin_of(python, event->function);
	struct pttrace_event shown;
	enum fate parent, fate;

	if (!origin || !vec_extend(&thread->levels, (size_t)event->depth + 1))
		return false;
	parent = event->depth ? thread->levels.items[event->depth - 1].fate : SHOWN;
	fate = fate_of(origin, parent, event->notes);
	thread->levels.items[event->depth].fate = fate;
	if (origin >= ORIGIN_STUB)
		return !thread->saw_its_start ||
		       on_stub(python, thread, origin - ORIGIN_STUB, event, out);
	if (fate == IN_HOOK && parent != IN_HOOK && !(event->notes & PTTRACE_NOT_A_CALL))
		thread->saw_its_start = true;
	if (fate >= IN_INTERPRETER)
		return true;
	shown = as_shown(event, fate);
	return show_frame(thread, &shown, false, out);
}

/* Python frames end with the native frame that is shown around them, or with the whole stack.
 * Python reports its own exceptions, so what else takes frames away is a switch of greenlets. */
static bool on_leave(struct python_thread *thread, const struct pttrace_event *event,
		     event_list *out)
{
	const uint16_t endings = PTTRACE_SUSPENDED | PTTRACE_NEVER_RETURNED | PTTRACE_LOST_IN_GAP;
	enum fate fate = thread->levels.items[event->depth].fate;

	if (fate >= IN_INTERPRETER && (event->depth || !(event->notes & endings)))
		return true;
	if (!close_python(thread, event->time,
			  event->notes & endings ? event->notes & endings : PTTRACE_SUSPENDED, out))
		return false;
	if (fate >= IN_INTERPRETER)
		return true;
	thread->depth--;
	return emit(thread, as_shown(event, fate), out) &&
	       close_python(thread, event->time, 0, out);
}

/* Any number of Python frames may have ended in it. Missing code, though, reports no event. */
static bool on_gap(struct python_thread *thread, const struct pttrace_event *gap, event_list *out)
{
	if (!emit(thread, *gap, out))
		return false;
	if (gap->gap_reason == PTTRACE_GAP_NO_CODE || gap->gap_reason == PTTRACE_GAP_EVENTS_LOST)
		return true;
	thread->saw_its_start = false;
	thread->number = thread->notes = 0;
	end_python(thread, SIZE_MAX, PTTRACE_LOST_IN_GAP | PTTRACE_UNCERTAIN);
	return close_python(thread, gap->time, 0, out);
}

static bool python_apply(struct stage *stage, void *thread, const struct pttrace_batch *batch,
			 event_list *out)
{
	bool ok = true;

	for (size_t i = 0; ok && i < batch->count; i++) {
		const struct pttrace_event *event = &batch->events[i];

		if (event->kind == PTTRACE_ENTER)
			ok = on_enter((struct python *)stage, thread, event, out);
		else if (event->kind == PTTRACE_LEAVE)
			ok = on_leave(thread, event, out);
		else if (event->kind == PTTRACE_GAP)
			ok = on_gap(thread, event, out);
		else if (event->kind == PTTRACE_MARKER && event->marker == MARKER_STACK_ENDS)
			ok = close_python(thread, event->time, PTTRACE_NEVER_RETURNED, out);
		else
			ok = emit(thread, *event, out);
	}
	return ok;
}

static bool python_needed(const struct recording *recording)
{
	return recording->has_python_stubs;
}

static void python_review(struct stage *stage, bool emptied, struct complaints *complaints)
{
	(void)stage;
	if (emptied)
		complain(complaints, "every call was made by the Python interpreter itself");
}

static void python_free(struct stage *stage)
{
	struct python *python = (struct python *)stage;

	vec_free(&python->origins);
	map_free(&python->names);
}

const struct stage_type python_stage = {
	.size = sizeof(struct python),
	.thread_size = sizeof(struct python_thread),
	.item_size = sizeof(struct level),
	.needed = python_needed,
	.apply = python_apply,
	.review = python_review,
	.free = python_free,
};
