/* The event log: what every engine but PT writes. docs/format.md describes it byte by byte.
 * A log is a time-ordered sequence of branches, cut into chunks. Only names outlast a chunk. */
#pragma once

#include "decoder/model/branch.h"
#include "support/cursor.h"

#include <assert.h>

#define LOG_VERSION 1

enum log_flag {
	LOG_INTERLEAVES = 1 << 0, /* see struct source */
	LOG_ANY_CODE = 1 << 1,    /* a branch into code that cannot be read is no gap */
};

/* A chunk starts with a byte for the version, a byte of flags and 8 bytes of time. */
#define LOG_TIME_OFFSET 2
#define LOG_HEADER_SIZE 10

/* A place is 0 for none, a run-time address, or this (never an address) plus a name's number. */
#define LOG_FIRST_NAME (UINT64_C(1) << 62)
#define LOG_NAMES_MAX UINT32_MAX

/* A record starts with a tag: its code and, for a branch, which fields follow the time. */
enum log_tag {
	LOG_CODE_MASK = 0x1f,
	LOG_HAS_TO = 0x20,
	LOG_HAS_FROM = 0x40, /* or a value, for the kinds that have one */
	LOG_HAS_STACK = 0x80,
};

enum log_code {
	LOG_THREAD = 29, /* pid and tid; ends a batch */
	LOG_NAME = 30,   /* line, then name, module and file, each ending in NUL */
	LOG_EXTRA = 31,  /* notes, detail and branch size, for the next branch */
};

/* Each kind of branch and its code in a file. A code is never changed or used again. */
#define LOG_BRANCH_CODES(X)                                                                        \
	X(BRANCH_CALL, 1)                                                                          \
	X(BRANCH_RETURN, 2)                                                                        \
	X(BRANCH_JUMP, 3)                                                                          \
	X(BRANCH_JUMP_INDIRECT, 4)                                                                 \
	X(BRANCH_CALL_IMPORT, 5)                                                                   \
	X(BRANCH_JUMP_IMPORT, 6)                                                                   \
	X(BRANCH_STOP, 7)                                                                          \
	X(BRANCH_RESUME, 8)                                                                        \
	X(BRANCH_SIGNAL, 9)                                                                        \
	X(BRANCH_GAP, 10)                                                                          \
	X(BRANCH_OPEN, 11)                                                                         \
	X(BRANCH_CLOSE, 12)                                                                        \
	X(BRANCH_MARKER, 13)                                                                       \
	X(BRANCH_OFF_CPU, 14)                                                                      \
	X(BRANCH_FORK, 15)                                                                         \
	X(BRANCH_EXEC, 16)                                                                         \
	X(BRANCH_EXIT, 17)                                                                         \
	X(BRANCH_VALUES, 18)                                                                       \
	X(BRANCH_PAUSE, 19)                                                                        \
	X(BRANCH_COST, 20)

/* The kind of branch that a record with this tag is, or -1. */
static inline int log_kind_of(uint8_t tag)
{
#define KIND_OF_CODE(kind, code) [code] = (kind) + 1,
	static const uint8_t kinds[LOG_CODE_MASK + 1] = { LOG_BRANCH_CODES(KIND_OF_CODE) };

	return kinds[tag & LOG_CODE_MASK] - 1;
}

static inline uint64_t log_read_number(struct cursor *cursor)
{
	if (cursor->at != cursor->end && *cursor->at < 0x80)
		return *cursor->at++;
	return cursor_uleb(cursor);
}

static inline uint64_t log_read_signed(struct cursor *cursor)
{
	uint64_t number = log_read_number(cursor);

	return number >> 1 ^ -(number & 1);
}

static inline bool log_kind_has_value(enum branch_kind kind)
{
	return kind == BRANCH_MARKER || kind == BRANCH_OFF_CPU || kind == BRANCH_FORK ||
	       kind == BRANCH_PAUSE || kind == BRANCH_COST;
}

/* These are stored as they are. If one has to change, translate it in the writer and reader. */
#define LOG_NOTES_KNOWN 0xfff
static_assert(PTTRACE_TAIL_CALL == 0x1 && PTTRACE_SIGNAL == 0x2 && PTTRACE_RESUMED == 0x4 &&
		      PTTRACE_INHERITED == 0x8 && PTTRACE_ENTERED_EARLIER == 0x10 &&
		      PTTRACE_INLINED == 0x20 && PTTRACE_UNWOUND == 0x40 &&
		      PTTRACE_SUSPENDED == 0x80 && PTTRACE_NEVER_RETURNED == 0x100 &&
		      PTTRACE_UNCERTAIN == 0x200 && PTTRACE_LOST_IN_GAP == 0x400 &&
		      PTTRACE_SPANS_GAP == 0x800,
	      "recordings hold these notes");
static_assert(PTTRACE_MARKER_TEXT == 0 && PTTRACE_MARKER_BEGIN == 1 && PTTRACE_MARKER_END == 2 &&
		      PTTRACE_MARKER_COUNTER == 3 && PTTRACE_MARKER_ASYNC_BEGIN == 4 &&
		      PTTRACE_MARKER_ASYNC_END == 5,
	      "recordings hold these kinds of marker");
static_assert(GAP_LOST == 0 && GAP_NO_CODE == 1 && GAP_EVENTS_LOST == 2,
	      "recordings hold these kinds of gap");
static_assert(STOP_INTERRUPT == 0 && STOP_SYSCALL == 1 && STOP_FAR == 2 && STOP_FILTERED == 3 &&
		      STOP_SKIPPED == 4,
	      "recordings hold these kinds of stop");
static_assert(OPEN_USER == 0 && OPEN_KERNEL == 1, "recordings hold these kinds of frame");
