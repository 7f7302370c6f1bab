/* QEMU would run a new program natively, so the plugin starts another QEMU for it. */
#include "src/record/engines/emulate/plugin/plugin.h"
#include "src/record/engines/emulate/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ASK_AGAIN_MS 200

static bool ask_recorder(int link, struct handover *handover)
{
	union descriptors_message control = { 0 };
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };

	do {
		if (!recorder_listens() ||
		    send(link, process.settings.rendezvous.token, TOKEN_SIZE, 0) != TOKEN_SIZE)
			return false;
	} while (poll(&(struct pollfd){ link, POLLIN }, 1, ASK_AGAIN_MS) <= 0);
	if (recvmsg(link, &message, MSG_CMSG_CLOEXEC) < 0 ||
	    control.header.cmsg_len != CMSG_LEN(sizeof(handover->files)))
		return false;
	memcpy(handover->files, CMSG_DATA(&control.header), sizeof(handover->files));
	/* Once the recorder is gone, anyone could have answered in its name. */
	return recorder_listens();
}

/* The program may have closed every descriptor and become another user, so they are asked for. */
static bool fetch_descriptors(struct handover *handover)
{
	const struct rendezvous *place = &process.settings.rendezvous;
	int link = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool fetched;

	if (link < 0)
		return false;
	fetched = !bind(link, &(struct sockaddr){ AF_UNIX }, sizeof(sa_family_t)) &&
		  !connect(link, (const struct sockaddr *)&place->address, place->address_size) &&
		  ask_recorder(link, handover);
	close(link);
	return fetched;
}

/* Returns why the program is not traced. A thread that is not the first gets that one's id, and so
 * a new slot. */
static const char *replace_emulator(struct guest_thread *thread, const struct program *image,
				    uint64_t signal_mask, char *const *argv, char *const *envp)
{
	struct slot *slot = thread->slot;
	struct handover handover = { { -1, -1, -1 },
				     slot->pid == slot->tid ? thread->slot_index : -1,
				     signal_mask };
	const char *obstacle = "the recorder is out of its reach";

	if (fetch_descriptors(&handover)) {
		slot->last_time = thread->trace.time;
		slot->in_exec = handover.slot >= 0;
		program_exec(image, process.settings.emulator, &handover, argv, envp);
		obstacle = errno == E2BIG ? "its arguments are too long for the emulator"
					  : "the emulator is out of its reach";
		slot->in_exec = false;
	}
	for (int i = 0; i < HANDED_COUNT; i++)
		close(handover.files[i]);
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
	struct program image;

	if (program_find(&image, names_own_program(path) ? process.program : path)) {
		image.name = basename(path);
		obstacle = replace_emulator(thread, &image, signal_mask, argv, envp);
	} else {
		obstacle = image.obstacle ? image.obstacle : "it is not an x86-64 program";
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
