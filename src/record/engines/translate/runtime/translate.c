/* Translates a stretch of one function in the order that it lies in memory. Branches forward within
 * it stay within the copy, so its layout is kept and it seldom comes back to the runtime. Every
 * loop goes through a link, so that a thread can always be fetched out of the cache. */
#include "src/record/engines/translate/runtime/instructions.h"

#include <sys/param.h>

enum {
	INSTRUCTIONS_MAX = 384,
	FORWARD_MAX = 64,
	/* An event this few instructions after another shares its stamp, which costs more than they
	 * take. */
	NEAR_MAX = 16,
	FAR = 255,
	SKIP_MAX = 256,    /* bytes that are passed over, to go on at the target of a branch */
	CHECKED_MAX = 128, /* bytes of code that can change, under one check */
};

/* A branch whose target the translation has yet to reach. */
struct forward {
	uint64_t target;
	uint32_t origin, after; /* offsets in the cache */
	unsigned distance;
};

struct source_position {
	uint64_t address;
	uint32_t code;
};

struct block {
	struct code_cache *cache;
	struct function_extent function;
	struct code_region region;
	const uint8_t *bytes; /* of the code at @start */
	uint64_t start, end;
	bool can_change;
	bool has_switched_stack;

	uint64_t address;
	uint8_t last_size;
	unsigned distance;  /* instructions since the last event, up to FAR */
	uint8_t *copied_to; /* the end of the last instruction that was only copied */
	unsigned count;

	struct forward forwards[FORWARD_MAX];
	unsigned forward_count;
	/* The instructions that any jump may go to, since no event after them counts as near. */
	struct source_position positions[INSTRUCTIONS_MAX];
	unsigned position_count;
	uint8_t snapshot[CHECKED_MAX + X86_LONGEST];
};

static struct function_extent target_function(struct block *block, uint64_t target)
{
	const struct function_extent *function = &block->function;
	enum obstacle ignored;

	if (target >= function->start && target < function->end)
		return *function;
	/* The branch may never be taken, so it is not worth a question unless a filter needs one.
	 */
	if (!settings.filtered && !regions_overlap(block->cache, target, target + 1))
		return (struct function_extent){ 0 };
	return function_at(block->cache, target, &ignored);
}

static struct program_branch direct_transfer(struct block *block, uint64_t target)
{
	struct program_branch transfer = { block->address,
					   target,
					   block->last_size,
					   .follows_switch = block->has_switched_stack,
					   .is_near = block->distance <= NEAR_MAX,
					   .from = block->function,
					   .to = target_function(block, target) };

	transfer.from.region = &block->region;
	return transfer;
}

static void link_within_function(struct block *block, unsigned op, uint64_t target)
{
	struct code_cache *cache = block->cache;
	struct cache_link *link;

	if (target >= block->address && target < block->end && !block->can_change &&
	    block->forward_count < FORWARD_MAX) {
		uint32_t origin = emit_patchable(cache, op);

		block->forwards[block->forward_count++] =
			(struct forward){ target, origin, cache_offset(cache), block->distance };
		return;
	}
	link = emit_link(cache, op, target, ARRIVAL_ANY);
	if (block->can_change || label_find(cache, target, ARRIVAL_ANY))
		return;
	for (unsigned i = block->position_count; i-- && block->positions[i].address >= target;)
		if (block->positions[i].address == target)
			link_connect(
				cache, link,
				label_add(cache, target, ARRIVAL_ANY, block->positions[i].code));
}

/* A jump that is seldom or never taken gets its edge when it first is. */
static void emit_lazy_jump(struct block *block, unsigned op, uint64_t target)
{
	struct program_branch jump = direct_transfer(block, target);
	bool is_silent = jump_is_silent(&jump);

	if (op == OP_JUMP)
		emit_mark(block->cache, is_silent ? MARK_AT : MARK_FALLEN_INTO, target, 0);
	if (is_silent)
		link_within_function(block, op, target);
	else
		emit_exit(block->cache, op,
			  (struct cache_link){ target, jump.after, .kind = LINK_EDGE,
					       .size = jump.size, .is_near = jump.is_near });
}

