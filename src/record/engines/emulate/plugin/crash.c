/* The end of a process by a signal. */
#include "src/record/engines/emulate/plugin/plugin.h"
#include "support/text.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CRASH_MESSAGE "qemu: uncaught target signal"

/* The thread's last SIGSEGV or SIGBUS, unless a handler of the program has got it. */
static _Thread_local struct {
	int signal, code;
	uint64_t address;
} fault __attribute__((tls_model("initial-exec")));

static void (*qemu_handler)(int, siginfo_t *, void *);

static void on_fault(int number, siginfo_t *info, void *context)
{
	fault.signal = number;
	fault.code = info->si_code;
	fault.address = info->si_code > 0 ? (uint64_t)info->si_addr : 0;
	qemu_handler(number, info, context);
}

/* The program's faults are the emulator's own, so its handler sees their addresses. */
void crashes_watch_faults(void)
{
	struct sigaction action;

	sigaction(SIGSEGV, NULL, &action);
	qemu_handler = action.sa_sigaction;
	action.sa_sigaction = on_fault;
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
}

void crashes_forget_fault(void)
{
	fault.signal = 0;
}

static void note_crash(struct guest_thread *thread, int number)
{
	uint64_t ip = thread->registers->rip;
	bool in_system_call = block_kind(thread->block) == BLOCK_KERNEL;
	struct thread_slot *slot = thread->slot;

	slot->crash.signal = number;
	slot->crash.ip = ip;
	if (number == SIGSEGV && !guest_has_byte((void *)ip)) { /* QEMU finds these by itself */
		slot->crash.code = SEGV_MAPERR;
		slot->crash.address = ip;
	} else if (number == fault.signal) {
		slot->crash.code = fault.code;
		slot->crash.address = fault.address;
	} else if ((number == SIGFPE || number == SIGILL) && !in_system_call) {
		slot->crash.code = number == SIGFPE ? FPE_INTDIV : ILL_ILLOPN;
		slot->crash.address = ip;
	}
}

static void on_exit_of_qemu(qemu_plugin_id_t id, void *data)
{
	(void)id, (void)data;
	if (this_thread)
		flow_crash(this_thread);
}

/* The message is no output of the program's, and is the only sign of a crash that 7.2 gives. */
static ssize_t on_message_of_qemu(void *cookie, const char *text, size_t size)
{
	char line[sizeof(CRASH_MESSAGE) + 4];

	snprintf(line, sizeof(line), "%.*s", (int)size, text);
	if (!starts_with(line, CRASH_MESSAGE))
		return write(STDERR_FILENO, text, size);
	if (this_thread)
		note_crash(this_thread, (int)strtol(line + strlen(CRASH_MESSAGE), NULL, 10));
	on_exit_of_qemu(0, cookie);
	return (ssize_t)size;
}

bool crashes_install(qemu_plugin_id_t id)
{
	FILE *messages =
		fopencookie(NULL, "w", (cookie_io_functions_t){ .write = on_message_of_qemu });

	if (!messages)
		return false;
	setbuf(messages, NULL);
	stderr = messages;
	qemu_plugin_register_atexit_cb(id, on_exit_of_qemu, NULL);
	return true;
}
