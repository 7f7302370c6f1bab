#include "src/record/engines/translate/runtime/sequences.h"

#include <sys/param.h>

/* Takes the return address in %rbp and the edge's number, of @size bytes, in %ebx. A size of 0 is
 * for a call that is not logged. The code that follows the next instruction at the place that
 * called it is where the program's call returns. */
static uint32_t emit_call_routine(struct code_cache *cache, unsigned size, bool is_stamped)
{
	unsigned used = is_stamped ? WORKING : BIT(RCX);
	uint8_t **at = &cache->at, *full;
	struct cache_link *exit;
	uint32_t start;

	emit_mark(cache, MARK_CALL_UNDONE, 0, used);
	exit = emit_exit(cache, OP_JUMP, (struct cache_link){ .kind = LINK_FULL });
	full = *at - BRANCH_SIZE;
	emit_nop(cache, -cache_offset(cache) % 16);
	start = cache_offset(cache);
	emit_mark(cache, MARK_CALL_UNDONE, 0, 0);
	emit_save(cache, used);
	emit_mark(cache, MARK_CALL_UNDONE, 0, used);
	exit->origin = cache_offset(cache);
	short_jump_ends(emit_room_test(cache, CALLS_ROOM), full);
	if (size)
		short_jump_ends(emit_room_test(cache, LOG_ROOM), full);
	if (is_stamped)
		emit_stamp(cache);
	if (size) {
		emit_log_position(cache, RCX);
		put_slot_element(at, OP_STORE_32, RBX, RCX, LOG_AT(0));
	}
	if (is_stamped)
		put_slot_element(at, OP_STORE_8, REG_AH, RCX, LOG_AT(size));

	emit_call_position(cache, RCX);
	put_slot_element(at, OP_STORE, RBP, RCX, CALL_FIELD(return_address) - CALL_SIZE);
	put_slot_element(at, OP_STORE, RSP, RCX, CALL_FIELD(sp) - CALL_SIZE);
	put_slot_element(at, OP_STORE_32, RBX, RCX, CALL_FIELD(status) - CALL_SIZE);
	put_operand(at, OP_LOAD, RBX, RSP, 0);
	put_operand(at, OP_LEA, RBX, RBX, BRANCH_SIZE);
	put_slot_element(at, OP_STORE, RBX, RCX, CALL_FIELD(continuation) - CALL_SIZE);
	emit_commit(cache, size + is_stamped, 1);
	emit_mark(cache, MARK_CALL_DONE, 0, used | BIT(RBX));
	emit_restore(cache, used | BIT(RBX));
	put_bytes(at, "\xc3" /* ret */);
	return start;
}

/* Goes on to the continuation if the return is that of the innermost open call, with a real ret, so
 * that the processor predicts it. The return address is in %rsi, and that call's position in %rdi.
 */
static void emit_matched_return(struct code_cache *cache, uint32_t operand, unsigned used, int tag)
{
	uint8_t **at = &cache->at;
	unsigned size = 0;

	emit_mark(cache, MARK_RETURNING, operand, used);
	/* Comparing is worth saving the flags: with jrcxz, a match would be a taken branch. */
	put_bytes(at, "\x48\x89\xc1" /* mov rcx, rax */);
	emit_save_flags(cache);
	emit_mark(cache, MARK_RETURNING, operand, used | SAVED_FLAGS);
	put_slot_element(at, OP_COMPARE, RSI, RDI, CALL_FIELD(return_address));
	emit_exit(cache, OP_BRANCH_UNEQUAL, (struct cache_link){ .kind = LINK_RETURN });
	put_slot_element(at, OP_COMPARE, RSP, RDI, CALL_FIELD(sp));
	emit_exit(cache, OP_BRANCH_UNEQUAL, (struct cache_link){ .kind = LINK_RETURN });
	emit_restore_flags(cache);
	emit_mark(cache, MARK_RETURNING, operand, used);
	put_bytes(at, "\x48\x89\xc8" /* mov rax, rcx */);
	if (tag != CALL_RETURN_STAMPED)
		used &= ~BIT(RAX);
	if (tag >= 0)
		size = emit_record(cache, tag, 1, tag == CALL_RETURN_STAMPED);
	put_slot_element(at, OP_LOAD, RSI, RDI, CALL_FIELD(continuation));
	emit_commit(cache, size, -1);
	emit_mark(cache, MARK_RETURNED, operand, used);
	put_operand(at, OP_STORE, RSI, RSP, 0);
	emit_restore(cache, used);
	put_8(at, (uint16_t)operand ? 0xc2 : 0xc3);
	if ((uint16_t)operand) {
		put_8(at, operand);
		put_8(at, operand >> 8);
	}
}

