/* The runtime gets into a process by ptrace. That leaves its arguments, environment, auxiliary
 * vector and /proc/self/exe as they are, and works for static programs and running ones. */
#include "src/record/engines/translate/tracee.h"
#include "src/record/engines/translate/translator.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <unistd.h>

#define CODE_SEGMENT_64 0x33
#define STOP_PATIENCE_NS UINT64_C(3000000000)

extern const uint8_t runtime_image[], runtime_image_end[];

static const struct runtime_header *image_header(void)
{
	return (const struct runtime_header *)runtime_image;
}

int open_channel_of(pid_t pid, int number)
{
	static const char name[] = "/memfd:" CHANNEL_NAME " (deleted)";
	char path[64], target[sizeof(name)];
	int handle, fd = -1;

	/* Opening some files has effects, so look first. */
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, number);
	handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	if (readlink(path, target, sizeof(target)) == sizeof(name) - 1 &&
	    !memcmp(target, name, sizeof(name) - 1))
		fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	close(handle);
	return fd;
}

struct landmarks {
	uint64_t syscall, executable;
};

/* The vdso has a syscall instruction to borrow, at the same offset in every process. */
static bool find_landmarks(pid_t tid, struct landmarks *found)
{
	const uint8_t *vdso = (const uint8_t *)getauxval(AT_SYSINFO_EHDR);
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)vdso;
	const uint8_t *syscall = vdso ? memmem(vdso, header->e_shoff, "\x0f\x05", 2) : NULL;
	Elf64_auxv_t entries[64] = { 0 };

	*found = (struct landmarks){ 0 };
	if (!syscall || !proc_read((char *)entries, sizeof(entries), "/proc/%d/auxv", tid))
		return false;
	for (const Elf64_auxv_t *entry = entries; entry < entries + 63 && entry->a_type; entry++) {
		if (entry->a_type == AT_SYSINFO_EHDR)
			found->syscall = entry->a_un.a_val + (syscall - vdso);
		if (entry->a_type == AT_PHDR)
			found->executable = entry->a_un.a_val;
	}
	/* Restoring from a checkpoint can move the vdso. */
	return found->syscall &&
	       (uint16_t)ptrace(PTRACE_PEEKTEXT, tid, found->syscall, 0) == 0x050f;
}

/* Returns the result, or a negative errno. */
static long remote_syscall(struct held_thread *tracee, const struct landmarks *landmarks,
			   long number, const uint64_t arguments[4])
{
	struct user_regs_struct regs = tracee->regs;
	long result;

	regs.rip = landmarks->syscall;
	regs.orig_rax = UINT64_MAX;
	regs.rax = number;
	regs.rdi = arguments[0];
	regs.rsi = arguments[1];
	regs.rdx = arguments[2];
	regs.r10 = arguments[3];
	regs.r8 = -1;
	regs.r9 = 0;
	return tracee_run(tracee, &regs, regs.rip + SYSCALL_SIZE, &result) ? result : -ESRCH;
}

static bool write_remote(pid_t tid, uint64_t address, const void *bytes, size_t size)
{
	return process_vm_writev(tid, &(struct iovec){ (void *)bytes, size }, 1,
				 &(struct iovec){ (void *)address, size }, 1, 0) == (ssize_t)size;
}

static uint64_t thread_memory(const struct runtime_settings *settings, size_t index)
{
	return settings->base + image_header()->end + index * THREAD_MEMORY;
}

/* Has the process make its channel, and takes that. */
static enum obstacle add_channel(struct translator *translator, struct held_thread *worker,
				 const struct landmarks *landmarks,
				 struct runtime_settings *settings)
{
	uint64_t name = thread_memory(settings, 0);
	struct traced_process *process = NULL;
	struct pttrace_error ignored;
	int fd;

	if (!write_remote(worker->tid, name, CHANNEL_NAME, sizeof(CHANNEL_NAME)))
		return OBSTACLE_UNREADABLE;
	settings->fd =
		(int32_t)remote_syscall(worker, landmarks, SYS_memfd_create,
					(uint64_t[4]){ name, MFD_CLOEXEC | MFD_ALLOW_SEALING });
	if (settings->fd < 0)
		return OBSTACLE_CHANNEL;
	fd = open_channel_of(worker->tid, settings->fd);
	if (fd >= 0) {
		process = process_new(translator, settings->pid, fd, &ignored);
		close(fd);
	}
	if (!process) {
		remote_syscall(worker, landmarks, SYS_close, (uint64_t[4]){ settings->fd });
		return OBSTACLE_CHANNEL;
	}
	process->runtime_base = settings->base;
	process->runtime_size = settings->size;
	return OBSTACLE_NONE;
}

static enum obstacle add_runtime(struct translator *translator, struct held_thread *worker,
				 struct runtime_settings *settings)
{
	struct landmarks landmarks;
	enum obstacle obstacle;
	long base;

