/* Instructions whose meaning depends on where they lie. */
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

/* Copies an instruction with a RIP-relative operand, so that it reaches the same memory. */
void emit_relocated(struct cache *cache, const struct instruction *insn);

/* Loads the target of an indirect branch into %rax. */
void emit_load_target(struct cache *cache, const struct instruction *insn);

#pragma GCC visibility pop
