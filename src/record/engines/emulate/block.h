/* A block of instructions that QEMU runs as one, in a single word: so it needs no memory, and no
 * thread can see it change. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum block_kind {
	BLOCK_KERNEL, /* no block: the thread is in the kernel, or in code that is filtered out */
	BLOCK_SILENT, /* ends in nothing that hardware reports */
	BLOCK_BRANCH,
	BLOCK_JUMP, /* direct, and likely to be a tail call */
	BLOCK_CALL,
	BLOCK_CALL_INDIRECT,
	BLOCK_JUMP_INDIRECT,
	BLOCK_RETURN,
	BLOCK_SYSCALL,
	BLOCK_TRAP, /* ends just before an instruction that interrupts */
	/* Ways out of generated code, which a decoder cannot read. */
	BLOCK_ESCAPE,
	BLOCK_ESCAPE_INDIRECT,
};

/* Start, size and kind take 47, 13 and 4 bits. */
typedef uint64_t block_t;

static inline block_t block_make(uint64_t start, unsigned size, enum block_kind kind)
{
	return start << 17 | size << 4 | kind;
}

static inline uint64_t block_start(block_t block)
{
	return block >> 17;
}

static inline uint64_t block_end(block_t block)
{
	return block_start(block) + (block >> 4 & 0x1fff);
}

static inline enum block_kind block_kind(block_t block)
{
	return block & 0xf;
}

static inline bool block_holds(block_t block, uint64_t address)
{
	return address >= block_start(block) && address < block_end(block);
}