	if (!find_landmarks(worker->tid, &landmarks))
		return OBSTACLE_UNREADABLE;
	base = remote_syscall(worker, &landmarks, SYS_mmap,
			      (uint64_t[]){ 0, settings->size, PROT_READ | PROT_WRITE | PROT_EXEC,
					    MAP_PRIVATE | MAP_ANONYMOUS });
	if (raw_failed(base))
		return OBSTACLE_MEMORY;
	settings->base = base;
	settings->executable = landmarks.executable;
	obstacle = write_remote(worker->tid, base, runtime_image, runtime_image_end - runtime_image)
			   ? add_channel(translator, worker, &landmarks, settings)
			   : OBSTACLE_UNREADABLE;
	if (!obstacle)
		write_remote(worker->tid, base + offsetof(struct runtime_header, settings),
			     settings, sizeof(*settings));
	else
		remote_syscall(worker, &landmarks, SYS_munmap,
			       (uint64_t[4]){ base, settings->size });
	return obstacle;
}

static void start_in_runtime(struct held_thread *tracee, const struct runtime_settings *settings,
			     size_t index)
{
	struct user_regs_struct regs = tracee->regs;
	int interruption = tracee_restart_syscall(&regs);
	struct injected_thread start = { regs_from_ptrace(&regs), tracee->mask, tracee->tid,
					 interruption };

	regs.rip = settings->base + image_header()->start;
	regs.rdi = thread_memory(settings, index);
	write_remote(tracee->tid, regs.rdi, &start, sizeof(start));
	tracee_detach(tracee, &regs, UINT64_MAX);
}

/* Lets a thread go on at @regs, also if it has worked for the recorder since it stopped. */
static void detach_at(struct held_thread *tracee, struct user_regs_struct regs, bool has_worked)
{
	if (has_worked || (long)regs.rax == -EINTR)
		tracee_restart_syscall(&regs);
	tracee_detach(tracee, &regs, tracee->mask);
}

static enum obstacle obstacle_of(const struct held_thread *tracee)
{
	char status[8192];

	if (tracee->regs.cs != CODE_SEGMENT_64)
		return OBSTACLE_32_BIT;
	if (tracee->regs.gs_base)
		return OBSTACLE_GS;
	if (proc_read(status, sizeof(status), "/proc/%d/status", tracee->tid) &&
	    strstr(status, "\nx86_Thread_features:\tshstk"))
		return OBSTACLE_SHADOW_STACK;
	return OBSTACLE_NONE;
}

/* All are stopped, and all are detached in the end. */
static enum obstacle inject(struct translator *translator, pid_t pid, struct held_thread *tracees,
			    size_t count, enum obstacle obstacle)
{
	struct runtime_settings settings = translator->settings;
	bool has_worked = false;

	settings.pid = pid;
	settings.size = image_header()->end + count * THREAD_MEMORY;
	for (size_t i = 0; i < count && !obstacle; i++)
		obstacle = obstacle_of(&tracees[i]);
	if (!obstacle) {
		obstacle = add_runtime(translator, tracees, &settings);
		has_worked = true;
	}
	for (size_t i = 0; i < count; i++)
		if (obstacle)
			detach_at(&tracees[i], tracees[i].regs, !i && has_worked);
		else
			start_in_runtime(&tracees[i], &settings, i);
	return obstacle;
}

enum obstacle inject_after_exec(struct translator *translator, pid_t pid)
{
	struct held_thread tracee = { pid };
	long result;

	/* The kernel sets %rax as the call ends. */
	if (tracee_run(&tracee, NULL, 0, &result) && tracee_read_state(&tracee))
		return inject(translator, pid, &tracee, 1, OBSTACLE_NONE);
	tracee_detach(&tracee, NULL, 0);
	return OBSTACLE_NONE;
}

static bool is_seized(const tracee_list *tracees, pid_t tid)
{
	for (size_t i = 0; i < tracees->count; i++)
		if (tracees->items[i].tid == tid)
			return true;
	return false;
}

static bool is_dead(pid_t tid)
{
	char status[512];

	return !proc_read(status, sizeof(status), "/proc/%d/status", tid) ||
	       strstr(status, "\nState:\tZ") || strstr(status, "\nState:\tX");
}

/* Returns how many were new, or a negative errno. */
static int seize_new_threads(pid_t pid, tracee_list *tracees)
{
	struct pttrace_error ignored;
	id_list tids = { 0 };
	int count = proc_threads(pid, &tids, &ignored) ? -ESRCH : 0;

	for (size_t i = 0; i < tids.count && count >= 0; i++) {
		pid_t tid = tids.items[i];

		if (is_seized(tracees, tid))
			continue;
		if (!vec_reserve(tracees, tracees->count + 1)) {
			count = -ENOMEM;
		} else if (!ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD)) {
			ptrace(PTRACE_INTERRUPT, tid, 0, 0);
			tracees->items[tracees->count++] = (struct held_thread){ tid };
			count++;
		} else if (errno == EPERM && !is_dead(tid)) {
			count = -EPERM;
		}
	}
	vec_free(&tids);
	return count;
}

