/* Lets the program run on natively. Its stacks hold only its own return addresses, so a thread can
 * leave the cache between any two instructions. */
#include "src/record/engines/translate/runtime/assembler.h"
#include "src/record/engines/translate/runtime/cache.h"

#include <asm/prctl.h>
#include <signal.h>

/* A thread that takes longer is stopped, and cannot come to harm before it has left too. */
#define WAIT_STEP_NS 100000
#define WAIT_STEPS_MAX 10000

static bool all_are_out(void)
{
	bool are_out = true;

	lock(&runtime.lock);
	for (const struct runtime_thread *thread = runtime.threads; thread; thread = thread->next)
		are_out &= thread->is_parked || thread->slot->in_syscall;
	unlock(&runtime.lock);
	return are_out;
}

/* Native threads can change code and handlers unseen, so none goes while others run in the cache.
 * Those that wait in a system call come to the runtime as soon as it returns. */
static void leave_together(struct runtime_thread *thread, enum obstacle obstacle)
{
	bool is_first;

	lock(&runtime.lock);
	is_first = !runtime.is_leaving;
	runtime.is_leaving = true;
	if (is_first && runtime.cache) {
		cache_unlink_all(runtime.cache);
		forget_continuations();
	}
	thread->is_parked = true;
	unlock(&runtime.lock);
	for (int i = 0; i < WAIT_STEPS_MAX && !runtime.has_restored && !all_are_out(); i++)
		raw_syscall(SYS_nanosleep, &((struct timespec){ 0, WAIT_STEP_NS }));
	if (is_first)
		ask_recorder(&(struct runtime_request){ REQUEST_LEAVE, thread->ids,
							.obstacle = obstacle },
			     false);
	lock(&runtime.lock);
	if (!runtime.has_restored)
		signals_restore(&runtime.actions);
	runtime.has_restored = true;
	unlock(&runtime.lock);
}

void prepare_to_leave(struct runtime_thread *thread, enum obstacle obstacle)
{
	if (thread->is_seized)
		exec_failed(thread);
	if (thread->actions == &runtime.actions) {
		leave_together(thread, obstacle);
	} else {
		/* The child of a vfork goes alone. */
		log_packet(thread, PACKET_UNTRACED, obstacle, NULL, 0);
		signals_restore(thread->actions);
		thread->is_parked = true;
	}
	raw_syscall(SYS_arch_prctl, ARCH_SET_GS, 0);
}

/* The last steps run on the program's stack, for the handler of a signal that is pending. */
void run_natively(struct runtime_thread *thread, uint64_t mask)
{
	static const uint8_t used[] = { RAX, RCX, RDX, RSI, RDI, R10, R11 };
	uint8_t *at = thread->last_code;

	raw_syscall(SYS_arch_prctl, ARCH_SET_GS, 0);
	thread->start_mask = mask;
	put_constant(&at, RAX, SYS_rt_sigprocmask);
	put_constant(&at, RDI, SIG_SETMASK);
	put_constant(&at, RSI, (uint64_t)&thread->start_mask);
	put_constant(&at, RDX, 0);
	put_constant(&at, R10, sizeof(mask));
	put_bytes(&at, "\x0f\x05" /* syscall */);
	for (size_t i = 0; i < sizeof(used); i++)
		put_constant(&at, used[i], thread->regs.r[used[i]]);
	put_bytes(&at, "\xff\x25\x00\x00\x00\x00" /* jmp [rip] */);
	put_64(&at, thread->regs.rip);
	jump_with(&thread->regs, thread->last_code);
}

void leave(struct runtime_thread *thread, enum obstacle obstacle)
{
	prepare_to_leave(thread, obstacle);
	run_natively(thread, thread->slot->mask);
}

static bool overlaps(uint64_t start, uint64_t end, const void *memory, uint64_t size)
{
	return start < (uint64_t)memory + size && (uint64_t)memory < end;
}

bool overlaps_runtime(uint64_t start, uint64_t end)
{
	bool found = overlaps(start, end, (void *)settings.base, settings.size) ||
		     overlaps(start, end, runtime.shared, sizeof(struct shared));

	for (const struct code_cache *cache = runtime.cache; cache; cache = cache->older)
		found |= overlaps(start, end, cache->code, cache->size);
	for (const struct runtime_thread *thread = runtime.threads; thread; thread = thread->next)
		found |= overlaps(start, end, thread, THREAD_MEMORY) ||
			 overlaps(start, end, thread->slot,
				  shared_layout(settings.ring_size).slot_size);
	return found;
}

void unmap_thread(struct runtime_thread *thread)
{
	if ((uint64_t)thread - settings.base >= settings.size)
		unmap_pages(thread, THREAD_MEMORY);
}

/* The recorder has stopped all threads outside the runtime, and one of them runs this for all. */
void evict_main(size_t count)
{
	runtime.is_evicting = true;
	for (size_t i = 0; i < count; i++) {
		struct stopped_thread *stopped = &runtime.shared->stopped[i];

		for (struct runtime_thread *thread = runtime.threads; thread;
		     thread = thread->next) {
			if ((uint64_t)thread->slot != stopped->gs_base)
				continue;
			thread->has_own_vectors = false;
			log_time(thread, ticks_now());
			recover_state(thread, &stopped->regs);
			stopped->gs_base = 0;
		}
	}
	signals_restore(&runtime.actions);
	cache_unmap_all();
	watch_unmap();
	for (struct runtime_thread *thread = runtime.threads, *next; thread; thread = next) {
		next = thread->next;
		unmap_pages(thread->slot, shared_layout(settings.ring_size).slot_size);
		unmap_thread(thread);
	}
	unmap_pages(runtime.shared, sizeof(struct shared));
}