static uint32_t emit_return_routine(struct code_cache *cache, uint32_t operand, bool is_stamped)
{
	unsigned used = BIT(RSI) | BIT(RDI) | (is_stamped ? WORKING : BIT(RAX) | BIT(RCX));
	uint8_t **at = &cache->at, *unlogged, *logged;
	uint32_t start;

	emit_mark(cache, MARK_RETURNING, operand, BIT(RSI));
	emit_nop(cache, -cache_offset(cache) % 16);
	start = cache_offset(cache);
	emit_save(cache, used & ~BIT(RSI));
	emit_mark(cache, MARK_RETURNING, operand, used);
	emit_call_position(cache, RDI);
	/* With tail calls, only the call knows whether its return is to be logged. */
	if (settings.filtered) {
		put_slot_element(at, OP_LOAD_8, RCX, RDI, CALL_FIELD(status));
		unlogged = put_short_jump(at, OP_JRCXZ);
		put_branch(at, OP_JUMP, *at);
		logged = *at;
		short_jump_ends(unlogged, *at);
		emit_matched_return(cache, operand, used, -1);
		memcpy(logged - 4, &(uint32_t){ (uint32_t)(*at - logged) }, 4);
	}
	emit_matched_return(cache, operand, used, is_stamped ? CALL_RETURN_STAMPED : CALL_RETURN);
	return start;
}

void emit_call_routines(struct code_cache *cache)
{
	if (cache->call_routines[0][0])
		return;
	cache->call_routines[0][0] = emit_call_routine(cache, 0, false);
	for (unsigned size = 2; size <= 4; size++)
		for (int is_stamped = 0; is_stamped < 2; is_stamped++)
			cache->call_routines[size - 1][is_stamped] =
				emit_call_routine(cache, size, is_stamped);
}

static bool needs_stamp(bool is_near, uint32_t marks)
{
	/* How long untraced code has run since the last event is never known. */
	return !settings.coarse && (!is_near || settings.stamps_all || marks & FUNCTION_LEFT_OUT);
}

static uint32_t new_edge(const struct program_branch *transfer, enum call_edge_kind kind,
			 unsigned flags, unsigned *size)
{
	if (transfer->through_stub)
		flags |= EDGE_THROUGH_STUB;
	if (transfer->through_slot)
		flags |= EDGE_THROUGH_SLOT;
	if (transfer->to.marks & FUNCTION_SKIPPED)
		flags |= EDGE_SKIPPED;
	else if ((transfer->to.marks & (FUNCTION_LEFT_OUT | FUNCTION_IS_PLT)) == FUNCTION_LEFT_OUT)
		flags |= EDGE_FILTERED;
	return log_new_edge((struct call_edge){ transfer->after, transfer->size, kind,
						transfer->target, flags },
			    size);
}

void emit_call(struct code_cache *cache, const struct program_branch *call)
{
	/* A call out of traced code is a leaf in the tree, unless --skip names its target. */
	bool is_logged = !(call->to.marks & FUNCTION_SKIPPED) &&
			 !(call->from.marks & call->to.marks & FUNCTION_LEFT_OUT);
	bool is_stamped = is_logged && needs_stamp(call->is_near, call->from.marks);
	unsigned size = 1;
	uint32_t edge = is_logged ? new_edge(call, EDGE_CALL, is_stamped * EDGE_STAMPED, &size) : 0;

	put_constant(&cache->at, RBP, call->after);
	put_constant(&cache->at, RBX, edge);
	/* The routine relies on nothing coming between the two calls. */
	emit_nop(cache, patch_padding(cache, BRANCH_SIZE + 1));
	put_branch(&cache->at, OP_CALL, cache->code + cache->call_routines[size - 1][is_stamped]);
	emit_mark(cache, MARK_CALLING, call->target, BIT(RBP));
	emit_link(cache, OP_CALL, call->target, ARRIVAL_CALL)->owner = call->owner;
}

