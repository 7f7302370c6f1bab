/* Random x86 programs with every kind of branch. They are walked, never run. */
#pragma once

#include "support/vec.h"

#include <stdint.h>

#define PROGRAM_BASE 0x401000

enum op {
	OP_PLAIN,
	OP_BRANCH,
	OP_JUMP,
	OP_CALL,
	OP_CALL_NEXT, /* a call to the next instruction, which only fetches its address */
	OP_JUMP_INDIRECT,
	OP_CALL_INDIRECT,
	OP_RETURN,
	OP_SYSCALL,
	OP_FAR_JUMP,
	OP_XBEGIN,
	OP_XEND,
	OP_PTWRITE,
};

struct instruction {
	enum op op;
	uint64_t address;
	uint8_t size;
	size_t function;
	size_t target; /* the instruction that a direct branch goes to */
};

struct program_function {
	size_t first, count; /* of its instructions */
	bool is_32_bit;
};

struct program {
	VEC(struct instruction) instructions;
	VEC(struct program_function) functions;
	VEC(uint8_t) code;
};

/* Every loop in it needs trace to go round. */
struct program program_generate(uint64_t *seed, size_t functions, bool with_32_bit);
void program_free(struct program *program);

/* Writes an ELF file with a symbol for each function. */
void program_save(const struct program *program, const char *path);

const struct instruction *program_instruction_at(const struct program *program, uint64_t address);
