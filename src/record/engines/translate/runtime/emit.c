#include "src/record/engines/translate/runtime/emit.h"

void emit_save(struct code_cache *cache, unsigned registers)
{
	for (; registers; registers &= registers - 1)
		put_slot_operand(&cache->at, OP_STORE, __builtin_ctz(registers),
				 SCRATCH(__builtin_ctz(registers)));
}

void emit_restore(struct code_cache *cache, unsigned registers)
{
	for (; registers; registers &= registers - 1)
		put_slot_operand(&cache->at, OP_LOAD, __builtin_ctz(registers),
				 SCRATCH(__builtin_ctz(registers)));
}

unsigned patch_padding(const struct code_cache *cache, unsigned ahead)
{
	unsigned room = PATCH_ALIGNMENT - (cache_offset(cache) + ahead) % PATCH_ALIGNMENT;

	return room < 4 ? room : 0;
}

void emit_nop(struct code_cache *cache, unsigned size)
{
	for (; size; size--)
		put_8(&cache->at, size > 1 ? 0x66 : OP_NOP);
}

uint32_t emit_patchable(struct code_cache *cache, unsigned op)
{
	uint32_t start;

	emit_nop(cache, patch_padding(cache, op >> 8 ? 2 : 1));
	start = cache_offset(cache);
	put_branch(&cache->at, op, cache->at);
	return start;
}

struct cache_link *emit_exit(struct code_cache *cache, unsigned op, struct cache_link like)
{
	uint32_t start = emit_patchable(cache, op);

	like.origin = like.origin ? like.origin : start;
	like.patch = cache_offset(cache) - 4;
	return link_add(cache, &like);
}

struct cache_link *emit_link(struct code_cache *cache, unsigned op, uint64_t target,
			     enum arrival arrival)
{
	struct cache_label *label = label_find(cache, target, arrival);
	struct cache_link *link = emit_exit(
		cache, op,
		(struct cache_link){ target, .arrival = arrival, .is_call = op == OP_CALL });

	if (label)
		link_connect(cache, link, label);
	return link;
}

struct cache_link *emit_exit_unless_zero(struct code_cache *cache, struct cache_link like)
{
	uint8_t *jump = put_short_jump(&cache->at, OP_JRCXZ);
	struct cache_link *link = emit_exit(cache, OP_JUMP, like);

	short_jump_ends(jump, cache->at);
	return link;
}

void emit_save_flags(struct code_cache *cache)
{
	put_bytes(&cache->at, "\x9f" /* lahf */
			      "\x0f\x90\xc0" /* seto al */);
}

void emit_restore_flags(struct code_cache *cache)
{
	put_bytes(&cache->at, "\x04\x7f" /* add al, 0x7f: overflows if that flag was set */
			      "\x9e" /* sahf */);
}

uint8_t *emit_room_test(struct code_cache *cache, int cursor_byte)
{
	put_slot_operand(&cache->at, OP_LOAD_8, RCX, SLOT(cursor) + cursor_byte);
	return put_short_jump(&cache->at, OP_JRCXZ);
}

void emit_room_check(struct code_cache *cache)
{
	uint32_t again = cache_offset(cache);
	uint8_t *full = emit_room_test(cache, LOG_ROOM);
	uint8_t *go_on = put_short_jump(&cache->at, OP_JUMP_SHORT);

	short_jump_ends(full, cache->at);
	emit_exit(cache, OP_JUMP, (struct cache_link){ .kind = LINK_FULL, .origin = again });
	short_jump_ends(go_on, cache->at);
}

void emit_log_position(struct code_cache *cache, enum reg reg)
{
	put_slot_operand(&cache->at, OP_LOAD_32, reg, SLOT(cursor) + CURSOR_LOG_SHIFT / 8);
}

void emit_call_position(struct code_cache *cache, enum reg reg)
{
	put_slot_operand(&cache->at, OP_LOAD_16, reg, SLOT(cursor));
}

void emit_commit(struct code_cache *cache, unsigned logged, int pushed)
{
	put_slot_operand(&cache->at, OP_LOAD, RCX, SLOT(cursor));
	put_operand(&cache->at, OP_LEA, RCX, RCX,
		    (int32_t)(logged << CURSOR_LOG_SHIFT) - pushed * CALL_SIZE);
	put_slot_operand(&cache->at, OP_STORE, RCX, SLOT(cursor));
}

void put_read_tsc(uint8_t **at, bool waits)
{
	if (waits)
		put_bytes(at, "\x0f\xae\xe8" /* lfence */);
	put_bytes(at, "\x0f\x31"     /* rdtsc */
		      "\x0f\xca"     /* bswap edx */
		      "\x48\x0f\xca" /* bswap rdx: now it is shifted left by 32 */
		      "\x48\x8d\x04\x10" /* lea rax, [rax + rdx] */);
}

void emit_stamp(struct code_cache *cache)
{
	uint8_t **at = &cache->at, *fits;

	put_read_tsc(at, settings.stamps_all);
	put_slot_operand(at, OP_LOAD, RCX, SLOT(not_last_stamp));
	/* 72 times the ticks since the last stamp fit 16 bits if those are fewer than 911. */
	put_bytes(at, "\x48\x8d\x4c\x01\x01"             /* lea rcx, [rcx + rax + 1] */
		      "\x48\x8d\x0c\xc9"                 /* lea rcx, [rcx + rcx * 8] */
		      "\x48\x8d\x0c\xcd\x00\x00\x00\x00" /* lea rcx, [rcx * 8] */
		      "\x66\xb9\x00\x00" /* mov cx, 0 */);
	fits = put_short_jump(at, OP_JRCXZ);
	/* After so long, waiting costs little, and keeps the end of a loop in its function. */
	put_read_tsc(at, true);
	emit_log_position(cache, RCX);
	put_slot_element(at, OP_STORE_IMMEDIATE_8, 0, RCX, LOG_AT(0));
	put_8(at, CALL_TIME);
	put_slot_element(at, OP_STORE, RAX, RCX, LOG_AT(1));
	emit_commit(cache, 9, 0);
	short_jump_ends(fits, *at);
	put_bytes(at, "\x8d\x14\xc5\x00\x00\x00\x00" /* lea edx, [rax * 8] */
		      "\x48\xf7\xd0" /* not rax */);
	put_slot_operand(at, OP_STORE, RAX, SLOT(not_last_stamp));
	put_bytes(at, "\x8d\x04\xd5\x00\x00\x00\x00" /* lea eax, [rdx * 8] */);
}

unsigned emit_record(struct code_cache *cache, uint32_t bytes, unsigned size, bool is_stamped)
{
	if (is_stamped)
		emit_stamp(cache);
	emit_log_position(cache, RCX);
	put_slot_element(&cache->at, OP_STORE_IMMEDIATE, 0, RCX, LOG_AT(0));
	put_32(&cache->at, bytes);
	if (is_stamped)
		put_slot_element(&cache->at, OP_STORE_8, REG_AH, RCX, LOG_AT(size));
	return size + is_stamped;
}
