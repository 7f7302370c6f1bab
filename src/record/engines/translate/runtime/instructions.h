/* The program's own instructions. */
#pragma once

#include "src/record/engines/translate/runtime/sequences.h"
#include "symbolize/x86/encoding.h"

#pragma GCC visibility push(hidden)

/* One of the program's instructions. */
struct instruction {
	struct x86_instruction x86;
	const uint8_t *bytes;
	uint64_t address, after;
};

/* classify.c */

bool is_xbegin(const struct x86_instruction *x86);
enum obstacle obstacle_in(const struct instruction *insn);
/* Whether it can take far longer than an instruction's share of the time. */
bool is_slow(const struct x86_instruction *x86);
/* A mov to %rsp, other than from the frame pointer. */
bool switches_stack(const struct x86_instruction *x86);

/* operands.c */

/* Copies an instruction with a RIP-relative operand, so that it reaches the same memory. */
void emit_relocated(struct code_cache *cache, const struct instruction *insn);

/* Loads the target of an indirect branch into %rax. */
void emit_load_target(struct code_cache *cache, const struct instruction *insn);

#pragma GCC visibility pop
