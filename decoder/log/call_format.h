/* The call log: what the translate engine writes. docs/format.md describes it byte by byte.
 *
 * Translated code writes these bytes itself, so they are few and cheap to make. A branch is the
 * number of its edge, and a return from the innermost call is one tag. Each chunk belongs to one
 * thread and needs nothing from the others, but for the edges of its process. */
#pragma once

#include <stdint.h>

/* The payload of a NOTE_CALLS, whose id numbers the thread's log. Samples follow, then records. */
struct call_chunk {
	uint64_t ticks;    /* the TSC when it began */
	uint32_t image;    /* whose edges it uses */
	uint32_t sequence; /* from 1. A later chunk replaces one with the same number. */
	int32_t pid, tid;
	uint32_t sample_count;
	uint32_t flags;
};

enum call_chunk_flag {
	CALL_CHUNK_COARSE = 1 << 0, /* calls and returns have no stamps */
};

/* The TSC at a moment when the records had reached @offset. */
struct call_sample {
	uint64_t ticks;
	uint32_t offset, reserved;
};

/* A stamp is one byte: bits 2 to 9 of the TSC. CALL_TIME comes first where that could wrap. */
#define CALL_STAMP_SHIFT 2

enum call_tag {
	CALL_RETURN,         /* from the innermost call of this chunk */
	CALL_RETURN_STAMPED, /* the same, and a stamp */
	CALL_RESUME,         /* from the last system call; a stamp */
	CALL_TIME,           /* the TSC, in 8 bytes */
	CALL_PAUSE,          /* the same, where the time since the last one was the tracer's own */
	CALL_DROP,           /* 2 bytes: so many of the innermost calls get no CALL_RETURN */
	CALL_STACK,  /* 2 bytes: a count; then the stack pointers of so many innermost calls */
	CALL_BRANCH, /* an enum call_branch; then an address and the stack pointer */
	CALL_GAP,    /* the reason, ending in NUL */
	CALL_VALUES, /* after a call or before a return, as symbolize/values/capture.h has them */

	/* The first byte of an edge's number holds the high bits, and says how many bytes follow.
	 */
	CALL_EDGE_2 = 16,
	CALL_EDGE_3 = 240,
	CALL_EDGE_4 = 248,
};

#define CALL_EDGES_2 ((uint32_t)(CALL_EDGE_3 - CALL_EDGE_2) << 8)
#define CALL_EDGES_3 ((uint32_t)(CALL_EDGE_4 - CALL_EDGE_3) << 16)
#define CALL_EDGES_MAX ((uint32_t)(256 - CALL_EDGE_4) << 24)

/* The most calls that a chunk has open. */
#define CALL_DEPTH_MAX 1024

enum call_branch {
	CALL_BRANCH_RETURN,
	CALL_BRANCH_JUMP,   /* a signal handler changed where the thread goes on */
	CALL_BRANCH_SIGNAL, /* to its handler */
	CALL_BRANCH_STOP,   /* a system call, with the address after it */
	CALL_BRANCH_RESUME,
};

enum call_edge_kind {
	EDGE_CALL,
	EDGE_JUMP, /* direct, into another function */
	EDGE_JUMP_INDIRECT,
	EDGE_SYSCALL,
};

/* What follows an edge's number in a chunk, in this order, and what else there is to know. */
enum call_edge_flag {
	EDGE_STAMPED = 1 << 0,
	EDGE_HAS_STACK = 1 << 1, /* the stack pointer, in 8 bytes */
	/* A jump out of code that --only leaves out. The return address follows, and a byte that is
	 * 0 if the call was not logged: the jump then counts as that call. */
	EDGE_ENTERS = 1 << 2,
	EDGE_THROUGH_SLOT = 1 << 3, /* the target was read from RIP plus a displacement */
	EDGE_FILTERED = 1 << 4,     /* to code that --only leaves out */
	EDGE_THROUGH_STUB = 1 << 5, /* a call to a PLT stub, which leads to @to */
	EDGE_SKIPPED = 1 << 6,      /* a jump to code that --skip leaves out */
};

/* A branch instruction and one of its targets, as run-time addresses. */
struct call_edge {
	uint64_t from : 48; /* after the instruction */
	uint64_t size : 8;  /* of the instruction */
	uint64_t kind : 8;
	uint64_t to : 48;
	uint64_t flags : 16;
};

/* The payload of a NOTE_EDGES, whose id numbers a process image: the memory of a process from its
 * fork or exec on. Edges follow. */
struct call_edges {
	uint32_t first;  /* the number of the first */
	uint32_t parent; /* the image that has the edges before this image's first; or 0 */
	int32_t pid;
	uint32_t reserved;
};

/* The payload of a NOTE_COSTS: what tracing adds to the time between events, in picoseconds. */
struct call_costs {
	uint32_t event, stamp;
};
