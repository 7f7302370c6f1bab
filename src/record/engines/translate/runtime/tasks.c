/* New threads and processes, exec and exit. */
#include "src/record/engines/translate/runtime/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

static uint64_t clone_flags(const uint64_t *r)
{
	uint64_t flags = 0;

	switch ((uint32_t)r[RAX]) {
	case SYS_clone:
		return (uint32_t)r[RDI];
	case SYS_clone3:
		read_program(&flags, r[RDI], sizeof(flags));
		return flags;
	case SYS_vfork:
		return CLONE_VM | CLONE_VFORK;
	default:
		return 0;
	}
}

static void release_thread(struct runtime_thread *thread)
{
	lock(&runtime.lock);
	cache_leave(thread);
	thread->is_parked = true;
	unlock(&runtime.lock);
}

/* A child in the same memory shares the cache and the channel, even as a process of its own. */
static _Noreturn void clone_sharing_memory(struct runtime_thread *parent, uint64_t flags)
{
	struct runtime_thread *child;
	long result;

	lock(&runtime.lock);
	child = thread_new();
	if (child && !(flags & CLONE_SIGHAND))
		child->own_actions = *parent->actions;
	unlock(&runtime.lock);
	if (!child)
		leave(parent, OBSTACLE_MEMORY);
	child->regs = parent->regs;
	child->start_mask = parent->slot->mask;
	child->actions = flags & CLONE_SIGHAND ? parent->actions : &child->own_actions;
	child->parent = parent->ids;
	child->own_pid = parent->own_pid;
	child->clone_flags = flags;
	child->syscall_end = parent->syscall_end;
	child->logs_syscall = parent->logs_syscall;
	child->fault.signal = 0;
	child->rseq = 0;
	child->slot->keep_from = 0;
	syscall_begins(parent);
	if (!(flags & CLONE_THREAD))
		log_packet(parent, PACKET_FORK, 0, NULL, 0);
	child->born = ticks_now();
	parent->slot->in_syscall = true;
	result = clone_thread(&parent->regs, child);
	parent->slot->in_syscall = false;
	log_time(parent, ticks_now());
	if (!raw_failed(result) && flags & CLONE_VFORK) {
		unlock_if_held_by(&runtime.asking, child);
		unlock_if_held_by(&runtime.lock, child);
		log_packet(child, PACKET_END, 0, NULL, 0);
	}
	if (raw_failed(result) || flags & CLONE_VFORK) {
		release_thread(child);
		child->is_free = true;
	}
	syscall_ends(parent, result);
}

/* The child starts from a copy of the parent's own struct, and of a cache that nobody is changing.
 */
static _Noreturn void clone_copying_memory(struct runtime_thread *thread, uint64_t flags)
{
	uint64_t own_flags = thread->clone_flags;
	long result;

	lock(&runtime.lock);
	thread->start_mask = thread->slot->mask;
	thread->clone_flags = flags;
	runtime.shared->forks++;
	syscall_begins(thread);
	log_packet(thread, PACKET_FORK, 0, NULL, 0);
	thread->born = ticks_now();
	result = clone_thread(&thread->regs, thread);
	thread->clone_flags = own_flags;
	log_time(thread, ticks_now());
	if (raw_failed(result))
		runtime.shared->forks--;
	unlock(&runtime.lock);
	syscall_ends(thread, result);
}

void on_clone(struct runtime_thread *thread)
{
	uint64_t flags = clone_flags(thread->regs.r);

	/* The runtime makes a descriptor in a new process, which must not show in another. */
	if ((flags & (CLONE_VM | CLONE_FILES)) == CLONE_FILES)
		leave(thread, OBSTACLE_RESTRICTION);
	if (flags & CLONE_VM)
		clone_sharing_memory(thread, flags);
	clone_copying_memory(thread, flags);
}

static void identify(struct runtime_thread *thread)
{
	int32_t pid = (int32_t)raw_syscall(SYS_getpid), tid = (int32_t)raw_syscall(SYS_gettid);
	bool is_in_parents_namespace =
		thread->clone_flags & CLONE_THREAD || raw_syscall(SYS_getppid) == thread->own_pid;
	struct recorder_reply reply;

	thread->ids = (struct task_ids){ pid, tid };
	thread->own_pid = pid;
	if (is_in_parents_namespace && !runtime.is_nested)
		return;
	reply = ask_recorder(&(struct runtime_request){ REQUEST_IDENTIFY, thread->parent, tid },
			     false);
	if (!reply.obstacle)
		thread->ids = reply.ids;
}

static void forget_other_threads(struct runtime_thread *self)
{
	for (struct runtime_thread *thread = runtime.threads, *next; thread; thread = next) {
		next = thread->next;
		unmap_pages(thread->slot, shared_layout(settings.ring_size).slot_size);
		if (thread == self)
			continue;
		cache_leave(thread);
		unmap_thread(thread);
	}
	runtime.threads = NULL;
	self->slot = NULL;
}

/* A write past this limit raises SIGXFSZ. */
static bool may_write_files(void)
{
	struct rlimit limit = { 0 };

	raw_syscall(SYS_getrlimit, RLIMIT_FSIZE, &limit);
	return limit.rlim_cur >= sizeof(runtime.shared->token);
}

