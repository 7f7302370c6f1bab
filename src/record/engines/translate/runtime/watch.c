/* Functions whose calls the runtime must see itself: for --trigger, -A and -R. Their entries leave
 * the cache, and their returns are kept from matching, so that they do too. */
#include "src/record/engines/translate/runtime/cache.h"

#include <sys/param.h>

/* Calls are found by their stack pointers, since a coroutine can return on another thread. One that
 * never returns is pushed out in time. */
enum {
	SET_BITS = 12,
	WAYS = 8,
};

struct watched_call {
	uint64_t sp, return_address, entry;
	const struct function_watch *watch; /* NULL in a free entry */
	const struct runtime_thread *thread;
	uint64_t ticks, own_ticks;
};

struct watch_tables {
	struct watched_call calls[1 << SET_BITS][WAYS];
	bool is_known[WATCHES_MAX];
	struct function_watch watches[WATCHES_MAX]; /* by the recorder's number */
};

static struct watch_tables *tables;

const struct function_watch *watch_for(struct runtime_thread *thread, uint32_t number)
{
	if (!tables)
		tables = map_pages(0, sizeof(*tables), PROT_READ | PROT_WRITE);
	if (!tables || number >= WATCHES_MAX)
		return NULL;
	if (!tables->is_known[number]) {
		log_pause(thread);
		if (!ask_recorder(&(struct runtime_request){ REQUEST_WATCH, .address = number },
				  true)
			     .obstacle)
			tables->watches[number] = runtime.shared->watch;
		unlock(&runtime.asking);
		tables->is_known[number] = true;
	}
	return &tables->watches[number];
}

void watch_unmap(void)
{
	if (tables)
		unmap_pages(tables, sizeof(*tables));
}

static struct watched_call *set_of(uint64_t sp)
{
	return tables->calls[sp * 0x9e3779b97f4a7c15U >> (64 - SET_BITS)];
}

/* A clock without the tracer's share, much as views count durations. */
static uint64_t own_ticks(const struct runtime_thread *thread)
{
	uint64_t logged = thread->bytes_flushed + cursor_log_size(thread->slot->cursor);

	return thread->slot->entered_at - thread->paused - (logged * settings.byte_cost >> 8);
}

/* A chain of tail calls has one stack pointer for several functions. */
static void remember_call(struct runtime_thread *thread, const struct function_watch *watch)
{
	struct watched_call call = {
		thread->regs.r[RSP], 0, thread->regs.rip, watch, thread, thread->slot->entered_at,
		own_ticks(thread)
	};
	struct watched_call *set = set_of(call.sp), *place = set;

	if (!read_program(&call.return_address, call.sp, sizeof(call.return_address)))
		return;
	lock(&runtime.lock);
	for (struct watched_call *way = set; way < set + WAYS; way++) {
		if (way->sp == call.sp &&
		    (way->watch == watch || way->return_address != call.return_address))
			*way = (struct watched_call){ 0 };
		if (way->ticks < place->ticks)
			place = way;
	}
	*place = call;
	unlock(&runtime.lock);
	if (innermost_call(thread->slot)->sp == call.sp)
		keep_from_matching(innermost_call(thread->slot));
}

void watch_entry(struct runtime_thread *thread, const struct function_watch *watch)
{
	struct thread_slot *slot = thread->slot;

	log_values(thread, &thread->regs, thread->regs.rip, &watch->captures.at_entry);
	if (watch->trigger_ticks || watch->captures.at_return.count)
		remember_call(thread, watch);
	if (watch->trigger_ticks && (!slot->keep_from || thread->regs.r[RSP] >= thread->keep_sp)) {
		slot->keep_from = slot->sequence;
		thread->keep_sp = thread->regs.r[RSP];
	}
}

/* Takes one of the calls that return with this stack pointer. False if there is none. */
static bool take_call(uint64_t sp, struct watched_call *call)
{
	struct watched_call *set = set_of(sp), *found = NULL;

	/* Most returns that come here are of other functions. */
	for (struct watched_call *way = set; way < set + WAYS && !found; way++)
		found = way->sp == sp ? way : NULL;
	if (!found)
		return false;
	lock(&runtime.lock);
	*call = found->sp == sp ? *found : (struct watched_call){ 0 };
	if (call->watch)
		*found = (struct watched_call){ 0 };
	unlock(&runtime.lock);
	return call->watch;
}

bool watch_return(struct runtime_thread *thread, const struct regs *regs, uint64_t sp)
{
	struct watched_call call;
	bool is_too_slow = false;

	while (tables && take_call(sp, &call)) {
		int64_t ticks =
			(int64_t)(call.thread == thread ? own_ticks(thread) - call.own_ticks
							: thread->slot->entered_at - call.ticks);

		if (call.return_address != regs->rip)
			continue;
		log_values(thread, regs, call.entry, &call.watch->captures.at_return);
		is_too_slow |=
			call.watch->trigger_ticks && ticks >= (int64_t)call.watch->trigger_ticks;
	}
	if (!is_too_slow && sp >= thread->keep_sp)
		thread->slot->keep_from = 0;
	return is_too_slow;
}