void emit_slot_check(struct code_cache *cache, const struct program_branch *call, uint64_t slot)
{
	uint64_t address = call->after - call->size;

	emit_save(cache, BIT(RCX));
	emit_mark(cache, MARK_AT, address, CALL_REGISTERS | BIT(RCX));
	put_bytes(&cache->at, "\x48\x89\xcb" /* mov rbx, rcx */);
	put_constant(&cache->at, RBP, slot);
	put_operand(&cache->at, OP_LOAD, RBP, RBP, 0);
	put_constant(&cache->at, RCX, -call->target);
	put_bytes(&cache->at, "\x48\x8d\x0c\x29" /* lea rcx, [rcx + rbp] */);
	emit_exit_unless_zero(cache, (struct cache_link){ .from = address, .kind = LINK_REBOUND });
	put_bytes(&cache->at, "\x48\x89\xd9" /* mov rcx, rbx */);
	emit_mark(cache, MARK_AT, address, CALL_REGISTERS);
}

/* The stack gets the program's own return address, so that unwinders and debuggers see that. */
void emit_function_entry(struct code_cache *cache, uint64_t address)
{
	emit_mark(cache, MARK_CALLED, address, BIT(RBP));
	put_operand(&cache->at, OP_STORE, RBP, RSP, 0);
	emit_mark(cache, MARK_AT, address, BIT(RBP));
	emit_restore(cache, BIT(RBP));
}

void emit_return(struct code_cache *cache, uint64_t address, uint16_t popped, uint32_t marks,
		 bool is_near)
{
	bool is_stamped = needs_stamp(is_near, marks);
	uint32_t operand = popped | (marks & FUNCTION_LEFT_OUT ? 0 : RETURN_IS_LOGGED);
	struct return_routine wanted = { operand << 1 | is_stamped };
	uint8_t *after_jump;

	emit_mark(cache, MARK_AT, address, 0);
	emit_save(cache, BIT(RSI));
	put_operand(&cache->at, OP_LOAD, RSI, RSP, 0);
	emit_mark(cache, MARK_AT, address, BIT(RSI));
	put_branch(&cache->at, OP_JUMP, cache->at);
	after_jump = cache->at;
	for (uint32_t i = 0; i < cache->return_routine_count && !wanted.code; i++)
		if (cache->return_routines[i].key == wanted.key)
			wanted.code = cache->return_routines[i].code;
	if (!wanted.code) {
		wanted.code = emit_return_routine(cache, operand, is_stamped);
		if (cache->return_routine_count < RETURN_ROUTINES_MAX)
			cache->return_routines[cache->return_routine_count++] = wanted;
	}
	__builtin_memcpy(after_jump - 4,
			 &(uint32_t){ (uint32_t)(cache->code + wanted.code - after_jump) }, 4);
}

/* In generated code, functions are not known until the trace is read. */
static bool may_leave_function(const struct program_branch *jump)
{
	/* An exception can go to an outer call of the same function. */
	if (jump->from.id != jump->to.id || (jump->is_indirect && jump->follows_switch))
		return true;
	if (jump->from.region->flags & REGION_GENERATED)
		return jump->is_indirect || jump->target - jump->after + 4096 > 2 * 4096;
	/* This one shows that binding is lazy. */
	return jump->is_indirect && jump->from.marks & FUNCTION_IS_PLT;
}

/* Traced code may have called the stub, and then needs to learn its target. */
static bool leaves_untraced_stub(const struct program_branch *jump)
{
	return jump->from.marks & FUNCTION_IS_PLT && jump->is_indirect &&
	       jump->from.marks & jump->to.marks & FUNCTION_LEFT_OUT &&
	       !(jump->from.marks & FUNCTION_SKIPPED);
}

bool jump_is_silent(const struct program_branch *jump)
{
	/* One into skipped code counts, since it can be the loader's, at the end of lazy binding.
	 */
	return !may_leave_function(jump) ||
	       (jump->from.marks & jump->to.marks & FUNCTION_LEFT_OUT &&
		!leaves_untraced_stub(jump));
}

