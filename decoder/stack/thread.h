/* A thread's stack of frames, and the parts of the builder that change it:
 *   frames.c    opens and closes frames
 *   fast_path.c the fast loop for the common cases of calls.c
 *   prebuild.c  the same loop in workers, for the calls that begin and end within a job
 *   calls.c     calls, returns and tail calls, through PLT stubs and thunks
 *   kernel.c    stops and resumptions: system calls, signals, filter ranges, transactions
 *   nonlocal.c  longjmp and exceptions
 *   matching.c  finds the suspended stack that a thread goes on with
 *   switching.c suspends and resumes stacks
 *   recovery.c  gaps, and traces that begin mid-stack
 *   checkpoint.c copies of all threads, for seeking */
#pragma once

#include "decoder/stack/builder.h"

enum frame_flag {
	FRAME_TAIL = 1 << 0,   /* returns together with the frame below */
	FRAME_SILENT = 1 << 1, /* has no events */
	FRAME_STUB = 1 << 2, /* a PLT stub or thunk; it will become the function that it leads to */
	FRAME_LAZY = 1 << 3, /* a stub on its way to the loader */
	FRAME_HIDES = 1 << 4,    /* its children are silent: the loader is binding a symbol */
	FRAME_LOCAL = 1 << 5,    /* a call within a function, as in a retpoline */
	FRAME_SIGNAL = 1 << 6,   /* @ret is the place that was interrupted */
	FRAME_RESTORER = 1 << 7, /* on the way from a handler back to @ret */
	FRAME_NAMED = 1 << 8,    /* from BRANCH_OPEN */
	FRAME_KERNEL = 1 << 9,
	FRAME_SWITCHER = 1 << 10, /* its function switches stacks */
	FRAME_SETJMPS = 1 << 11,  /* it called setjmp from more than one site */
	FRAME_BOTTOM = 1 << 12,   /* frames[0], which stands for no frame */
	FRAME_UNWINDER = 1 << 13,
	FRAME_SCHEDULER = 1 << 14,
	FRAME_CONTINUES = 1 << 15, /* a call that began at @began; the fast path cannot close it */
};

/* How control came to a place that the innermost frame does not explain. */
enum arrival {
	ARRIVAL_JUMP,
	ARRIVAL_RETURN,
	ARRIVAL_FIRST_RETURN, /* of the first function on a stack, which has been closed */
	ARRIVAL_SEEN_BY_CALL, /* not known; a probe shows a call that was made from there */
};

struct frame {
	uint64_t start;
	const place_t *ret;  /* NULL where not known */
	const place_t *site; /* of the call or tail call */
	const struct function *function;
	union {
		const place_t *jump_target;  /* where its call of setjmp returns */
		const place_t *import;       /* in a stub: the jump through a GOT slot */
		const place_t *local_target; /* of a local call */
	};
	uint64_t sp;   /* where the return address lies; 0 where not known */
	uint64_t cost; /* the thread's, at @start */
	uint32_t id;   /* of the function as shown, which can be an alias */
	uint16_t notes;
	uint16_t flags;
	uint64_t began; /* with PTTRACE_SAME_CALL */
};

typedef VEC(struct frame) frame_list;

struct moment {
	uint64_t time, cost;
};

struct thread {
	struct builder *builder;
	struct pttrace_thread *shown; /* NULL until it has events */
	int32_t pid, tid;
	frame_list frames; /* never empty */
	uint32_t depth;    /* how many of them are not silent */
	uint64_t now;
	uint64_t pause_end;       /* of the last BRANCH_PAUSE */
	uint64_t cost;            /* of the tracer, up to @now */
	uint64_t sp;              /* of the branch at hand */
	struct moment last_event; /* only a stub below that event needs it exact */
	size_t stub_index;        /* see first_stub() */
	size_t guessed_catcher;   /* of the last exception whose frame was not known */
	bool is_in_stub;          /* as counted in the builder's totals */
	bool is_placed;           /* it is known which function runs */
	bool has_inherited;       /* its frames are its parent's, and have no events yet */
	bool is_new; /* its trace begins where it began or called exec, so it has no callers */
	bool has_exited;
	bool sees_all; /* its source shows every branch between functions, which probes do not */
	unsigned closed_early; /* named frames whose BRANCH_CLOSE is still to come */

	/* From BRANCH_VALUES. A return that ends tail calls can have several. */
	uint64_t values[8];
	unsigned value_count;

	bool is_stopped;
	const place_t *stopped_at;
	enum stop_kind stop_kind;
	uint64_t stop_time;

	bool in_gap;
	enum gap_kind gap_kind;
	const place_t *gap_reason; /* until the gap's event is out */
	enum pttrace_gap_reason gap_code;
	uint64_t gap_start;

	/* The innermost frames when the transaction began, and how many lay below them. */
	frame_list transaction;
	size_t transaction_base;

