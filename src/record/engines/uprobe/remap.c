#include "src/record/engines/uprobe/remap.h"

#include "src/record/engines/uprobe/memory.h"
#include "support/raw_syscall.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#define RED_ZONE 128
#define SYSCALL "\x0f\x05"

struct remote {
	pid_t tid;
	struct user_regs_struct saved;
	uint64_t instruction; /* the address of a syscall */
	bool stop_came;
};

static uint64_t find_syscall(const struct tracee *tracee, uint64_t start, uint64_t end)
{
	const mapping_list *mappings = &tracee->process->mappings;

	for (size_t i = 0; i < mappings->count; i++) {
		const struct code_mapping *mapping = &mappings->items[i];
		char page[4096];

		for (uint64_t at = mapping->start; at < mapping->end; at += sizeof(page)) {
			const char *found;

			if ((at < start || at >= end) &&
			    read_memory(tracee->tid, at, page, sizeof(page)) &&
			    (found = memmem(page, sizeof(page), SYSCALL, 2)))
				return at + (found - page);
		}
	}
	return 0;
}

/* Any stop but for a signal is left for the recorder to collect. Returns the signal, or 0. */
static int step(pid_t tid)
{
	siginfo_t info;

	if (ptrace(PTRACE_SINGLESTEP, tid, NULL, NULL) ||
	    TEMP_FAILURE_RETRY(waitid(P_PID, tid, &info, WSTOPPED | WEXITED | WNOWAIT | __WALL)) ||
	    info.si_code != CLD_TRAPPED || info.si_status >> 8 == PTRACE_EVENT_EXIT ||
	    info.si_status >> 8 == PTRACE_EVENT_EXEC)
		return 0;
	waitpid(tid, NULL, __WALL);
	return info.si_status;
}

/* @call has the number and six arguments. Returns the result, or a negative errno. */
static long remote_syscall(struct remote *remote, const uint64_t call[7])
{
	struct user_regs_struct registers = remote->saved;
	int stop;

	registers.rip = remote->instruction;
	registers.rax = call[0];
	registers.rdi = call[1];
	registers.rsi = call[2];
	registers.rdx = call[3];
	registers.r10 = call[4];
	registers.r8 = call[5];
	registers.r9 = call[6];
	if (ptrace(PTRACE_SETREGS, remote->tid, NULL, &registers))
		return -ESRCH;
	do {
		stop = step(remote->tid);
		remote->stop_came |= stop == SIGSTOP;
		if (!stop || ptrace(PTRACE_GETREGS, remote->tid, NULL, &registers))
			return -ESRCH;
	} while (stop == SIGSTOP || stop >> 8 == PTRACE_EVENT_STOP);
	return registers.rip == remote->instruction + 2 ? (long)registers.rax : -EINTR;
}

static bool map_remotely(struct remote *remote, const struct code_mapping *mapping, uint64_t start,
			 uint64_t end)
{
	const struct binary *binary = &mapping->file->binary;
	size_t size = strlen(binary->module->path) + 1;
	uint64_t path = remote->saved.rsp - RED_ZONE - size;
	char link[48], covered[PATH_MAX];
	struct stat opened;
	bool mapped;
	long fd;

	/* A small stack, such as a goroutine's, may have other data below it. */
	if (size > sizeof(covered) || !read_memory(remote->tid, path, covered, size) ||
	    !write_memory(remote->tid, path, binary->module->path, size))
		return false;
	fd = remote_syscall(remote,
			    (uint64_t[7]){ SYS_open, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK });
	write_memory(remote->tid, path, covered, size);
	if (raw_failed(fd))
		return false;
	snprintf(link, sizeof(link), "/proc/%d/fd/%ld", remote->tid, fd);
	mapped = !stat(link, &opened) && is_same_file(&opened, &binary->identity) &&
		 !raw_failed(remote_syscall(
			 remote, (uint64_t[7]){ SYS_mmap, start, end - start, PROT_READ | PROT_EXEC,
						MAP_PRIVATE | MAP_FIXED, fd,
						mapping->offset + start - mapping->start }));
	remote_syscall(remote, (uint64_t[7]){ SYS_close, fd });
	return mapped;
}

bool remap_file(const struct tracee *tracee, const struct code_mapping *mapping, uint64_t start,
		uint64_t end)
{
	struct remote remote = { tracee->tid, .instruction = find_syscall(tracee, start, end) };
	uint64_t mask, all_but_trap = ~(UINT64_C(1) << (SIGTRAP - 1));
	bool mapped;

	/* A filter could kill the program for these calls. */
	if (!remote.instruction || proc_status(tracee->tid, "Seccomp") > 0 ||
	    ptrace(PTRACE_GETREGS, tracee->tid, NULL, &remote.saved) ||
	    ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(mask), &mask) ||
	    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(mask), &all_but_trap))
		return false;
	mapped = map_remotely(&remote, mapping, start, end);
	ptrace(PTRACE_SETREGS, tracee->tid, NULL, &remote.saved);
	ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(mask), &mask);
	if (remote.stop_came)
		tgkill(tracee->process->pid, tracee->tid, SIGSTOP);
	return mapped;
}