const uint8_t *translate_edge(struct code_cache *cache, const struct cache_link *link)
{
	enum obstacle ignored;
	struct program_branch jump = { link->from, link->target, link->size,
				       .is_near = link->is_near,
				       .to = function_at(cache, link->target, &ignored) };
	const uint8_t *start = cache->at;

	jump.from = function_at(cache, link->from - 1, &ignored);
	if (!jump.from.region)
		return NULL;
	jump.is_taken = cache->code[link->origin] == OP_JUMP;
	emit_jump(cache, &jump, 0);
	return start;
}

static void emit_copy(struct block *block, const struct instruction *insn)
{
	struct code_cache *cache = block->cache;

	if (cache->at != block->copied_to)
		emit_mark(cache, MARK_COPIED, insn->address, 0);
	for (unsigned i = 0; i < insn->x86.size; i++)
		put_8(&cache->at, insn->bytes[i]);
	block->copied_to = cache->at;
}

/* loop, jrcxz and xbegin have no form that reaches far, so they branch to a jump. */
static void emit_short_branch(struct block *block, const struct instruction *insn, uint64_t target)
{
	struct code_cache *cache = block->cache;
	uint8_t *over;

	emit_mark(cache, MARK_AT, insn->address, 0);
	memcpy(cache->at, insn->bytes, insn->x86.immediate_offset);
	cache->at += insn->x86.immediate_offset;
	for (unsigned i = 0; i < insn->x86.immediate_size; i++)
		put_8(&cache->at, i ? 0 : 2);
	emit_mark(cache, MARK_AT, insn->after, 0);
	over = put_short_jump(&cache->at, OP_JUMP_SHORT);
	emit_lazy_jump(block, OP_JUMP, target);
	short_jump_ends(over, cache->at);
}

static void emit_direct_jump(struct block *block, const struct instruction *insn, uint64_t target)
{
	struct program_branch jump = direct_transfer(block, target);

	if (jump_is_silent(&jump)) {
		emit_mark(block->cache, MARK_AT, insn->address, 0);
		link_within_function(block, OP_JUMP, target);
	} else {
		emit_jump(block->cache, &jump, 0);
	}
}

/* Most calls to a library go through a stub that is bound for good, so they can skip it and be one
 * edge. Returns the stub's GOT slot after changing @call to that, or 0. */
static uint64_t skip_stub(struct block *block, struct program_branch *call)
{
	uint64_t slot, target = 0;
	struct function_extent to;

	if (settings.filtered || !(call->to.marks & FUNCTION_IS_PLT) ||
	    call->to.region->flags & (REGION_WRITABLE | REGION_SHARED))
		return 0;
	slot = x86_stub_slot((const uint8_t *)call->target, call->to.end - call->target,
			     call->target);
	if (!slot || !read_program(&target, slot, sizeof(target)))
		return 0;
	to = target_function(block, target);
	if (to.start != target || !to.region || to.marks & FUNCTION_IS_PLT ||
	    to.region->flags & REGION_GENERATED)
		return 0;
	call->target = target;
	call->to = to;
	call->through_stub = true;
	return slot;
}

static void emit_direct_call(struct block *block, const struct instruction *insn, uint64_t target)
{
	struct program_branch call = direct_transfer(block, target);
	uint64_t slot = skip_stub(block, &call);

	emit_mark(block->cache, MARK_AT, insn->address, 0);
	emit_save(block->cache, CALL_REGISTERS);
	if (slot)
		emit_slot_check(block->cache, &call, slot);
	else
		emit_mark(block->cache, MARK_AT, insn->address, CALL_REGISTERS);
	emit_call(block->cache, &call);
}