	struct contexts
		*outer_parts; /* the callers that a resumed stack may have; see switching.c */
};

/* A call that the lookahead has seen begin. */
struct inner_call {
	const place_t *ret, *to;
	uint64_t sp;
	bool is_local, is_signal, is_switch;
};

/* A stack that execution may have gone on with. */
struct candidate {
	const struct frame *frames;
	size_t count; /* up to and with the frame that goes on */
	struct context *context;
	size_t left, matches; /* for lookahead_choose() */
};

/* A return out of a frame that was open when the lookahead set out. */
struct outer_return {
	const place_t *to;
	uint64_t sp;
};

/* An import that leads to the start of an ordinary function. */
struct cached_import {
	const place_t *import, *to;
	uint32_t id;
};

enum {
	IMPORT_CACHE_BITS = 12,
	/* In a batch: few enough to stay in the cache until the view has read them. */
	EVENTS_WANTED = 640
};

/* An import lies in this slot or the next. */
static inline size_t import_cache_slot(const place_t *import)
{
	return ((uintptr_t)import * 0x9e3779b97f4a7c15U >> (65 - IMPORT_CACHE_BITS)) * 2;
}

struct builder {
	const struct recording *recording;
	struct places *places;
	const place_t *skipped_trace; /* the reason SKIPPED_TRACE */
	struct merge *merge;
	struct builder_totals totals;
	struct arena arena;
	bool failed; /* memory ran out */
	bool has_fast_path;

	struct map threads;  /* by tid */
	struct map contexts; /* by pid */
	struct map aliases;  /* by the place of the import */
	struct cached_import import_cache[1 << IMPORT_CACHE_BITS];
	VEC(struct pttrace_event) events;
	struct prebuilt_batch prebuilt;     /* in place of @events */
	VEC(struct pttrace_thread *) shown; /* by index; they outlast a seek */

	/* At the end of the trace: the threads still to close, the next one last. */
	bool is_ending;
	VEC(struct thread *) unfinished;

	/* Scratch space. */
	VEC(struct inner_call) inner;
	VEC(struct candidate) candidates;
	VEC(struct outer_return) chain;
};

static inline struct frame *top_of(const struct thread *thread)
{
	return &thread->frames.items[thread->frames.count - 1];
}

/* The outermost stub that has yet to reach its function, or NULL. */
static inline const struct frame *first_stub(const struct thread *thread)
{
	size_t index = thread->stub_index;

	return index < thread->frames.count && thread->frames.items[index].flags & FRAME_STUB
		       ? &thread->frames.items[index]
		       : NULL;
}

/* The frame that was called, of the chain of tail calls that ends in frames[@index]. */
static inline size_t chain_base(const struct frame *frames, size_t index)
{
	while (frames[index].flags & FRAME_TAIL)
		index--;
	return index;
}

static inline size_t top_base(const struct thread *thread)
{
	return chain_base(thread->frames.items, thread->frames.count - 1);
}

/* Whether a function can begin here. */
static inline bool may_be_entry(const place_t *place)
{
	return place->flags & (PLACE_ENTRY | FUNCTION_UNBOUNDED);
}

static inline bool is_stub(const place_t *place)
{
	return place->flags & (FUNCTION_PLT | FUNCTION_THUNK);
}

/* Whether the stack began with this frame, and not with callers that are unknown. */
static inline bool is_first_frame(const struct thread *thread, size_t index)
{
	const struct frame *frame = &thread->frames.items[index];

	return index == 1 && thread->frames.count > 1 && !frame->ret &&
	       !(frame->notes & PTTRACE_ENTERED_EARLIER);
}

static inline unsigned frame_flags_of(const struct function *function)
{
	return (function->flags & FUNCTION_SWITCHES_STACK ? FRAME_SWITCHER : 0) |
	       (function->flags & FUNCTION_UNWINDER ? FRAME_UNWINDER : 0) |
	       (function->flags & FUNCTION_SCHEDULER ? FRAME_SCHEDULER : 0);
}

static inline bool is_local_call(const struct branch *call)
{
	if (!call->to || !call->from || call->to->function != call->from->function)
		return false;
	/* A call within a PLT is a retpoline. A JVM enters its methods past their start. */
	return call->to->flags & FUNCTION_PLT ||
	       (!may_be_entry(call->to) && !(call->to->function->module->flags & MODULE_ANONYMOUS));
}

/* Sources leave out jumps within a function, unless they load the stack pointer. */
static inline bool throws_within_function(const place_t *site, const place_t *to)
{
	return site && to && site->function == to->function && !may_be_entry(to) && !is_stub(to);
}

