/* The code sequences that stand for the program's branches, and log them.
 *
 * Each is a transaction. It saves the registers that it needs in the slot, keeps the flags and
 * the stack below the return address as they are, commits with one store to the cursor, and
 * restores. Marks let recover.c undo it before that store, and finish it after. */
#pragma once

#include "src/record/engines/translate/runtime/emit.h"

#pragma GCC visibility push(hidden)

/* A register takes some cycles to come back from the slot, so sequences use those that the program
 * seldom needs next: neither arguments at a call, nor results at a return. */
#define CALL_REGISTERS (BIT(RBX) | BIT(RBP))

/* A branch of the program, with one target. */
struct program_branch {
	uint64_t after, target;
	uint8_t size;
	bool is_indirect, through_slot;
	bool through_stub; /* it calls a PLT stub, and @target is where that leads */
	bool is_taken; /* no instruction is left to run again, as when code runs on into the next */
	bool follows_switch; /* the code before it loads the stack pointer of another context */
	bool is_near;        /* few instructions have run since the last event */
	uint32_t owner;      /* the link of the indirect branch, or 0 */
	struct function_extent from, to;
};

/* Call this before a translation begins, for the routines that its calls share. */
void emit_call_routines(struct code_cache *cache);

/* Leaves for the runtime unless the GOT @slot still holds the call's target. */
void emit_slot_check(struct code_cache *cache, const struct program_branch *call, uint64_t slot);
/* CALL_REGISTERS are saved, for both. The code after it is where the call returns. */
void emit_call(struct code_cache *cache, const struct program_branch *call);
/* The start of a label with ARRIVAL_CALL. */
void emit_function_entry(struct code_cache *cache, uint64_t address);
void emit_return(struct code_cache *cache, uint64_t address, uint16_t popped, uint32_t marks,
		 bool is_near);

/* Whether the jump goes on in the same function, or is of no interest for another reason. */
bool jump_is_silent(const struct program_branch *jump);
/* @saved are in the slot already. */
void emit_jump(struct code_cache *cache, const struct program_branch *jump, unsigned saved);

void emit_syscall(struct code_cache *cache, uint64_t after, uint8_t size, bool is_logged);

/* Leaves for the runtime unless the @size bytes at @address are still @bytes. */
void emit_code_check(struct code_cache *cache, const struct cache_label *label,
		     const uint8_t *bytes, size_t size);

#pragma GCC visibility pop