/* A call to the next instruction only reads its own address. */
static void emit_push_address(struct code_cache *cache, const struct instruction *insn)
{
	emit_mark(cache, MARK_AT, insn->address, 0);
	emit_save(cache, BIT(RAX));
	put_constant(&cache->at, RAX, insn->after);
	emit_mark(cache, MARK_AT, insn->address, BIT(RAX));
	put_bytes(&cache->at, "\x50" /* push rax */);
	emit_mark(cache, MARK_AT, insn->after, BIT(RAX));
	emit_restore(cache, BIT(RAX));
}

static void emit_indirect(struct block *block, const struct instruction *insn)
{
	struct code_cache *cache = block->cache;

	emit_mark(cache, MARK_AT, insn->address, 0);
	emit_save(cache, BIT(RAX) | BIT(RCX));
	emit_mark(cache, MARK_AT, insn->address, BIT(RAX) | BIT(RCX));
	emit_load_target(cache, insn);
	emit_exit(cache, OP_JUMP,
		  (struct cache_link){ .from = insn->after,
				       .kind = LINK_INDIRECT,
				       .size = insn->x86.size,
				       .is_call = insn->x86.flow == X86_CALL_INDIRECT,
				       .through_slot = insn->x86.through_slot,
				       .follows_switch = block->has_switched_stack,
				       .is_near = block->distance <= NEAR_MAX });
}

/* Goes on where a call returns, unless that is translated already. Only the runtime or a link leads
 * to the place after an indirect call. */
static bool go_on_after_call(struct block *block, bool is_direct)
{
	struct code_cache *cache = block->cache;

	block->distance = 0;
	if (block->address >= block->function.end)
		return is_direct;
	if (block->can_change || label_find(cache, block->address, ARRIVAL_AFTER_EVENT)) {
		emit_mark(cache, MARK_AT, block->address, 0);
		if (is_direct)
			emit_link(cache, OP_JUMP, block->address, ARRIVAL_AFTER_EVENT);
		return false;
	}
	label_add(cache, block->address, ARRIVAL_AFTER_EVENT, cache_offset(cache));
	return true;
}

static void emit_obstacle(struct code_cache *cache, uint64_t address, enum obstacle obstacle)
{
	emit_mark(cache, MARK_AT, address, 0);
	emit_exit(cache, OP_JUMP, (struct cache_link){ obstacle, .kind = LINK_OBSTACLE });
}

/* Returns whether the next instruction can follow it. */
static bool emit_instruction(struct block *block, const struct instruction *insn)
{
	const struct x86_instruction *x86 = &insn->x86;
	uint64_t target = insn->after + x86->displacement;
	struct code_cache *cache = block->cache;
	enum obstacle obstacle = obstacle_in(insn);

	if (obstacle) {
		emit_obstacle(cache, insn->address, obstacle);
		return false;
	}
	block->distance = is_slow(x86) ? FAR : MIN(block->distance + 1, FAR);
	block->has_switched_stack |= switches_stack(x86);
	switch (is_xbegin(x86) ? X86_BRANCH : x86->flow) {
	case X86_BRANCH:
		if (x86->map == X86_MAP_ONE_BYTE && x86->opcode >= 0x80) {
			emit_short_branch(block, insn, target);
			return true;
		}
		/* At the end of copied instructions, their mark holds for the branch too. */
		if (cache->at != block->copied_to || patch_padding(cache, 2))
			emit_mark(cache, MARK_AT, insn->address, 0);
		emit_lazy_jump(block, OP_BRANCH | (x86->opcode & 15), target);
		return true;
	case X86_JUMP:
		emit_direct_jump(block, insn, target);
		return false;
	case X86_CALL:
		if (!x86->displacement) {
			emit_push_address(cache, insn);
			return true;
		}
		emit_direct_call(block, insn, target);
		return go_on_after_call(block, true);
	case X86_JUMP_INDIRECT:
	case X86_CALL_INDIRECT:
		emit_indirect(block, insn);
		return x86->flow == X86_CALL_INDIRECT && go_on_after_call(block, false);
	case X86_RETURN:
		emit_return(cache, insn->address,
			    x86_signed(insn->bytes + x86->immediate_offset, x86->immediate_size),
			    block->function.marks, block->distance <= NEAR_MAX);
		return false;
	case X86_SYSCALL:
		emit_syscall(cache, insn->after, x86->size,
			     !(block->function.marks & FUNCTION_LEFT_OUT));
		return false;
	default:
		if (x86->rip_relative)
			emit_relocated(cache, insn);
		else
			emit_copy(block, insn);
		return true;
	}
}

