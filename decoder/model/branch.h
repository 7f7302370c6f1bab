/* What every source yields and the stack builder takes. */
#pragma once

#include "decoder/model/place.h"

/* @from is the place after the branch instruction. Probes leave out what they do not know,
 * and @to is NULL where there is no code to read. */
enum branch_kind {
	BRANCH_CALL,          /* to @to, returning to @from */
	BRANCH_RETURN,        /* to @to */
	BRANCH_JUMP,          /* direct, into another function */
	BRANCH_JUMP_INDIRECT, /* into another function, or to an exception's handler */
	BRANCH_CALL_IMPORT,   /* a call through a GOT slot that module_import() can name */
	BRANCH_JUMP_IMPORT,

	BRANCH_STOP,   /* into the kernel, or out of the traced range; expected back at @from */
	BRANCH_RESUME, /* at @to */
	BRANCH_SIGNAL, /* the handler @to began, for a source that can tell */
	BRANCH_GAP, /* @to names the reason; @detail is an enum gap_kind; @from is the last place */
	BRANCH_TRANSACTION, /* a hardware transaction began */
	BRANCH_ABORT,       /* it was undone, and execution goes on at @to */

	/* Frames that a source knows by name: Python, kernel functions, marker spans. */
	BRANCH_OPEN,  /* @to, called at @from, with @notes */
	BRANCH_CLOSE, /* the innermost one, or if @to is given, that one; with @notes */

	BRANCH_MARKER, /* @to is the text, @detail an enum pttrace_marker_kind, @value its number */
	BRANCH_OFF_CPU, /* for the @value nanoseconds before */
	BRANCH_FORK,    /* @value is the new process's id */
	BRANCH_EXEC,
	BRANCH_EXIT,
	BRANCH_START,  /* of a new thread */
	BRANCH_VALUES, /* for the call or return that comes next; @value is a values_reference() */
	BRANCH_COST,   /* @value nanoseconds of the innermost frame were the tracer's own */
	BRANCH_PAUSE,  /* the tracer works until the time @value; being off the CPU then is its own
			*/
};

/* The @detail of a stop. The branch that left a filter range has STOP_FILTERED as well. */
enum stop_kind {
	STOP_INTERRUPT,
	STOP_SYSCALL,
	STOP_FAR, /* a far call, jump or return */
	STOP_FILTERED,
	STOP_SKIPPED, /* only of a jump: to a function that gets no frame */
};

enum gap_kind {
	GAP_LOST,        /* anything may have happened */
	GAP_NO_CODE,     /* control went into code that cannot be read */
	GAP_EVENTS_LOST, /* markers or kernel events were lost; the frames are as they were */
};

/* The @detail of a BRANCH_OPEN. */
enum open_kind {
	OPEN_USER,
	OPEN_KERNEL,
};

struct branch {
	uint64_t time;
	union {
		const place_t *from;
		int64_t value;
	};
	const place_t *to;
	uint8_t kind; /* enum branch_kind */
	uint8_t detail;
	uint16_t notes; /* enum pttrace_note */
	/* The tracer's own nanoseconds, of those since the thread's branch before. Durations leave
	 * them out. */
	uint32_t cost;
};

/* Whole calls in a row, whose events a worker has built; see decoder/stack/prebuild.c. */
struct prebuilt {
	const struct branch *branches;
	struct pttrace_event *events;
	uint32_t branch_count, event_count;
	uint32_t depth; /* that the events give the outermost calls */
	uint64_t start_time, end_time, cost;
};

/* Consecutive branches of one thread. */
struct branch_batch {
	int32_t pid, tid;
	const struct branch *branches;
	size_t count;
	/* NULL, or the stack pointer for each branch (0 where not known): for a call, a signal or a
	 * jump as it is at @to, and for a return as it is at the ret instruction. A frame's call
	 * and return thus have the same one: where its return address lies. */
	const uint64_t *stack_pointers;

	struct job *job; /* that holds the branches, if one does */
	/* NULL, or the job's first prebuilt calls that begin no earlier than @branches. */
	const struct prebuilt *prebuilt;
};

static inline void batch_drop(struct branch_batch *batch, size_t count)
{
	batch->branches += count;
	batch->count -= count;
	if (batch->stack_pointers)
		batch->stack_pointers += count;
	while (batch->prebuilt && batch->prebuilt->branches < batch->branches)
		batch->prebuilt++;
}
