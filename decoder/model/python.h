/* How Python frames get into a native trace, for --python.
 *
 * The hook has a table of stubs, each a single ret, and reports an event by calling some of them.
 * So Python's events have the order, the times and the gaps of the native ones, on any engine. The
 * hook's event logs hold nothing but names. docs/format.md describes the table. */
#pragma once

#include <stdint.h>

#define PYTHON_HOOK_FILE "pttrace-python.so"

/* With any value: the recording was made with --python. */
#define FACT_PYTHON "python frames"

/* A name's number is its log's id and then its number in that log, in this many bits. */
#define PYTHON_NAME_BITS 24
#define PYTHON_DIGIT_BITS 12

/* The table's size and its alignment. It has no symbol, so each stub is a function of its own. */
#define PYTHON_STUBS 16384

/* A kind of marker that only the filter sees: the thread has ended or called exec. Its Python
 * frames may have had no native one around them, since a trace can begin in the interpreter's loop.
 */
#define MARKER_STACK_ENDS UINT8_MAX

/* An event is any number of digits and notes, then one of the others. */
enum python_stub {
	STUB_ENTER = 0,                      /* plus the last digit of the name's number */
	STUB_DIGIT = 1 << PYTHON_DIGIT_BITS, /* plus an earlier digit, the highest first */
	STUB_GAP = 2 << PYTHON_DIGIT_BITS,   /* plus the last digit of the reason's number */
	STUB_NOTE = 3 << PYTHON_DIGIT_BITS,  /* plus the number of a bit of enum pttrace_note */
	STUB_LEAVE = STUB_NOTE + 16,
};
