/* What a probe needs to know of an x86-64 instruction, beyond its length and flow. */
#pragma once

#include "symbolize/symbolizer.h"
#include "symbolize/x86/x86.h"

/* What the kernel does with a probed instruction. */
enum handling {
	HANDLING_UNSAFE,  /* refuses it, or would run it wrongly */
	HANDLING_STEPPED, /* runs a copy under a second trap: three times the cost */
	HANDLING_EMULATED,
};

struct insn {
	const uint8_t *bytes;
	uint64_t address, end;
	uint64_t target; /* of a direct branch, or the slot of one that goes through a slot */
	enum x86_flow flow;
	bool through_slot;
	struct x86_instruction parts;
};

/* What a non-branch instruction does, as far as a probe may be moved across it. */
struct effect {
	bool harmless; /* takes no time, cannot fault, and moves the stack pointer by @stack */
	bool stores;
	int32_t stack;
};

/* Where an indirect branch finds its target. */
struct operand {
	enum {
		OPERAND_UNKNOWN, /* in a way that a probe cannot follow */
		OPERAND_REGISTER,
		OPERAND_MEMORY,   /* at the register plus @offset */
		OPERAND_ABSOLUTE, /* at the module's address @offset */
	} kind;
	uint8_t reg; /* numbered as in machine code */
	int64_t offset;
};

#define CONDITION_ALWAYS 16

struct insn_reader;

/* Returns NULL if memory ran out. */
struct insn_reader *insn_reader_new(void);
void insn_reader_free(struct insn_reader *reader);

/* False if @code has no whole instruction at @address. */
bool insn_read(struct insn_reader *reader, const struct code *code, uint64_t address,
	       struct insn *insn);

enum handling insn_handling(const struct insn *insn);
struct effect insn_effect(struct insn_reader *reader, const struct insn *insn);
struct operand insn_operand(const struct insn *insn);

/* The condition code of a conditional jump that tests flags, or else CONDITION_ALWAYS. */
uint8_t insn_condition(const struct insn *insn);
bool condition_holds(uint8_t condition, uint64_t flags);

/* The address from @start up to @end that an operand names outright; 0 if there is none. */
uint64_t insn_reference(const struct insn *insn, uint64_t start, uint64_t end);

/* Whether execution cannot go on to the next instruction: ud2, hlt and int3. */
bool insn_traps(const struct insn *insn);

/* Whether the next instruction follows, with the same stack pointer, on one that is unsafe. */
bool insn_can_be_passed(const struct insn *insn);

/* Whether it adds a 64-bit register to @reg. */
bool insn_adds_register_to(const struct insn *insn, unsigned reg);

bool insn_is_nop(const struct insn *insn);
bool insn_pops(const struct insn *insn); /* to a register, or leave */

/* Whether these 8 bytes of code begin the return from a signal handler. */
bool is_signal_restorer(uint64_t code);