/* Connects the branches to the address at hand. */
static void join_forwards(struct block *block)
{
	struct code_cache *cache = block->cache;

	for (unsigned i = 0; i < block->forward_count;) {
		struct forward *forward = &block->forwards[i];
		uint32_t displacement = cache_offset(cache) - forward->after;

		if (forward->target != block->address) {
			i++;
			continue;
		}
		__builtin_memcpy(cache->code + forward->after - 4, &displacement, 4);
		block->distance = MAX(block->distance, forward->distance);
		*forward = block->forwards[--block->forward_count];
	}
}

/* Moves on to the nearest target of a branch. False if there is none worth it. */
static bool skip_to_forward(struct block *block)
{
	const struct forward *last = &block->forwards[MAX(block->forward_count, 1) - 1];
	uint64_t nearest = UINT64_MAX;

	for (unsigned i = 0; i < block->forward_count; i++)
		if (block->forwards[i].target >= block->address)
			nearest = MIN(nearest, block->forwards[i].target);
	if (nearest - block->address > SKIP_MAX || nearest >= block->function.end ||
	    block->count >= INSTRUCTIONS_MAX)
		return false;
	block->address = nearest;
	block->distance = 0;
	/* A jump to the code that now follows it is left out. */
	if (last->target == nearest && last->after == cache_offset(block->cache) &&
	    block->cache->code[last->origin] == OP_JUMP) {
		block->cache->at = block->cache->code + last->origin;
		block->distance = last->distance;
		block->forward_count--;
	}
	block->copied_to = NULL;
	return true;
}

static void link_forwards(struct block *block)
{
	struct code_cache *cache = block->cache;

	for (unsigned i = 0; i < block->forward_count; i++) {
		const struct forward *forward = &block->forwards[i];
		struct cache_label *label = label_find(cache, forward->target, ARRIVAL_ANY);
		struct cache_link *link = link_add(
			cache, &(struct cache_link){ forward->target, .patch = forward->after - 4,
						     .origin = forward->origin });

		if (label)
			link_connect(cache, link, label);
	}
}

static bool parse_next(const struct block *block, struct instruction *insn)
{
	insn->address = block->address;
	insn->bytes = block->bytes + (block->address - block->start);
	if (!x86_parse(X86_64, insn->bytes, block->end - block->address, &insn->x86))
		return false;
	insn->after = insn->address + insn->x86.size;
	return true;
}

/* Returns whether the next instruction can follow. */
static bool emit_next(struct block *block)
{
	struct code_cache *cache = block->cache;
	struct instruction insn;

	if (block->address >= block->function.end || block->count >= INSTRUCTIONS_MAX ||
	    !parse_next(block, &insn)) {
		if (!block->count) {
			emit_obstacle(cache, block->address, OBSTACLE_INSTRUCTION);
			return false;
		}
		/* Keeps the branch from being taken for one that the translation will reach. */
		block->end = block->count < INSTRUCTIONS_MAX ? block->end : block->address;
		emit_mark(cache, MARK_AT, block->address, 0);
		if (block->address >= block->function.end)
			emit_lazy_jump(block, OP_JUMP, block->address);
		else
			emit_link(cache, OP_JUMP, block->address, ARRIVAL_ANY);
		block->count = INSTRUCTIONS_MAX;
		return false;
	}
	join_forwards(block);
	if (block->distance > NEAR_MAX || settings.coarse)
		block->positions[block->position_count++] =
			(struct source_position){ block->address, cache_offset(cache) };
	block->count++;
	block->address = insn.after;
	block->last_size = insn.x86.size;
	return emit_instruction(block, &insn);
}

