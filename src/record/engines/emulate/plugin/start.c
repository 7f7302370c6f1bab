/* The plugin's entry point, and the undoing of what QEMU changes about a program's start. */
#include "src/record/engines/emulate/plugin/plugin.h"
#include "src/record/engines/emulate/program.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int qemu_plugin_version = 1;
struct guest_process process;

static sigset_t ignored_signals;

/* Releases that have version 2 refuse version 1. */
__attribute__((constructor)) static void choose_version(void)
{
	if (qemu_plugin_num_vcpus)
		qemu_plugin_version = 2;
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
	crashes_watch_faults();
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
	struct channel_layout layout;
	uint64_t name[2];

	if (sscanf(argument, HANDOVER_FORMAT, &files[HANDED_PLUGIN], &files[HANDED_SETTINGS],
		   &files[HANDED_CHANNEL], &handover.slot, &handover.signal_mask, &name[0],
		   &name[1]) != 7 ||
	    pread(files[HANDED_SETTINGS], &process.settings, sizeof(process.settings), 0) !=
		    sizeof(process.settings))
		return false;
	layout = layout_of(&process.settings);
	process.shared = channel_map_header(files[HANDED_CHANNEL], &layout);
	for (int i = 0; i < HANDED_COUNT; i++)
		close(files[i]);
	if (!process.shared)
		return false;
	process.inherited_slot = handover.slot;
	prctl(PR_SET_NAME, name);
	handover.signal_mask &= ~SIGNALS_OF_GLIBC;
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &handover.signal_mask, NULL, sizeof(uint64_t));
	return process.settings.version == SHARED_VERSION;
}

int qemu_plugin_install(qemu_plugin_id_t id, const void *info, int argc, char **argv)
{
	(void)info;
	if (argc == 1 && !strcmp(argv[0], CHECK_ARGUMENT))
		_exit(CHECK_PASSED);
	if (argc != 1 || !take_over(argv[0]) || !tasks_install() || !mappings_install() ||
	    !crashes_install(id))
		return 1;
	note_ignored_signals();
	flow_install(id);
	syscalls_install(id);
	return 0;
}
