/* The length of an x86 instruction, and how it changes the flow of control. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define X86_LONGEST 15

enum x86_mode {
	X86_64,
	X86_32,
	X86_16,
	X86_MODE_COUNT,
};

enum x86_flow {
	X86_NO_BRANCH,
	X86_BRANCH, /* conditional */
	X86_JUMP,
	X86_CALL,
	X86_JUMP_INDIRECT,
	X86_CALL_INDIRECT,
	X86_RETURN,
	X86_SYSCALL,   /* syscall, sysenter */
	X86_INTERRUPT, /* int n, int1, int3 */
	X86_FAR,       /* far call, jump and return; iret, sysret, VM entry */
};

struct x86_instruction {
	uint8_t size;
	uint8_t flow;         /* enum x86_flow */
	bool through_slot;    /* an indirect branch whose target is read from RIP + @displacement */
	int32_t displacement; /* from the end of the instruction */
};

/* For one thread at a time. */
struct x86_decoder;

/* Returns NULL if memory ran out. */
struct x86_decoder *x86_decoder_new(void);
void x86_decoder_free(struct x86_decoder *decoder);

/* False if the bytes are no instruction, or if it is longer than @size. */
bool x86_decode(struct x86_decoder *decoder, enum x86_mode mode, const uint8_t *bytes, size_t size,
		struct x86_instruction *insn);