/* Logs the return address and the status of the innermost open call. Uses %rax and %rdx. */
static unsigned emit_open_call(struct code_cache *cache, unsigned offset)
{
	emit_call_position(cache, RDX);
	put_slot_element(&cache->at, OP_LOAD, RAX, RDX, CALL_FIELD(return_address));
	put_slot_element(&cache->at, OP_STORE, RAX, RCX, LOG_AT(offset));
	put_slot_element(&cache->at, OP_LOAD_8, RAX, RDX, CALL_FIELD(status));
	put_slot_element(&cache->at, OP_STORE_8, RAX, RCX, LOG_AT(offset + 8));
	return 9;
}

/* For the innermost open call, which is at %rdx. */
static void emit_count_as_logged(struct code_cache *cache)
{
	uint8_t *unlogged, *logged;

	put_slot_element(&cache->at, OP_LOAD_8, RCX, RDX, CALL_FIELD(status));
	unlogged = put_short_jump(&cache->at, OP_JRCXZ);
	logged = put_short_jump(&cache->at, OP_JUMP_SHORT);
	short_jump_ends(unlogged, cache->at);
	put_slot_element(&cache->at, OP_STORE_IMMEDIATE_8, 0, RDX, CALL_FIELD(status));
	put_8(&cache->at, CALL_LOGGED);
	short_jump_ends(logged, cache->at);
}

static unsigned jump_flags(const struct program_branch *jump)
{
	bool is_entry = jump->target == jump->to.start || jump->to.marks & FUNCTION_IS_PLT;
	unsigned flags = needs_stamp(jump->is_near, jump->from.marks) ? EDGE_STAMPED : 0;

	/* As after longjmp or an exception: the stack pointer tells which frame goes on. */
	if (jump->follows_switch || (jump->is_indirect && !is_entry))
		return flags | EDGE_HAS_STACK;
	if (is_entry && jump->from.marks & ~jump->to.marks & FUNCTION_LEFT_OUT)
		return flags | EDGE_ENTERS;
	return flags;
}

static void emit_jump_end(struct code_cache *cache, const struct program_branch *jump,
			  unsigned saved, enum arrival arrival)
{
	emit_mark(cache, MARK_AT, jump->target, saved);
	emit_restore(cache, saved);
	emit_link(cache, OP_JUMP, jump->target, arrival)->owner = jump->owner;
}

static void emit_mark_before(struct code_cache *cache, const struct program_branch *jump,
			     unsigned saved)
{
	if (jump->is_taken)
		emit_mark(cache, MARK_FALLEN_INTO, jump->target, saved);
	else
		emit_mark(cache, MARK_AT, jump->after - jump->size, saved);
}

void emit_jump(struct code_cache *cache, const struct program_branch *jump, unsigned saved)
{
	unsigned flags, needed, size;
	uint32_t edge;

	if (jump_is_silent(jump)) {
		emit_jump_end(cache, jump, saved, ARRIVAL_ANY);
		return;
	}
	flags = jump_flags(jump);
	needed = saved | (flags & (EDGE_STAMPED | EDGE_ENTERS) ? WORKING : BIT(RCX));
	emit_mark_before(cache, jump, saved);
	emit_save(cache, needed & ~saved);
	emit_mark_before(cache, jump, needed);
	if (leaves_untraced_stub(jump)) {
		uint8_t *unlogged, *logged;

		emit_call_position(cache, RCX);
		put_slot_element(&cache->at, OP_LOAD_8, RCX, RCX, CALL_FIELD(status));
		unlogged = put_short_jump(&cache->at, OP_JRCXZ);
		logged = put_short_jump(&cache->at, OP_JUMP_SHORT);
		short_jump_ends(unlogged, cache->at);
		emit_jump_end(cache, jump, needed, ARRIVAL_ANY);
		short_jump_ends(logged, cache->at);
		emit_mark_before(cache, jump, needed);
	}
	/* A jump straight after a call needs no check of its own: the log has room for one. */
	if (flags || !jump->is_near || !(jump->from.marks & FUNCTION_IS_PLT))
		emit_room_check(cache);
	edge = new_edge(jump, jump->is_indirect ? EDGE_JUMP_INDIRECT : EDGE_JUMP, flags, &size);
	size = emit_record(cache, edge, size, flags & EDGE_STAMPED);
	if (flags & EDGE_HAS_STACK) {
		put_slot_element(&cache->at, OP_STORE, RSP, RCX, LOG_AT(size));
		size += 8;
	}
	if (flags & EDGE_ENTERS)
		size += emit_open_call(cache, size);
	emit_commit(cache, size, 0);
	if (flags & EDGE_ENTERS) {
		emit_mark(cache, MARK_ENTERING, jump->target, needed);
		emit_count_as_logged(cache);
	}
	/* A jump from stub to stub must check, or a loop of them could overrun the log. */
	emit_jump_end(cache, jump, needed,
		      jump->to.marks & FUNCTION_IS_PLT && jump->from.marks & FUNCTION_IS_PLT
			      ? ARRIVAL_ANY
			      : ARRIVAL_AFTER_EVENT);
}

