/* The parts that code sequences are made of: saving registers, links, stamps and records. */
#pragma once

#include "src/record/engines/translate/runtime/assembler.h"
#include "src/record/engines/translate/runtime/cache.h"

#pragma GCC visibility push(hidden)

#define BIT(reg) (1U << (reg))
#define CALL_FIELD(field) (SLOT(calls) + (int32_t)offsetof(struct open_call, field))
#define CALL_SIZE ((int32_t)sizeof(struct open_call))
#define LOG_AT(offset) (SLOT(log) - LOG_START + (int32_t)(offset))

enum {
	WORKING = BIT(RAX) | BIT(RCX) | BIT(RDX),
	/* The bytes of the cursor that become 0. */
	CALLS_ROOM = 1,
	LOG_ROOM = 4,
	BRANCH_SIZE = 5,
	PATCH_ALIGNMENT = 32,
};

static inline void emit_mark(struct code_cache *cache, enum mark_kind kind, uint64_t address,
			     unsigned saved)
{
	uint32_t count = atomic_load_explicit(&cache->mark_count, memory_order_relaxed);

	cache->marks[count] = (struct mark){ cache_offset(cache), address, kind, saved };
	atomic_store_explicit(&cache->mark_count, count + 1, memory_order_release);
}

void emit_save(struct code_cache *cache, unsigned registers);
void emit_restore(struct code_cache *cache, unsigned registers);

/* How many bytes must come first for a displacement @ahead of here to be patched in one piece. */
unsigned patch_padding(const struct code_cache *cache, unsigned ahead);
/* A branch whose displacement is to be filled in. Returns its offset. */
uint32_t emit_patchable(struct code_cache *cache, unsigned op);
/* A branch to the runtime, with the state of the last mark. */
struct cache_link *emit_exit(struct code_cache *cache, unsigned op, struct cache_link like);
/* A branch to the translation of @target, which is connected at once if there is one. */
struct cache_link *emit_link(struct code_cache *cache, unsigned op, uint64_t target,
			     enum arrival arrival);

void emit_nop(struct code_cache *cache, unsigned size);
/* Leaves for the runtime unless %rcx is 0. */
struct cache_link *emit_exit_unless_zero(struct code_cache *cache, struct cache_link like);
/* Into %ax. */
void emit_save_flags(struct code_cache *cache);
void emit_restore_flags(struct code_cache *cache);
/* Jumps if that byte of the cursor is 0; for short_jump_ends(). Uses %rcx. */
uint8_t *emit_room_test(struct code_cache *cache, int cursor_byte);
/* Uses %rcx. */
void emit_room_check(struct code_cache *cache);
void emit_log_position(struct code_cache *cache, enum reg reg);
void emit_call_position(struct code_cache *cache, enum reg reg);
/* Uses %rcx. */
void emit_commit(struct code_cache *cache, unsigned logged, int pushed);
/* Leaves the TSC in %rax. Uses %rdx. Unless it @waits, instructions before it may still be running.
 */
void put_read_tsc(uint8_t **at, bool waits);
/* Leaves a stamp in %ah, after logging the whole TSC if the stamp could have wrapped since the
 * last. Uses %rax, %rcx and %rdx. */
void emit_stamp(struct code_cache *cache);
/* Writes up to 4 @bytes and perhaps a stamp, and leaves the log's position in %rcx. */
unsigned emit_record(struct code_cache *cache, uint32_t bytes, unsigned size, bool is_stamped);

#pragma GCC visibility pop
