/* An indirect branch loads its target into %rax, and compares it with those seen there before: in
 * a chain while they are few, and then through a hash table of chains. Each pair of branch and
 * target has code of its own, so it is logged by one number, like a direct branch. */
#include "src/record/engines/translate/runtime/sequences.h"

enum {
	CHAIN_MAX = 3,
	TABLE_SIZE = 256,
	SAVED = BIT(RAX) | BIT(RCX),
};

static uint8_t hash_of(uint64_t target)
{
	return (uint8_t)(target * 81 >> 8);
}

static const uint8_t **table_of(const struct code_cache *cache, const struct cache_link *branch)
{
	return (const uint8_t **)(cache->code + branch->table);
}

static void add_table(struct code_cache *cache, struct cache_link *branch)
{
	const uint8_t **table = cache_allocate(cache, TABLE_SIZE * sizeof(*table));
	uint8_t **at = &cache->at, *start = *at;

	for (size_t i = 0; i < TABLE_SIZE; i++)
		table[i] = link_stub(cache, branch);
	branch->table = (uint32_t)((uint8_t *)table - cache->code);
	emit_mark(cache, MARK_AT, branch->from - branch->size, SAVED);
	put_bytes(at, "\x8d\x0c\xc0" /* lea ecx, [rax + rax * 8] */
		      "\x8d\x0c\xc9" /* lea ecx, [rcx + rcx * 8] */
		      "\x0f\xb6\xcd" /* movzx ecx, ch */);
	emit_save(cache, BIT(RDX));
	emit_mark(cache, MARK_AT, branch->from - branch->size, SAVED | BIT(RDX));
	put_bytes(at, "\x48\x8d\x15" /* lea rdx, [rip + table] */);
	put_32(at, (uint32_t)((uint8_t *)table - *at - 4));
	put_bytes(at, "\x48\x8b\x0c\xca" /* mov rcx, [rdx + rcx * 8] */);
	emit_restore(cache, BIT(RDX));
	put_bytes(at, "\xff\xe1" /* jmp rcx */);
	link_patch(cache, branch, start);
}

static const uint8_t *first_of_chain(const struct code_cache *cache,
				     const struct cache_link *branch, uint64_t target)
{
	const uint8_t *field = cache->code + branch->patch;
	int32_t displacement;

	if (branch->table)
		return table_of(cache, branch)[hash_of(target)];
	__builtin_memcpy(&displacement, field, sizeof(displacement));
	return field + 4 + displacement;
}

const uint8_t *translate_target(struct code_cache *cache, struct cache_link *branch,
				uint64_t target)
{
	uint64_t address = branch->from - branch->size;
	enum obstacle ignored;
	struct program_branch transfer = { branch->from,
					   target,
					   branch->size,
					   .is_indirect = true,
					   .through_slot = branch->through_slot,
					   .follows_switch = branch->follows_switch,
					   .is_near = branch->is_near,
					   .owner = (uint32_t)(branch - cache->links),
					   .to = function_at(cache, target, &ignored) };
	uint8_t **at = &cache->at, *start, *hit;

	transfer.from = function_at(cache, address, &ignored);
	if (!transfer.from.region)
		return NULL;
	if (!branch->table && ++branch->target_count > CHAIN_MAX)
		add_table(cache, branch);
	start = *at;
	emit_mark(cache, MARK_AT, address, SAVED);
	put_constant(at, RCX, -target);
	put_bytes(at, "\x48\x8d\x0c\x01" /* lea rcx, [rcx + rax] */);
	hit = put_short_jump(at, OP_JRCXZ);
	put_branch(at, OP_JUMP, first_of_chain(cache, branch, target));
	short_jump_ends(hit, *at);
	if (branch->is_call) {
		emit_restore(cache, SAVED);
		emit_save(cache, CALL_REGISTERS);
		emit_mark(cache, MARK_AT, address, CALL_REGISTERS);
		emit_call(cache, &transfer);
		emit_mark(cache, MARK_AT, branch->from, 0);
		emit_link(cache, OP_JUMP, branch->from, ARRIVAL_AFTER_EVENT);
	} else {
		emit_jump(cache, &transfer, SAVED);
	}
	if (branch->table)
		__atomic_store_n(&table_of(cache, branch)[hash_of(target)], start,
				 __ATOMIC_RELEASE);
	else
		link_patch(cache, branch, start);
	return start;
}