/* False if the recorder is gone. */
static bool ask_for_adoption(struct shared *parents, const struct runtime_thread *thread, int fd)
{
	struct adoption *adoption = NULL;
	uint32_t answers, seen;

	for (size_t i = 0; !adoption; i++) {
		uint32_t state = ADOPTION_FREE;

		seen = parents->channel.progress;
		if (atomic_compare_exchange_strong(&parents->adoptions[i % ADOPTIONS].state, &state,
						   ADOPTION_CLAIMED))
			adoption = &parents->adoptions[i % ADOPTIONS];
		else if (i % ADOPTIONS == ADOPTIONS - 1 && !channel_wait(&parents->channel, seen))
			return false;
	}
	answers = adoption->answers;
	adoption->parent = thread->ids;
	adoption->own_pid = thread->own_pid;
	adoption->fd = fd;
	adoption->edge_count = runtime.edge_count;
	adoption->ticks = thread->born;
	adoption->state = ADOPTION_ASKED;
	do
		seen = parents->channel.progress;
	while (adoption->answers == answers && channel_wait(&parents->channel, seen));
	return adoption->answers != answers;
}

/* Gives a new process a channel of its own, and unmaps its parent's before the program runs. */
static bool change_channel(struct runtime_thread *thread)
{
	struct shared *parents = runtime.shared;
	int fd = channel_create();
	int32_t pid = 0;

	thread->own_pid = (int32_t)raw_syscall(SYS_getpid);
	/* The recorder takes no file that a stranger could have named. */
	if (may_write_files())
		raw_syscall(SYS_pwrite64, fd, parents->token, sizeof(parents->token), 0);
	if (fd >= 0 && ask_for_adoption(parents, thread, fd))
		raw_syscall(SYS_pread64, fd, &pid, sizeof(pid), offsetof(struct shared, pid));
	if (!pid) {
		parents->forks += fd >= 0;
		ask_for_adoption(parents, thread, -1);
	}
	if (thread->actions != &runtime.actions)
		runtime.actions = *thread->actions;
	thread->actions = &runtime.actions;
	forget_other_threads(thread);
	unmap_pages(parents, sizeof(*parents));
	if (!pid) {
		raw_syscall(SYS_close, fd);
		return false;
	}
	thread->ids = (struct task_ids){ pid, pid };
	thread->parent = (struct task_ids){ 0 };
	runtime.is_nested = thread->ids.pid != thread->own_pid;
	return channel_attach(fd) && thread_add_slot(thread);
}

void child_main(struct runtime_thread *thread, uint64_t sp)
{
	struct regs *regs = &thread->regs;

	if (sp)
		regs->r[RSP] = sp;
	if (thread->clone_flags & CLONE_VM) {
		identify(thread);
	} else {
		runtime.lock = runtime.asking = (struct lock){ 0 };
		if (!change_channel(thread)) {
			regs->r[RAX] = 0;
			regs->r[RCX] = regs->rip = thread->syscall_end;
			if (!(thread->clone_flags & CLONE_CLEAR_SIGHAND))
				signals_restore(thread->actions);
			run_natively(thread, thread->start_mask);
		}
	}
	if (thread->clone_flags & CLONE_CLEAR_SIGHAND)
		signals_take_over(thread->actions);
	thread_begin(thread, thread->start_mask);
	syscall_ends(thread, 0);
}

void on_exit_call(struct runtime_thread *thread)
{
	long status = (long)thread->regs.r[RDI];
	bool ends_all = (uint32_t)thread->regs.r[RAX] == SYS_exit_group;

	syscall_begins(thread);
	log_packet(thread, PACKET_END, 0, NULL, 0);
	if (ends_all && thread->actions == &runtime.actions) {
		runtime.shared->exit_ticks = ticks_now();
		raw_syscall(SYS_exit_group, status);
	}
	/* The parent of a vfork releases its child. */
	if (thread->clone_flags & CLONE_VFORK && thread->clone_flags & CLONE_VM)
		raw_syscall(thread->regs.r[RAX], status);
	release_thread(thread);
	if (ends_all)
		raw_syscall(SYS_exit_group, status);
	exit_thread(status, &thread->is_free);
}

/* Under ptrace, the kernel would withhold the privileges. */
static bool gains_privileges(const struct stat *file, int folder, uint64_t path)
{
	return (file->st_mode & S_ISUID && file->st_uid != raw_syscall(SYS_geteuid)) ||
	       ((file->st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) &&
		file->st_gid != raw_syscall(SYS_getegid)) ||
	       ((folder == AT_FDCWD || *(const char *)path == '/') &&
		raw_syscall(SYS_getxattr, path, "security.capability", NULL, 0) > 0);
}

/* Nothing of the runtime outlasts an exec. The recorder stops the new program with ptrace before
 * its first instruction, and puts a runtime there. */
void on_exec(struct runtime_thread *thread)
{
	const uint64_t *r = thread->regs.r;
	bool is_at = (uint32_t)r[RAX] == SYS_execveat;
	int folder = is_at ? (int)r[RDI] : AT_FDCWD;
	uint64_t path = is_at ? r[RSI] : r[RDI];
	enum obstacle obstacle = OBSTACLE_NONE;
	struct stat file = { 0 };
	size_t length = 0;

	/* As in a search of PATH, the exec is going to fail. */
	if (raw_syscall(SYS_newfstatat, folder, path, &file, is_at ? r[R8] & AT_EMPTY_PATH : 0))
		return;
	if (!settings.follows_setid && gains_privileges(&file, folder, path)) {
		obstacle = OBSTACLE_PRIVILEGED;
		if (thread->is_seized)
			exec_failed(thread);
	} else if (!thread->is_seized) {
		obstacle =
			ask_recorder(&(struct runtime_request){ REQUEST_SEIZE, thread->ids }, false)
				.obstacle;
		thread->is_seized = !obstacle;
	}
	if (!obstacle)
		return;
	while (path && length < 255 && ((const volatile char *)path)[length])
		length++;
	log_packet(thread, PACKET_UNTRACED, obstacle, (const void *)path, length);
}

void exec_failed(struct runtime_thread *thread)
{
	thread->is_seized = false;
	ask_recorder(&(struct runtime_request){ REQUEST_RELEASE, thread->ids }, false);
}
