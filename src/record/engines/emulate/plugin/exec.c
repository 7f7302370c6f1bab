/* QEMU would run a new program natively, so the plugin starts another QEMU for it. */
#include "src/record/engines/emulate/plugin/plugin.h"
#include "src/record/engines/emulate/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns why the program is not traced. A thread that is not the first gets that one's id, and so
 * a new slot. */
static const char *replace_emulator(struct guest_thread *thread, const struct program *program,
				    uint64_t signal_mask, char *const *argv, char *const *envp)
{
	struct thread_slot *slot = thread->slot;
	struct handover handover = { { -1, -1, -1 },
				     slot->pid == slot->tid ? thread->slot_index : -1,
				     signal_mask };
	const char *obstacle = "the recorder is out of its reach";

	/* The program may have closed every descriptor and become another user. */
	if (channel_request(&process.settings.address, &process.shared->channel, handover.files,
			    HANDED_COUNT)) {
		slot->last_time = thread->trace.time;
		slot->in_exec = handover.slot >= 0;
		program_exec(program, process.settings.emulator, &handover, argv, envp);
		obstacle = errno == E2BIG ? "its arguments are too long for the emulator"
					  : "the emulator is out of its reach";
		slot->in_exec = false;
		for (int i = 0; i < HANDED_COUNT; i++)
			close(handover.files[i]);
	}
	return obstacle;
}

static bool names_own_program(const char *path)
{
	char own[32];

	snprintf(own, sizeof(own), "/proc/%d/exe", getpid());
	return !strcmp(path, "/proc/self/exe") || !strcmp(path, "/proc/thread-self/exe") ||
	       !strcmp(path, own);
}

static void try_exec(struct guest_thread *thread, const char *path, uint64_t signal_mask,
		     char *const *argv, char *const *envp)
{
	const char *obstacle;
	struct program program;

	if (program_find(&program, names_own_program(path) ? process.program : path)) {
		program.name = basename(path);
		obstacle = replace_emulator(thread, &program, signal_mask, argv, envp);
	} else {
		obstacle = program.obstacle ? program.obstacle : "it is not an x86-64 program";
	}
	snprintf(thread->slot->untraced, sizeof(thread->slot->untraced), "%.400s ran untraced: %s",
		 path, obstacle);
}

/* Signals stay blocked until the next plugin runs, or QEMU could take one and lose it. If it holds
 * one already, it delivers that and starts the system call again. */
void exec_traced(struct guest_thread *thread, int folder, const char *path, char *const *argv,
		 char *const *envp, int flags)
{
	uint64_t all = UINT64_MAX, signal_mask;
	char in_folder[PATH_MAX + 32];

	process_leave(thread);
	if (!recorder_listens() || flags & ~AT_EMPTY_PATH || !guest_has_string(path) ||
	    !guest_has_strings(argv) || !guest_has_strings(envp))
		return;
	if (folder != AT_FDCWD && path[0] != '/') {
		snprintf(in_folder, sizeof(in_folder), "/dev/fd/%d%s%s", folder, *path ? "/" : "",
			 path);
		path = in_folder;
	}
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &signal_mask, sizeof(all));
	if (!(signal_mask & SIGNALS_OF_GLIBC))
		try_exec(thread, path, signal_mask, argv, envp);
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &signal_mask, NULL, sizeof(all));
}

void exec_failed(struct guest_thread *thread)
{
	thread->slot->untraced[0] = '\0';
	process_stay();
}
