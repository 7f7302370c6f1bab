/* The end of a process by a signal. */
#include "src/record/engines/emulate/plugin/plugin.h"
#include "support/text.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CRASH_MESSAGE "qemu: uncaught target signal"

/* The thread's last SIGSEGV or SIGBUS, until a handler of the program gets it; and the last fault
 * that one did get. */
static _Thread_local struct fault raised __attribute__((tls_model("initial-exec")));
static _Thread_local struct fault handled;

static void (*qemu_handler)(int, siginfo_t *, void *);

static void on_fault(int number, siginfo_t *info, void *context)
{
	raised = (struct fault){ number, info->si_code, 0,
				 info->si_code > 0 ? (uint64_t)info->si_addr : 0 };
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

/* QEMU raises most faults by itself. Only those of data go through its handler. */
static struct fault fault_at(const struct guest_thread *thread, int number, uint64_t ip)
{
	bool in_system_call = block_kind(thread->block) == BLOCK_KERNEL;

	if (number == SIGSEGV && !guest_has_byte((void *)ip))
		return (struct fault){ number, SEGV_MAPERR, ip, ip };
	if (number == raised.signal)
		return (struct fault){ number, raised.code, ip, raised.address };
	if ((number == SIGFPE || number == SIGILL) && !in_system_call)
		return (struct fault){ number, number == SIGFPE ? FPE_INTDIV : ILL_ILLOPN, ip, ip };
	return (struct fault){ number, 0, ip };
}

void crashes_note_handler(const struct guest_thread *thread, int number, uint64_t ip)
{
	struct fault fault = fault_at(thread, number, ip);

	if (fault.code > 0)
		handled = fault;
	raised.signal = 0;
}

/* A handler that raises a fault's signal again, as crash reporters do, does not hide the fault. */
static void note_crash(struct guest_thread *thread, int number)
{
	struct fault fault = fault_at(thread, number, thread->registers->rip);
	bool is_own = number == raised.signal ? raised.code == SI_TKILL : fault.code == 0;

	thread->slot->crash = is_own && handled.signal == number ? handled : fault;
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
