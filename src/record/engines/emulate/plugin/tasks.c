/* The beginning and end of threads and processes. */
#include "src/record/engines/emulate/plugin/plugin.h"

#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

_Thread_local struct guest_thread *this_thread;

/* QEMU can hang if one thread forks while another begins or ends, so they take turns. A new thread
 * ends the turn of its parent. */
static struct {
	sem_t turn;
	pthread_key_t thread_key;
	LIST_HEAD(, guest_thread) threads;
	int32_t parent_pid, parent_tid; /* of the clone whose turn it is; 0 before the first */
	uint64_t clone_time; /* when its parent had the stack and the mappings to inherit */
} tasks;

static _Thread_local uint64_t clone_flags;

static void take_turn(void)
{
	while (sem_wait(&tasks.turn))
		continue;
}

static void end_turn(void)
{
	sem_post(&tasks.turn);
}

/* Runs once QEMU has done with a thread. */
static void release_thread(void *context)
{
	struct guest_thread *thread = context;

	this_thread = NULL;
	LIST_REMOVE(thread, siblings);
	syscall(SYS_set_robust_list, NULL, sizeof(struct robust_list_head));
	liveness_end(&thread->slot->thread);
	slot_unmap(thread);
	free(thread);
	end_turn();
}

bool tasks_install(void)
{
	return !sem_init(&tasks.turn, 0, 0) &&
	       !pthread_key_create(&tasks.thread_key, release_thread);
}

static void open_child(struct guest_thread *thread)
{
	struct {
		int32_t pid, parent_pid, tid, parent_tid;
		uint64_t time;
	} body = { getpid(), tasks.parent_pid, gettid(), tasks.parent_tid, tasks.clone_time };

	slot_open(thread, -1);
	slot_record(thread, body.time,
		    (struct perf_event_header){ PERF_RECORD_FORK, 0, sizeof(body) }, &body);
}

struct guest_thread *thread_begin(unsigned vcpu, struct guest_registers *registers)
{
	struct guest_thread *thread = calloc(1, sizeof(*thread));

	if (!thread)
		abort(); /* as QEMU itself does without memory */
	this_thread = thread;
	thread->registers = registers;
	if (qemu_get_cpu && qemu_plugin_vcpu_exit_hook)
		thread->qemu_cpu = qemu_get_cpu((int)vcpu);
	if (tasks.parent_tid) {
		open_child(thread);
	} else {
		slot_open(thread, process.inherited_slot);
		start_program(thread);
	}
	pthread_setspecific(tasks.thread_key, thread);
	LIST_INSERT_HEAD(&tasks.threads, thread, siblings);
	end_turn();
	return thread;
}

void thread_end(struct guest_thread *thread)
{
	take_turn();
	vfork_share_stack();
	thread->slot->end_time = trace_reserve_time(&thread->trace);
}

static void set_end_times(uint64_t time)
{
	struct guest_thread *thread;

	LIST_FOREACH(thread, &tasks.threads, siblings)
	thread->slot->end_time = time;
}

void process_leave(struct guest_thread *thread)
{
	take_turn();
	vfork_share_stack();
	set_end_times(trace_reserve_time(&thread->trace));
}

void process_stay(void)
{
	set_end_times(0);
	end_turn();
}

void clone_begin(struct guest_thread *thread, uint64_t flags)
{
	take_turn();
	clone_flags = flags;
	tasks.clone_time = trace_reserve_time(&thread->trace);
	tasks.parent_pid = thread->slot->pid;
	tasks.parent_tid = thread->slot->tid;
	if (flags & CLONE_VFORK)
		vfork_prepare(thread->registers->rsp);
}

/* QEMU 7.2 keeps the vanished threads in a table, and aborts when a new one takes a number. */
static void become_child(struct guest_thread *thread)
{
	for (struct guest_thread *other = LIST_FIRST(&tasks.threads), *next; other; other = next) {
		next = LIST_NEXT(other, siblings);
		slot_unmap(other);
		if (other == thread)
			continue;
		if (other->qemu_cpu)
			qemu_plugin_vcpu_exit_hook(other->qemu_cpu);
		free(other);
	}
	LIST_INIT(&tasks.threads);
	LIST_INSERT_HEAD(&tasks.threads, thread, siblings);
	channel_replace();
	open_child(thread);
	vfork_in_child();
}

void clone_end(struct guest_thread *thread, int64_t result)
{
	bool is_vfork = clone_flags & CLONE_VFORK;

	if (!result)
		become_child(thread);
	if (result <= 0 || is_vfork || !(clone_flags & CLONE_VM))
		end_turn();
	if (result && is_vfork)
		vfork_in_parent(result);
}
