/* The system calls that change code, signals or threads, or that the cache cannot live with. All
 * others are made by translated code. */
#include "src/record/engines/translate/runtime/cache.h"

#include <asm/prctl.h>
#include <linux/prctl.h>
#include <linux/rseq.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/shm.h>

/* Newer than the headers that we build with. */
enum {
	ARCH_ENABLE_SHADOW_STACK = 0x5001,
	PRCTL_SYSCALL_USER_DISPATCH = 59,
	PRCTL_DENY_WRITE_EXECUTE = 65,
};

void syscalls_mark_intercepts(uint8_t intercepts[INTERCEPTS])
{
	static const uint16_t numbers[] = {
		SYS_mmap,   SYS_munmap, SYS_mprotect,     SYS_pkey_mprotect, SYS_mremap,
		SYS_shmat,  SYS_shmdt,  SYS_rt_sigaction, SYS_rt_sigreturn,  SYS_clone,
		SYS_clone3, SYS_fork,   SYS_vfork,        SYS_execve,        SYS_execveat,
		SYS_exit,   SYS_prctl,  SYS_exit_group,   SYS_arch_prctl,    SYS_seccomp,
		SYS_ptrace, SYS_rseq,
	};

	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
		intercepts[numbers[i]] = true;
}

void syscall_begins(struct runtime_thread *thread)
{
	log_pause(thread);
	thread->paused += ticks_now() - thread->slot->entered_at;
	if (thread->logs_syscall)
		log_branch(thread, CALL_BRANCH_STOP, thread->syscall_end, 0);
}

void syscall_ends(struct runtime_thread *thread, long result)
{
	struct regs *regs = &thread->regs;

	thread->slot->entered_at = ticks_now();
	regs->r[RAX] = result;
	regs->r[RCX] = regs->rip = thread->syscall_end;
	regs->r[R11] = regs->rflags;
	if (thread->logs_syscall)
		log_branch(thread, CALL_BRANCH_RESUME, regs->rip, 0);
	run_program(thread);
}

static long make_syscall(struct runtime_thread *thread)
{
	const uint64_t *r = thread->regs.r;
	long result;

	syscall_begins(thread);
	result = raw_syscall(r[RAX], r[RDI], r[RSI], r[RDX], r[R10], r[R8], r[R9]);
	log_time(thread, ticks_now());
	return result;
}

struct page_range {
	uint64_t start, end;
};

static struct page_range pages_of(uint64_t start, uint64_t size)
{
	uint64_t end = (start + size + CHANNEL_PAGE - 1) & -(uint64_t)CHANNEL_PAGE;

	return end > start ? (struct page_range){ start, end } : (struct page_range){ 0 };
}

/* Makes a call that unmaps @first and @second, or with a @protection that is not -1, changes that
 * of @first. Returns if they hold no known code. */
static void change_memory(struct runtime_thread *thread, struct page_range first,
			  struct page_range second, int protection)
{
	struct code_cache *cache;
	bool has_first, has_second;
	long result;

	lock(&runtime.lock);
	if (overlaps_runtime(first.start, first.end) ||
	    overlaps_runtime(second.start, second.end)) {
		unlock(&runtime.lock);
		leave(thread, OBSTACLE_OVERLAP);
	}
	/* A call adds two regions at most, for which a cache keeps room. */
	cache = runtime.cache;
	has_first = first.end && regions_overlap(cache, first.start, first.end);
	has_second = second.end && regions_overlap(cache, second.start, second.end);
	if (!has_first && !has_second) {
		unlock(&runtime.lock);
		return;
	}
	result = make_syscall(thread);
	/* After a failure, part of the range may have changed. */
	if (has_first && protection >= 0 && !result)
		regions_protect(cache, first.start, first.end, protection);
	else if (has_first)
		regions_unmap(cache, first.start, first.end);
	if (has_second)
		regions_unmap(cache, second.start, second.end);
	runtime.is_leaving |= !cache_make_room();
	unlock(&runtime.lock);
	syscall_ends(thread, result);
}

/* How far a System V segment reaches is not among the call's arguments. */
static struct page_range segment_at(uint64_t start)
{
	struct page_range range = { 0 };

	lock(&runtime.lock);
	for (uint32_t i = 0; i < runtime.cache->region_count; i++) {
		const struct code_region *region = &runtime.cache->regions[i];

		if (region->base == start)
			range = (struct page_range){ start, region->end };
	}
	unlock(&runtime.lock);
	return range;
}