/* The runtime is not stopped in the middle: such a thread runs a little further. */
static bool poll_threads(tracee_list *tracees, const struct traced_process *process)
{
	bool all_stopped = true;

	for (size_t i = 0; i < tracees->count; i++) {
		struct held_thread *tracee = &tracees->items[i];

		if (tracee->is_running)
			ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
		tracee->is_running = false;
		tracee_poll(tracee);
		if (tracee->is_stopped && process &&
		    tracee->regs.rip - process->runtime_base < process->runtime_size) {
			tracee->is_stopped = false;
			tracee->is_running = true;
			ptrace(PTRACE_CONT, tracee->tid, 0, 0);
		}
		if (tracee->is_gone)
			tracees->items[i--] = tracees->items[--tracees->count];
		else
			all_stopped &= tracee->is_stopped;
	}
	return all_stopped;
}

/* Returns 0 once all threads are stopped, or an errno. @process is NULL if it has no runtime. */
static int stop_threads(struct translator *translator, pid_t pid,
			const struct traced_process *process, tracee_list *tracees)
{
	uint64_t deadline = monotonic_now() + STOP_PATIENCE_NS;
	struct pttrace_error ignored;
	int added;

	do {
		added = seize_new_threads(pid, tracees);
		while (!poll_threads(tracees, process)) {
			if (monotonic_now() > deadline)
				return ETIMEDOUT;
			/* A thread in the runtime may be waiting for the recorder. */
			for (size_t i = 0; i < translator->processes.count; i++)
				requests_serve(translator->processes.items[i], &ignored);
			usleep(20);
		}
	} while (added > 0);
	return added < 0 ? -added : tracees->count ? 0 : ESRCH;
}

/* A thread that has not stopped yet is detached when it does. */
static void release_threads(struct translator *translator, tracee_list *tracees)
{
	for (size_t i = 0; i < tracees->count; i++) {
		struct held_thread *tracee = &tracees->items[i];

		if (tracee->is_stopped) {
			detach_at(tracee, tracee->regs, false);
			continue;
		}
		ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
		(void)vec_push(&translator->seized, (struct seized_thread){ tracee->tid, 0, true });
	}
}

/* The recorder's own filter, as in a container, has let it get this far. */
static bool has_own_filter(pid_t pid)
{
	return proc_status(pid, "Seccomp") > 0 &&
	       proc_status(pid, "Seccomp_filters") != proc_status(getpid(), "Seccomp_filters");
}

int inject_attach(struct translator *translator, pid_t pid, struct pttrace_error *error)
{
	tracee_list tracees = { 0 };
	int problem = has_own_filter(pid) ? 0 : stop_threads(translator, pid, NULL, &tracees);
	enum obstacle obstacle = tracees.count ? OBSTACLE_NONE : OBSTACLE_SECCOMP;

	if (problem)
		release_threads(translator, &tracees);
	else
		obstacle = inject(translator, pid, tracees.items, tracees.count, obstacle);
	vec_free(&tracees);
	if (problem == EPERM && proc_status(pid, "TracerPid") > 0)
		return error_set(error, PTTRACE_EUNAVAILABLE,
				 "process %d is being debugged; detach the debugger", pid);
	if (problem == EPERM)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"ptrace is not permitted on process %d; run as root, or as its user with kernel.yama.ptrace_scope=0",
			pid);
	if (problem)
		return error_os(error, problem, "cannot stop process %d", pid);
	if (obstacle)
		return error_set(error, PTTRACE_EUNAVAILABLE, "process %d cannot be traced: %s",
				 pid, obstacle_reason(obstacle));
	return 0;
}

/* Such as the child of a vfork. The runtime must stay for it. */
static bool shares_memory(const struct traced_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++)
		if (process->threads.items[i] && process->threads.items[i]->ids.pid != process->pid)
			return true;
	return false;
}

static void evict_stopped(struct traced_process *process, tracee_list *tracees)
{
	struct stopped_thread *stopped = process->shared->stopped;
	struct held_thread *worker = tracees->items;
	struct user_regs_struct regs = worker->regs;
	long result;

	for (size_t i = 0; i < tracees->count; i++)
		stopped[i] = (struct stopped_thread){ regs_from_ptrace(&tracees->items[i].regs),
						      tracees->items[i].regs.gs_base };
	regs.rip = process->runtime_base + image_header()->evict;
	regs.rdi = tracees->count;
	regs.orig_rax = UINT64_MAX;
	tracee_run(worker, &regs, process->runtime_base + image_header()->evicted, &result);
	for (size_t i = 0; i < tracees->count; i++) {
		regs = tracees->items[i].regs;
		regs_to_ptrace(&stopped[i].regs, &regs);
		regs.gs_base = stopped[i].gs_base;
		detach_at(&tracees->items[i], regs, !i);
	}
}

void inject_evict(struct traced_process *process)
{
	struct translator *translator = process->translator;
	struct pttrace_error ignored;
	tracee_list tracees = { 0 };

	if (!stop_threads(translator, process->pid, process, &tracees) &&
	    !process_drain(process, &ignored) && !process->end_time && !shares_memory(process) &&
	    tracees.count <= CHANNEL_SLOTS_MAX && tracees.items->regs.gs_base)
		evict_stopped(process, &tracees);
	else
		release_threads(translator, &tracees);
	vec_free(&tracees);
}
