/* Turns the registers at any instruction of the cache into those that the program would have at
 * one of its own. This is how signal handlers see original addresses, and how threads leave. */
#include "src/record/engines/translate/runtime/assembler.h"
#include "src/record/engines/translate/runtime/cache.h"

enum {
	FLAGS_OF_LAHF = 0xd5,
	FLAG_OVERFLOW = 0x800,
};

static bool is_between(uint64_t address, const uint8_t *start, const uint8_t *end)
{
	return address >= (uint64_t)start && address < (uint64_t)end;
}

static void load_saved(const struct thread_slot *slot, struct regs *regs)
{
	static const uint8_t order[] = { RAX, RCX, RDX, RSI, RDI, R10, R11 };

	for (size_t i = 0; i < sizeof(order); i++)
		regs->r[order[i]] = slot->saved[i];
}

/* Moves from entry.S or an exit stub to the translated code with the same state. */
static void step_into_cache(const struct runtime_thread *thread, struct regs *regs)
{
	const struct code_cache *cache = thread->cache;
	const struct cache_link *link = NULL;

	if (is_between(regs->rip, resume_unblocked, resume_end)) {
		load_saved(thread->slot, regs);
		regs->rip = thread->slot->target;
	}
	if (is_between(regs->rip, enter_saved, enter_blocked))
		load_saved(thread->slot, regs);
	if (is_between(regs->rip, enter, enter_blocked))
		link = &cache->links[thread->slot->exit];
	else if (is_between(regs->rip, cache->stubs, cache->stubs + cache->link_count * STUB_SIZE))
		link = &cache->links[(regs->rip - (uint64_t)cache->stubs) / STUB_SIZE];
	if (!link)
		return;
	regs->rip = (uint64_t)cache->code + link->origin;
	if (link->kind == LINK_LABEL && link->is_call)
		regs->r[RSP] += 8;
}

static const struct mark *mark_at(const struct code_cache *cache, uint64_t code)
{
	uint32_t low = 0, high = cache->mark_count, offset = code - (uint64_t)cache->code;

	while (high - low > 1) {
		uint32_t middle = (low + high) / 2;

		if (cache->marks[middle].code <= offset)
			low = middle;
		else
			high = middle;
	}
	return &cache->marks[low];
}

static void restore_registers(const struct thread_slot *slot, struct regs *regs, unsigned saved)
{
	if (saved & SAVED_FLAGS) {
		uint8_t overflow = regs->r[RAX]; /* 0 or 1, plus 0x7f near the end */

		regs->rflags &= ~(uint64_t)(FLAGS_OF_LAHF | FLAG_OVERFLOW);
		regs->rflags |= (regs->r[RAX] >> 8 & FLAGS_OF_LAHF) |
				(overflow == 1 || overflow == 0x80 ? FLAG_OVERFLOW : 0);
	}
	for (unsigned reg = 0; reg < R8; reg++)
		if (saved & ~SAVED_FLAGS & 1U << reg)
			regs->r[reg] = slot->scratch[reg];
}

static uint64_t pop(struct regs *regs)
{
	regs->r[RSP] += 8;
	return *(const uint64_t *)(regs->r[RSP] - 8);
}

static void finish_return(struct runtime_thread *thread, struct regs *regs, uint32_t operand)
{
	uint64_t sp = regs->r[RSP];
	bool is_trigger;

	regs->rip = pop(regs);
	regs->r[RSP] += (uint16_t)operand;
	is_trigger = watch_return(thread, regs, sp);
	log_return(thread, regs->rip, sp, operand & RETURN_IS_LOGGED);
	if (is_trigger)
		ask_recorder(&(struct runtime_request){ REQUEST_TRIGGER }, false);
}

/* Returns false if it only got as far as other translated code. */
static bool apply_mark(struct runtime_thread *thread, struct regs *regs, const struct mark *mark)
{
	uint64_t rbp = regs->r[RBP], past = regs->rip - (uint64_t)thread->cache->code - mark->code;

	restore_registers(thread->slot, regs, mark->saved);
	regs->rip = mark->address;
	switch (mark->kind) {
	case MARK_COPIED:
		regs->rip += past;
		return true;
	case MARK_IN_SYSCALL:
		regs->r[RCX] = mark->address;
		return true;
	case MARK_CALLING:
	case MARK_CALLED:
		regs->r[RSP] -= mark->kind == MARK_CALLING ? 8 : 0;
		*(uint64_t *)regs->r[RSP] = rbp;
		return true;
	case MARK_ENTERING:
		if (innermost_call(thread->slot)->status == CALL_UNLOGGED)
			innermost_call(thread->slot)->status = CALL_LOGGED;
		return true;
	case MARK_FALLEN_INTO:
		log_branch(thread, CALL_BRANCH_JUMP, regs->rip, 0);
		return true;
	case MARK_CALL_UNDONE:
	case MARK_CALL_DONE:
		regs->rip = pop(regs) - (mark->kind == MARK_CALL_UNDONE);
		return false;
	case MARK_RETURNING:
		finish_return(thread, regs, mark->address);
		return true;
	case MARK_RETURNED:
		regs->rip = innermost_call(thread->slot)[-1].return_address << 8 >> 8;
		regs->r[RSP] += 8 + (uint16_t)mark->address;
		return true;
	default:
		return true;
	}
}

bool is_own_access(const struct runtime_thread *thread, uint64_t rip)
{
	const struct code_cache *cache = thread->cache;

	if (!cache || !is_between(rip, cache->code, cache->code_end))
		return is_between(rip, resume_unblocked, resume_end);
	return *(const uint8_t *)rip == PREFIX_GS || mark_at(cache, rip)->saved & SAVED_FLAGS;
}

void recover_state(struct runtime_thread *thread, struct regs *regs)
{
	const struct code_cache *cache = thread->cache;

	if (thread->slot->in_syscall)
		log_branch(thread, CALL_BRANCH_RESUME, 0, 0);
	thread->slot->in_syscall = false;
	if (!cache)
		return;
	step_into_cache(thread, regs);
	/* Anywhere else, the thread has jumped to what is no code, and is about to fault there. */
	while (is_between(regs->rip, cache->code, cache->code_end) &&
	       !apply_mark(thread, regs, mark_at(cache, regs->rip)))
		continue;
}