/* frames.c */
void emit_event(struct thread *thread, struct pttrace_event event);
/* A frame that begins now, in the function around @place. */
struct frame frame_at(struct thread *thread, const place_t *place);
void open_frame(struct thread *thread, struct frame frame);
/* Opens copies of @frames, with @note in place of how they began. */
void reopen_frames(struct thread *thread, const struct frame *frames, size_t count, unsigned note);
/* Closes frames until @count are left. */
void close_frames(struct thread *thread, size_t count, unsigned notes);
bool same_frames(const struct frame *a, const struct frame *b);

/* builder.c */
void thread_free(struct thread *thread);
void free_threads(struct map *threads, struct map *contexts);

/* fast_path.c */
/* Whether the thread is in a state in which a call at the start of @batch just opens a frame. */
bool fast_path_applies(const struct thread *thread, const struct branch_batch *batch);
/* Takes up to @count branches off the batch, and returns how many. The builder's events need room
 * for EVENTS_WANTED more than that. */
size_t run_fast_path(struct thread *thread, struct branch_batch *batch, size_t count);

/* calls.c */
/* Lets the fast path take the branch before @import to @to, if that is an ordinary function. True
 * if this changed the cache. */
bool cache_import(struct builder *builder, const place_t *import, const place_t *to);
void on_call(struct thread *thread, const struct branch *branch);
void on_return(struct thread *thread, const struct branch *branch);
void on_jump(struct thread *thread, const struct branch *branch);
/* Whether the code at the target of a thunk's local call discards that call's return address, so
 * that its ret is a return. Otherwise it overwrites the address, and its ret is a jump. */
bool drops_return_address(const place_t *target);
/* Opens a frame for a function whose call was not seen. */
void enter_unseen(struct thread *thread, const place_t *to);
void tail_call(struct thread *thread, const place_t *site, const place_t *to,
	       const place_t *import);

/* kernel.c */
void on_stop(struct thread *thread, const struct branch *branch);
void on_resume(struct thread *thread, const place_t *to);
/* Whether the thread is stopped, and would go on at @to or run a handler there. */
bool can_resume_at(const struct thread *thread, const place_t *to);
void on_signal(struct thread *thread, const place_t *handler, const place_t *interrupted);
void on_transaction(struct thread *thread);
void on_abort(struct thread *thread, const place_t *to);

/* nonlocal.c */
/* Control reached @to, which may be NULL, in a way that the innermost frame does not explain. */
void arrive_at(struct thread *thread, const place_t *to, enum arrival how);
/* The innermost function has thrown to @to in its own code, which may be an outer call's. */
void catch_in_same_function(struct thread *thread, const place_t *to);
/* An unwinder has jumped to @to, and the function there does not tell which frame goes on. */
void catch_in_other_function(struct thread *thread, const place_t *to);
/* Whether frames[@index], of a suspended stack of @count frames, can be the one that has arrived.
 */
bool can_go_on_at(const struct thread *thread, const struct frame *frames, size_t index,
		  size_t count, const place_t *to, enum arrival how);
/* Whether the thread's innermost function could be running at @place, with the current sp. */
bool is_running_at(const struct thread *thread, const place_t *place);
/* Closes the frames that a probe's stack pointer shows to be gone: those below @sp. */
void unwind_below(struct thread *thread, uint64_t sp);

/* Whether @frame called setjmp from the site @to. */
bool called_setjmp_at(const struct frame *frame, const place_t *to);
bool add_candidate(struct thread *thread, const struct frame *frames, size_t count,
		   struct context *context);

/* matching.c; each is false if no context fits. */
/* Switches to the context that waits at @to with its return address at @sp. One may be unknown. */
bool resume_context(struct thread *thread, const place_t *to, uint64_t sp);
/* Switches to the context on top of which a function is entered, and leaves its last frame open. */
bool resume_below_entry(struct thread *thread, const place_t *returns_to);
/* Switches to a context and unwinds it to a frame that can go on at @to. */
bool resume_inside_context(struct thread *thread, const place_t *to, enum arrival how);

/* switching.c */
/* A scheduler is about to run: suspends the stack that has just switched to it, if any. */
void park_stack(struct thread *thread);
/* A stack has moved, so that the last of its @count frames has the stack pointer @sp. */
void move_frames(struct frame *frames, size_t count, uint64_t sp);
/* Switches to a stack that is not known. */
void suspend_stack(struct thread *thread);
/* Whether @function is among the callers that the running stack may have, but does not show. */
bool may_be_caller(const struct thread *thread, const struct function *function);

/* recovery.c */
void on_gap(struct thread *thread, const struct branch *branch);
/* Yields the gap's event, if that is still to do. */
void show_gap(struct thread *thread);
/* Finds the frames in which execution goes on at @place, after a gap or with none known. */
void recover(struct thread *thread, const place_t *place);
/* The same for a probe hit, before it is applied. */
void recover_for_probe(struct thread *thread, const struct branch *branch);