static void emit_in_syscall(struct code_cache *cache, bool value)
{
	put_slot_operand(&cache->at, OP_STORE_IMMEDIATE_8, 0, SLOT(in_syscall));
	put_8(&cache->at, value);
}

void emit_syscall(struct code_cache *cache, uint64_t after, uint8_t size, bool is_logged)
{
	const unsigned used = BIT(RAX) | BIT(RDX);
	uint64_t address = after - size;
	struct cache_link *link;
	unsigned length;

	emit_mark(cache, MARK_AT, address, 0);
	emit_save(cache, WORKING);
	emit_mark(cache, MARK_AT, address, WORKING);
	/* A number past the table reads some other part of the slot, and the runtime decides. */
	put_bytes(&cache->at, "\x0f\xb7\xc8" /* movzx ecx, ax */);
	put_slot_element(&cache->at, OP_LOAD_8, RCX, RCX, SLOT(intercepts));
	link = emit_exit_unless_zero(
		cache,
		(struct cache_link){ .from = after, .kind = LINK_SYSCALL, .is_logged = is_logged });
	link->target = (uint64_t)cache->at;
	if (is_logged) {
		struct program_branch call = { after, .size = size };
		uint32_t edge = new_edge(&call, EDGE_SYSCALL, EDGE_STAMPED, &length);

		emit_room_check(cache);
		emit_commit(cache, emit_record(cache, edge, length, true), 0);
		emit_restore(cache, used);
	}
	emit_in_syscall(cache, true);
	put_bytes(&cache->at, "\x0f\x05" /* syscall */);
	emit_mark(cache, MARK_IN_SYSCALL, after, 0);
	emit_in_syscall(cache, false);
	if (is_logged) {
		emit_save(cache, used);
		emit_mark(cache, MARK_IN_SYSCALL, after, used);
		emit_commit(cache, emit_record(cache, CALL_RESUME, 1, true), 0);
		emit_restore(cache, used);
	}
	put_constant(&cache->at, RCX, after);
	emit_link(cache, OP_JUMP, after, ARRIVAL_AFTER_EVENT);
}

void emit_code_check(struct code_cache *cache, const struct cache_label *label,
		     const uint8_t *bytes, size_t size)
{
	const unsigned used = BIT(RAX) | BIT(RCX);
	uint8_t **at = &cache->at, *check, *stale;

	emit_mark(cache, MARK_AT, label->address, 0);
	emit_save(cache, used);
	emit_mark(cache, MARK_AT, label->address, used);
	emit_save_flags(cache);
	emit_mark(cache, MARK_AT, label->address, used | SAVED_FLAGS);
	check = put_short_jump(at, OP_JUMP_SHORT);
	stale = *at;
	emit_exit(cache, OP_JUMP,
		  (struct cache_link){ (uint64_t)(label - cache->labels), .kind = LINK_STALE });
	short_jump_ends(check, *at);
	put_constant(at, RCX, label->address);
	for (size_t done = 0; done < size; done += size < 4 ? 1 : 4) {
		size_t offset = size < 4 ? done : MIN(done, size - 4);

		put_operand(at, size < 4 ? 0x80 : 0x81, 7, RCX, (int32_t)offset); /* cmp */
		memcpy(*at, bytes + offset, size < 4 ? 1 : 4);
		*at += size < 4 ? 1 : 4;
		put_branch(at, OP_BRANCH_UNEQUAL, stale);
	}
	emit_restore_flags(cache);
	emit_mark(cache, MARK_AT, label->address, used);
	emit_restore(cache, used);
}
