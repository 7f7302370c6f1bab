/* What an engine reads for -A and -R, and the bytes that it logs. This is also for code that runs
 * inside a traced program, so it needs no library. */
#pragma once

#include <stdint.h>

enum {
	CAPTURES_MAX = 32, /* at an entry, or at a return */
	CAPTURE_LOADS_MAX = 3,
	CAPTURE_TEXT_MAX = 200,
};

/* Below these are the general registers, numbered as in machine code. At an entry, the stack
 * pointer is at the return address. */
enum capture_base {
	CAPTURE_XMM0 = 16,   /* to xmm7; the low 8 bytes */
	CAPTURE_THREAD = 24, /* the base of %fs */
	/* That base, plus the 8 bytes at the function's entry + @slot: a thread's variable. */
	CAPTURE_THREAD_SLOT,
};

/* Other sizes are from 1 to 16 bytes. */
enum capture_size {
	CAPTURE_STRING = 0, /* up to its NUL, which is left out */
	/* As many bytes as the capture before it says, which has 8; unreadable if that one is. */
	CAPTURE_COUNTED = 255,
};

/* Without @loads, this is the low @size bytes of the register. Otherwise the address is the base
 * plus offsets[0]; each further load replaces it with the pointer there plus the next offset. */
struct capture {
	uint8_t base; /* a register, or an enum capture_base */
	uint8_t loads;
	uint8_t size; /* or an enum capture_size; both of those stop at CAPTURE_TEXT_MAX bytes */
	int32_t slot;
	int32_t offsets[CAPTURE_LOADS_MAX];
};

struct capture_list {
	uint32_t tag; /* VALUES_TAG() */
	uint32_t count;
	struct capture items[CAPTURES_MAX];
};

/* Nothing is logged for a list with a count of 0. */
struct function_captures {
	struct capture_list at_entry, at_return;
};

/* Names the signature that the recording has under @number, and which of its halves applies. */
#define VALUES_TAG(number, is_return) ((uint32_t)(number) << 1 | (is_return))

/* A log holds values as: 2 bytes for the size of the rest; the list's tag, in 4; and then for each
 * capture a byte for its length, and that many bytes. */
enum {
	CAPTURE_UNREADABLE = 255, /* in place of a length */
	VALUES_SIZE_MAX = 2 + 4 + CAPTURES_MAX * (1 + CAPTURE_TEXT_MAX),
};
