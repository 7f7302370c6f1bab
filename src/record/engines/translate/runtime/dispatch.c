/* Takes each exit from the cache, and finds where the thread goes on. */
#include "src/record/engines/translate/runtime/cache.h"

#include <linux/rseq.h>

static _Noreturn void resume_at(struct runtime_thread *thread, uint64_t code)
{
	log_pause(thread);
	thread->paused += ~thread->slot->not_last_stamp - thread->slot->entered_at;
	thread->slot->target = code;
	resume(thread);
}

void run_at(struct runtime_thread *thread, uint64_t code)
{
	log_flush_if_full(thread);
	resume_at(thread, code);
}

static bool must_leave(void)
{
	return runtime.is_leaving || !channel_is_open(&runtime.shared->channel);
}

/* Takes the lock, with room in the cache for one translation. */
static enum obstacle lock_cache(struct runtime_thread *thread)
{
	lock(&runtime.lock);
	if (runtime.edge_count > CALL_EDGES_MAX - UINT16_MAX || !cache_make_room())
		return OBSTACLE_MEMORY;
	cache_enter(thread);
	return OBSTACLE_NONE;
}

bool prepare_to_run(struct runtime_thread *thread, uint64_t *code, enum obstacle *obstacle)
{
	uint64_t address = thread->regs.rip;
	const struct cache_label *label = NULL;

	*obstacle = OBSTACLE_NONE;
	if (thread->cache && thread->cache == runtime.cache)
		label = label_find(thread->cache, address, ARRIVAL_AFTER_EVENT);
	if (!label && !must_leave()) {
		*obstacle = lock_cache(thread);
		if (!*obstacle && !runtime.is_leaving)
			label = label_for(thread, address, ARRIVAL_AFTER_EVENT, obstacle);
		unlock(&runtime.lock);
	}
	*code = label ? (uint64_t)thread->cache->code + label->code : address;
	return !*obstacle && !must_leave();
}

void run_program(struct runtime_thread *thread)
{
	enum obstacle obstacle;
	uint64_t code;

	if (!prepare_to_run(thread, &code, &obstacle))
		leave(thread, obstacle);
	run_at(thread, code);
}

/* Returns the code that the link now leads to, or NULL. Needs the lock. */
static const uint8_t *follow_link(struct runtime_thread *thread, struct cache_link *link)
{
	struct code_cache *cache = thread->cache;
	enum obstacle obstacle = OBSTACLE_NONE;
	const uint8_t *code;
	struct cache_label *label;
	int32_t displacement;

	if (link->kind == LINK_INDIRECT)
		return translate_target(cache, link, thread->regs.r[RAX]);
	/* Another thread may have come first. */
	memcpy(&displacement, cache->code + link->patch, sizeof(displacement));
	code = cache->code + link->patch + sizeof(displacement) + displacement;
	if (code != link_stub(cache, link))
		return code;
	if (link->kind == LINK_EDGE) {
		code = translate_edge(cache, link);
		if (code)
			link_patch(cache, link, code);
		return code;
	}
	label = label_for(thread, link->target, link->arrival, &obstacle);
	if (!label)
		return NULL;
	link_connect(cache, link, label);
	return cache->code + label->code;
}

/* Returns if the thread has to go the long way, through the program's own state. */
static void try_link(struct runtime_thread *thread, struct cache_link *link)
{
	const uint8_t *code = NULL;
	bool has_tried = false;

	lock(&runtime.lock);
	if (!runtime.is_leaving && cache_make_room() && thread->cache == runtime.cache &&
	    runtime.edge_count < CALL_EDGES_MAX - UINT16_MAX) {
		code = follow_link(thread, link);
		has_tried = true;
	}
	unlock(&runtime.lock);
	/* A call's arguments must follow it in the same chunk. */
	if (code && link->kind == LINK_LABEL && link->arrival == ARRIVAL_CALL)
		resume_at(thread, (uint64_t)code);
	if (code)
		run_at(thread, (uint64_t)code);
	recover_state(thread, &thread->regs);
	/* The target is no code, and the program must get there to fault. */
	if (has_tried && link->kind == LINK_LABEL)
		thread->regs.rip = link->target;
}

/* The kernel restarts such a section only at its own addresses. This is the last line of defence:
 * the recorder has refused the files that declare them. */
static bool is_in_rseq(const struct runtime_thread *thread)
{
	return thread->rseq &&
	       *(const volatile uint64_t *)(thread->rseq + offsetof(struct rseq, rseq_cs));
}

static void take_exit(struct runtime_thread *thread, struct cache_link *link)
{
	struct regs at_exit;

	switch (link->kind) {
	case LINK_FULL:
		run_at(thread, (uint64_t)thread->cache->code + link->origin);
	case LINK_STALE:
		lock(&runtime.lock);
		label_drop(thread->cache, &thread->cache->labels[link->target], false);
		unlock(&runtime.lock);
		break;
	case LINK_REBOUND:
		lock(&runtime.lock);
		cache_drop(thread->cache, link->from, link->from + 1, false);
		forget_continuations();
		unlock(&runtime.lock);
		break;
	case LINK_WATCH:
		thread->regs.rip = link->from;
		watch_entry(thread, (const struct function_watch *)link->target);
		run_at(thread, (uint64_t)thread->cache->code + link->patch + 4);
	case LINK_SYSCALL:
		at_exit = thread->regs;
		recover_state(thread, &thread->regs);
		thread->logs_syscall = link->is_logged;
		thread->syscall_end = link->from;
		intercept_syscall(thread);
		thread->regs = at_exit;
		run_at(thread, link->target);
	case LINK_OBSTACLE:
		recover_state(thread, &thread->regs);
		leave(thread, link->target);
	case LINK_RETURN:
		break;
	default:
		try_link(thread, link);
		return;
	}
	recover_state(thread, &thread->regs);
}

void exit_main(struct runtime_thread *thread)
{
	struct cache_link *link = &thread->cache->links[thread->slot->exit];

	thread->regs.rip = (uint64_t)link_stub(thread->cache, link);
	thread->has_own_vectors = true;
	log_time(thread, thread->slot->entered_at);
	if (thread->is_seized && link->kind != LINK_SYSCALL)
		exec_failed(thread);
	if (must_leave() || is_in_rseq(thread)) {
		recover_state(thread, &thread->regs);
		leave(thread, is_in_rseq(thread) ? OBSTACLE_RSEQ : OBSTACLE_NONE);
	}
	take_exit(thread, link);
	run_program(thread);
}
