/* Sets up the threads that the recorder has sent here: one after an exec, all after attaching. */
#include "src/record/engines/translate/runtime/cache.h"

#include <asm/prctl.h>
#include <errno.h>
#include <linux/prctl.h>
#include <signal.h>

struct runtime runtime;

static uint64_t slot_size(void)
{
	return shared_layout(settings.ring_size).slot_size;
}

bool channel_attach(int fd)
{
	long shared = raw_syscall(SYS_mmap, NULL, sizeof(struct shared), PROT_READ | PROT_WRITE,
				  MAP_SHARED, fd, 0);

	raw_syscall(SYS_close, fd);
	runtime.shared = raw_failed(shared) ? NULL : (struct shared *)shared;
	runtime.channel_end = (char *)shared + sizeof(struct shared);
	return runtime.shared;
}

bool thread_add_slot(struct runtime_thread *thread)
{
	struct channel_header *channel = &runtime.shared->channel;
	struct thread_slot *slot = channel->slot_count < channel->slot_capacity
					   ? channel_map_next(runtime.channel_end, slot_size())
					   : NULL;

	if (!slot)
		return false;
	runtime.channel_end = (char *)slot + slot_size();
	slot->cursor = CURSOR_START;
	slot->enter = (uint64_t)enter;
	slot->thread = (uint64_t)thread;
	slot->self = (uint64_t)slot;
	syscalls_mark_intercepts(slot->intercepts);
	channel->slot_count++;
	thread->slot = slot;
	thread->next = runtime.threads;
	runtime.threads = thread;
	return true;
}

struct runtime_thread *thread_new(void)
{
	struct runtime_thread *thread = runtime.threads;

	while (thread && !thread->is_free)
		thread = thread->next;
	if (thread) {
		thread->is_free = thread->is_parked = thread->is_seized = false;
		thread->slot->in_syscall = false;
		return thread;
	}
	thread = map_pages(0, THREAD_MEMORY, PROT_READ | PROT_WRITE | PROT_EXEC);
	if (!thread || thread_add_slot(thread))
		return thread;
	unmap_pages(thread, THREAD_MEMORY);
	return NULL;
}

void thread_begin(struct runtime_thread *thread, uint64_t mask)
{
	struct packet_start start = { thread->ids, thread->parent };

	raw_syscall(SYS_arch_prctl, ARCH_SET_GS, thread->slot);
	raw_syscall(SYS_prctl, PR_GET_NAME, start.name);
	thread->slot->mask = mask;
	log_begin(thread);
	log_packet(thread, PACKET_START, thread->slot->sequence, &start, sizeof(start));
}

/* Undoes the recorder's restart of a system call, where a signal has arrived meanwhile. */
static void interrupt_syscall(struct runtime_thread *thread)
{
	if (thread->start_interruption == INTERRUPTED_BY_NONE ||
	    !signal_is_waiting(thread, thread->start_mask,
			       thread->start_interruption == INTERRUPTED_BY_ANY ? 0 : SA_RESTART))
		return;
	thread->regs.rip += SYSCALL_SIZE;
	thread->regs.r[RAX] = -EINTR;
}

void thread_main(struct runtime_thread *thread)
{
	static bool has_started;
	bool has_slot;

	thread->ids = (struct task_ids){ settings.pid, thread->start_tid };
	thread->own_pid = (int32_t)raw_syscall(SYS_getpid);
	thread->born = ticks_now();
	thread->actions = &runtime.actions;
	lock(&runtime.lock);
	if (!has_started && channel_attach(settings.fd))
		signals_take_over(&runtime.actions);
	has_started = true;
	runtime.is_nested = thread->own_pid != settings.pid;
	has_slot = runtime.shared && thread_add_slot(thread);
	unlock(&runtime.lock);
	interrupt_syscall(thread);
	if (!has_slot) {
		if (runtime.shared)
			prepare_to_leave(thread, OBSTACLE_MEMORY);
		run_natively(thread, thread->start_mask);
	}
	thread_begin(thread, thread->start_mask);
	log_branch(thread, CALL_BRANCH_RESUME, thread->regs.rip, 0);
	run_program(thread);
}
