/* The plugin's entry point, and the undoing of what QEMU changes about a program's start. */
#include "src/record/engines/emulate/plugin/plugin.h"
#include "src/record/engines/emulate/program.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CRASH_MESSAGE "qemu: uncaught target signal"

int qemu_plugin_version = 1;
struct guest_process process;

static sigset_t ignored_signals;

/* Releases that have version 2 refuse version 1. */
__attribute__((constructor)) static void choose_version(void)
{
	if (qemu_plugin_num_vcpus)
		qemu_plugin_version = 2;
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
	if (size < strlen(CRASH_MESSAGE) || memcmp(text, CRASH_MESSAGE, strlen(CRASH_MESSAGE)) != 0)
		return write(STDERR_FILENO, text, size);
	on_exit_of_qemu(0, cookie);
	return (ssize_t)size;
}

static bool watch_for_crashes(qemu_plugin_id_t id)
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

static void note_ignored_signals(void)
{
	struct sigaction action;

	for (int number = 1; number < NSIG; number++)
		if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN)
			sigaddset(&ignored_signals, number);
}

/* QEMU catches them, so they would break off system calls and no longer be ignored after exec. */
static void ignore_signals_again(void)
{
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&ignored_signals, number) == 1 && number != SIGSEGV &&
		    number != SIGBUS)
			signal(number, SIG_IGN);
}

/* Puts the variables back in their order and form, end to end where the hidden ones lay. */
static void reveal_environment(char **envp)
{
	size_t count = 0, size = 0, place;
	char *area = envp[0], *copy, *end;
	const char **in_order;

	for (; envp[count]; count++) {
		size += strlen(envp[count]) + 1;
		area = envp[count] < area ? envp[count] : area;
	}
	if (!count)
		return;
	in_order = calloc(count, sizeof(*in_order));
	copy = malloc(size);
	if (!in_order || !copy)
		abort(); /* as QEMU itself does without memory */
	memcpy(copy, area, size);
	for (size_t i = 0; i < count; i++)
		if (sscanf(envp[i], HIDDEN_VARIABLE, &place) == 1 && place < count)
			in_order[place] = strchr(copy + (envp[i] - area), '=') + 1;
	end = memset(area, 0, size);
	for (size_t i = 0; i < count; i++) {
		envp[i] = end;
		end = stpcpy(end, in_order[i] ? in_order[i] : "") + 1;
	}
	free(copy);
	free(in_order);
}

/* The last entry, whose value is 0, if there is none of this type. */
static Elf64_auxv_t *auxiliary(char **envp, uint64_t type)
{
	Elf64_auxv_t *entry;

	while (*envp)
		envp++;
	entry = (Elf64_auxv_t *)(envp + 1);
	while (entry->a_type != AT_NULL && entry->a_type != type)
		entry++;
	return entry;
}

void start_program(struct guest_thread *thread)
{
	uint64_t *stack = (uint64_t *)thread->registers->rsp;
	char **envp = (char **)stack + 1 + stack[0] + 1;
	Elf64_auxv_t *vdso = auxiliary(envp, AT_SYSINFO_EHDR);

	/* Later releases have one, which only makes system calls and whose code is in no file. */
	if (vdso->a_type != AT_NULL)
		vdso->a_type = AT_IGNORE;
	reveal_environment(envp);
	reveal_environment(environ); /* which /proc/PID/environ shows, and QEMU is not to act on */
	clearenv();
	ignore_signals_again();
	if (!realpath((const char *)auxiliary(envp, AT_EXECFN)->a_un.a_val, process.program))
		process.program[0] = '\0';
	slot_record_name(thread, true);
	mappings_report_start(thread, auxiliary(envp, AT_ENTRY)->a_un.a_val,
			      auxiliary(envp, AT_BASE)->a_un.a_val);
}

static bool take_over(const char *argument)
{
	struct handover handover;
	int *files = handover.files;
	uint64_t name[2];

	if (sscanf(argument, HANDOVER_FORMAT, &files[HANDED_PLUGIN], &files[HANDED_SETTINGS],
		   &files[HANDED_MEMORY], &handover.slot, &handover.signal_mask, &name[0],
		   &name[1]) != 7 ||
	    pread(files[HANDED_SETTINGS], &process.settings, sizeof(process.settings), 0) !=
		    sizeof(process.settings))
		return false;
	process.shared = mmap(NULL, HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
			      files[HANDED_MEMORY], 0);
	for (int i = 0; i < HANDED_COUNT; i++)
		close(files[i]);
	if (process.shared == MAP_FAILED)
		return false;
	madvise(process.shared, HEADER_SIZE, MADV_DONTDUMP);
	process.inherited_slot = handover.slot;
	prctl(PR_SET_NAME, name);
	handover.signal_mask &= ~SIGNALS_OF_GLIBC;
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &handover.signal_mask, NULL, sizeof(uint64_t));
	return process.settings.version == SHARED_VERSION;
}

int qemu_plugin_install(qemu_plugin_id_t id, const void *info, int argc, char **argv)
{
	(void)info;
	if (argc != 1 || !take_over(argv[0]) || !tasks_install() || !mappings_install() ||
	    !watch_for_crashes(id))
		return 1;
	note_ignored_signals();
	flow_install(id);
	syscalls_install(id);
	return 0;
}