static enum obstacle obstacle_of_prctl(const uint64_t *r)
{
	switch ((int)r[RDI]) {
	case PR_SET_SECCOMP:
		return r[RSI] == SECCOMP_MODE_STRICT || r[RDX] ? OBSTACLE_SECCOMP : OBSTACLE_NONE;
	case PR_SET_TSC:
		return r[RSI] == PR_TSC_SIGSEGV ? OBSTACLE_RESTRICTION : OBSTACLE_NONE;
	case PRCTL_SYSCALL_USER_DISPATCH:
	case PRCTL_DENY_WRITE_EXECUTE:
		return r[RSI] ? OBSTACLE_RESTRICTION : OBSTACLE_NONE;
	default:
		return OBSTACLE_NONE;
	}
}

static enum obstacle obstacle_of(const uint64_t *r)
{
	switch ((uint32_t)r[RAX]) {
	case SYS_prctl:
		return obstacle_of_prctl(r);
	case SYS_seccomp: /* libseccomp makes calls that must fail, to learn what the kernel has */
		return (r[RDI] == SECCOMP_SET_MODE_STRICT && !r[RSI]) ||
				       (r[RDI] == SECCOMP_SET_MODE_FILTER && r[RDX])
			       ? OBSTACLE_SECCOMP
			       : OBSTACLE_NONE;
	case SYS_arch_prctl:
		if (r[RDI] == ARCH_SET_GS || r[RDI] == ARCH_GET_GS)
			return OBSTACLE_GS;
		return r[RDI] == ARCH_ENABLE_SHADOW_STACK ? OBSTACLE_SHADOW_STACK : OBSTACLE_NONE;
	case SYS_ptrace:
		return r[RDI] == PTRACE_TRACEME ? OBSTACLE_DEBUGGED : OBSTACLE_NONE;
	default:
		return OBSTACLE_NONE;
	}
}

static _Noreturn void on_set_name(struct runtime_thread *thread)
{
	long result = make_syscall(thread);
	char name[16];

	if (!result && !raw_syscall(SYS_prctl, PR_GET_NAME, name))
		log_packet(thread, PACKET_NAME, 0, name, sizeof(name));
	syscall_ends(thread, result);
}

static _Noreturn void on_rseq(struct runtime_thread *thread)
{
	const uint64_t *r = thread->regs.r;
	long result = make_syscall(thread);

	if (!result)
		thread->rseq = r[RDX] & RSEQ_FLAG_UNREGISTER ? 0 : r[RDI];
	syscall_ends(thread, result);
}

static void intercept_memory_call(struct runtime_thread *thread)
{
	const uint64_t *r = thread->regs.r;
	const struct page_range none = { 0 }, range = pages_of(r[RDI], r[RSI]);

	switch ((uint32_t)r[RAX]) {
	case SYS_mmap:
		if (r[R10] & MAP_FIXED)
			change_memory(thread, range, none, -1);
		break;
	case SYS_munmap:
		change_memory(thread, range, none, -1);
		break;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		change_memory(thread, range, none,
			      (int)r[RDX] & (PROT_READ | PROT_WRITE | PROT_EXEC));
		break;
	case SYS_mremap:
		change_memory(thread, range, r[R10] & MREMAP_FIXED ? pages_of(r[R8], r[RDX]) : none,
			      -1);
		break;
	case SYS_shmat:
		if (r[RDX] & SHM_REMAP)
			change_memory(thread, segment_at(r[RSI]), none, -1);
		break;
	case SYS_shmdt:
		change_memory(thread, segment_at(r[RDI]), none, -1);
		break;
	default:
		break;
	}
}

void intercept_syscall(struct runtime_thread *thread)
{
	const uint64_t *r = thread->regs.r;
	enum obstacle obstacle = obstacle_of(r);
	uint32_t number = (uint32_t)r[RAX];

	if (number == SYS_execve || number == SYS_execveat) {
		on_exec(thread);
		return;
	}
	if (thread->is_seized)
		exec_failed(thread);
	if (obstacle)
		leave(thread, obstacle);
	switch (number) {
	case SYS_rt_sigaction:
		syscall_begins(thread);
		syscall_ends(thread, on_sigaction(thread));
	case SYS_rt_sigreturn:
		on_sigreturn(thread);
	case SYS_clone:
	case SYS_clone3:
	case SYS_fork:
	case SYS_vfork:
		on_clone(thread);
	case SYS_exit:
	case SYS_exit_group:
		on_exit_call(thread);
	case SYS_rseq:
		on_rseq(thread);
	case SYS_prctl:
		if ((int)r[RDI] == PR_SET_NAME)
			on_set_name(thread);
		break;
	default:
		intercept_memory_call(thread);
	}
}