/* Code in writable or shared memory can change with no system call, so its translation begins by
 * comparing it. It ends at the first jump, call or serializing instruction, as the processor's own
 * promise to notice a change does, and at an operand that points just ahead. */
static void take_snapshot(struct block *block)
{
	size_t size = MIN(sizeof(block->snapshot), block->end - block->start);
	struct instruction insn;

	memcpy(block->snapshot, block->bytes, size);
	block->bytes = block->snapshot;
	block->end = block->start + size;
	while (block->address - block->start < CHECKED_MAX && parse_next(block, &insn)) {
		block->address = insn.after;
		if ((insn.x86.flow != X86_NO_BRANCH && insn.x86.flow != X86_BRANCH) ||
		    (insn.x86.map == X86_MAP_0F && insn.x86.opcode == 0xa2) ||
		    (insn.x86.rip_relative && (uint32_t)insn.x86.displacement < CHECKED_MAX))
			break;
	}
	block->end = block->address;
	block->address = block->start;
}

/* An instruction can lie across two mappings. */
static uint64_t readable_end(struct code_cache *cache, const struct block *block)
{
	enum obstacle ignored = OBSTACLE_NONE;
	uint64_t end = block->region.end;

	if (end - block->start < X86_LONGEST && function_at(cache, end, &ignored).region &&
	    !ignored)
		end += X86_LONGEST;
	return MIN(end, block->start + BLOCK_SOURCE_MAX);
}

static struct cache_label *translate(struct code_cache *cache,
				     const struct function_extent *function, uint64_t address,
				     enum arrival arrival, const struct function_watch *watch)
{
	static struct block shared_block; /* too large for the stack */
	struct block *block = &shared_block;
	uint32_t label_count = cache->label_count;
	struct cache_label *label;

	memset(block, 0, offsetof(struct block, forwards));
	block->forward_count = block->position_count = 0;
	block->cache = cache;
	block->function = *function;
	block->region = *function->region;
	block->bytes = (const uint8_t *)address;
	block->start = block->address = address;
	block->end = readable_end(cache, block);
	block->distance = arrival == ARRIVAL_ANY ? FAR : 0;
	block->can_change = block->region.flags & (REGION_WRITABLE | REGION_SHARED);

	emit_call_routines(cache);
	label = label_add(cache, address, arrival, cache_offset(cache));
	if (arrival == ARRIVAL_CALL)
		emit_function_entry(cache, address);
	if (watch) {
		emit_mark(cache, MARK_AT, address, 0);
		emit_exit(cache, OP_JUMP,
			  (struct cache_link){ (uint64_t)watch, address, .kind = LINK_WATCH });
	}
	if (block->can_change) {
		take_snapshot(block);
		emit_code_check(cache, label, block->bytes, block->end - address);
	}
	while (emit_next(block) || skip_to_forward(block))
		continue;
	link_forwards(block);
	labels_publish(cache, label_count);
	return label;
}

struct cache_label *label_for(struct runtime_thread *thread, uint64_t address, enum arrival arrival,
			      enum obstacle *obstacle)
{
	struct code_cache *cache = thread->cache;
	struct cache_label *label = label_find(cache, address, arrival);
	const struct function_watch *watch = NULL;
	struct function_extent function;

	if (label)
		return label;
	function = function_at(cache, address, obstacle);
	if (!function.region || *obstacle)
		return NULL;
	if (function.marks & FUNCTION_IS_WATCHED && address == function.start &&
	    arrival != ARRIVAL_ANY)
		watch = watch_for(thread, (uint32_t)function.id % WATCHES_MAX);
	return translate(cache, &function, address, arrival, watch);
}
