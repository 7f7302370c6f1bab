#include "src/record/engines/uprobe/follow.h"

#include "src/record/buffers/ring.h"
#include "src/record/engines/uprobe/copies.h"
#include "src/record/engines/uprobe/loader.h"
#include "src/record/engines/uprobe/shadow_stack.h"
#include "src/record/engines/uprobe/stops.h"
#include "src/record/host/proc.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* What glibc's pthread_cancel() sends. */
#define SIGNAL_CANCEL 32

static struct recorder *recorder_of(const struct follower *follower)
{
	return follower->tracees->files->uprobes->recorder;
}

static bool maps(const mapping_list *mappings, const struct probed_file *file)
{
	for (size_t i = 0; i < mappings->count; i++)
		if (mappings->items[i].file == file)
			return true;
	return false;
}

/* The probes of a file that was overwritten in place would land amid its new instructions. */
static void retire_if_overwritten(struct tracees *tracees, struct probed_file *file)
{
	size_t position = 0;
	struct tracee *tracee;

	if (!probed_file_has_changed(file))
		return;
	while ((tracee = map_next(&tracees->by_tid, &position)))
		if (tracee->process && maps(&tracee->process->mappings, file))
			return;
	for (position = 0; (tracee = map_next(&tracees->by_tid, &position));)
		tracee_disarm(tracee, file);
	drain_thread_resume(&tracees->files->uprobes->drain_thread);
	probed_file_retire(file);
	drain_thread_pause(&tracees->files->uprobes->drain_thread);
}

static void retire_overwritten(struct tracees *tracees)
{
	for (size_t i = 0; i < tracees->files->all.count; i++)
		retire_if_overwritten(tracees, tracees->files->all.items[i]);
}

/* A library may be overwritten and loaded again with no stop in between. */
static void disarm_unloaded(const struct probed_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++) {
		struct tracee *tracee = process->threads.items[i];

		for (size_t k = tracee->armed.count; k--;)
			if (k < tracee->armed.count &&
			    !maps(&process->mappings, tracee->armed.items[k].file))
				tracee_disarm(tracee, tracee->armed.items[k].file);
	}
}

static int scan(struct tracees *tracees, pid_t tid, mapping_list *mappings,
		struct pttrace_error *error)
{
	retire_overwritten(tracees);
	return probed_files_scan(tracees->files, tid, mappings, error)
		       ? -1
		       : probed_files_hook(tracees->files, mappings, error);
}

/* New files are saved while the thread is held. Later it may have deleted them, and ended. */
static int scan_held(struct follower *follower, struct tracee *tracee, struct pttrace_error *error)
{
	return recorder_drain(recorder_of(follower), error)
		       ? -1
		       : scan(follower->tracees, tracee->tid, &tracee->process->mappings, error);
}

static bool is_program_refused(const mapping_list *mappings)
{
	for (size_t i = 0; i < mappings->count; i++)
		if (mappings->items[i].is_executable &&
		    mappings->items[i].file->state == FILE_REFUSED)
			return true;
	return false;
}

static int give_up(struct follower *follower, struct probed_process *process, const char *reason,
		   struct pttrace_error *error)
{
	int result = 0;

	recorder_say(recorder_of(follower), MESSAGE_WARNING, "process %d goes on untraced: %s",
		     process->pid, reason);
	for (size_t i = 0; i < process->threads.count; i++) {
		tracee_silence(process->threads.items[i]);
		result |= tracee_gap(process->threads.items[i], reason, error);
	}
	return stop_release(follower->tracees, process, error) | result;
}

static int probe_loaded(struct follower *follower, struct tracee *tracee,
			struct pttrace_error *error)
{
	struct probed_process *process = tracee->process;
	bool is_first = !process->loaded, strict = process->pid == follower->starting;

	if (strict)
		follower->starting = 0;
	if (is_first && shadow_stack_in_process(process->pid))
		return give_up(follower, process, "it uses a shadow stack", error);
	if (probed_files_probe(follower->tracees->files, &process->mappings, strict, error)) {
		/* Nothing of it has run yet, and the user did not ask for an untraced run. */
		if (strict)
			kill(process->pid, SIGKILL);
		return -1;
	}
	if (!is_first)
		disarm_unloaded(process);
	process->loaded = true;
	if (probed_process_arm(process, error))
		return -1;
	return is_first && is_program_refused(&process->mappings)
		       ? tracee_gap(tracee, "program not probed", error)
		       : 0;
}

static int on_loader(struct follower *follower, struct tracee *tracee, struct pttrace_error *error)
{
	mapping_list *mappings = &tracee->process->mappings;

	if (!loader_has_settled(tracee->tid, mappings))
		return 0;
	if (scan_held(follower, tracee, error))
		return -1;
	loader_has_settled(tracee->tid, mappings);
	return probe_loaded(follower, tracee, error);
}

/* A process can have only one tracer, so the program's own goes first. */
static int on_ptrace(struct follower *follower, struct tracee *tracee, struct pttrace_error *error)
{
	struct user_regs_struct registers;
	const struct tracee *wanted = tracee;

	if (!stop_registers(tracee, &registers))
		return 0;
	if ((int)registers.rdi == PTRACE_ATTACH || (int)registers.rdi == PTRACE_SEIZE)
		wanted = map_get(&follower->tracees->by_tid, (pid_t)registers.rsi);
	else if ((int)registers.rdi != PTRACE_TRACEME)
		return 0;
	return wanted && wanted->process
		       ? give_up(follower, wanted->process, "a debugger took it over", error)
		       : 0;
}

/* The checker then attaches to all threads, without the C library. */
static int on_leak_check(struct follower *follower, struct tracee *tracee,
			 struct pttrace_error *error)
{
	return give_up(follower, tracee->process, "LeakSanitizer took it over", error);
}

static int on_hook(struct follower *follower, struct tracee *tracee, int fd,
		   struct pttrace_error *error)
{
	for (size_t i = 0; i < tracee->armed.count; i++) {
		enum role role = tracee->armed.items[i].role;

		if (tracee->armed.items[i].fd != fd)
			continue;
		if (role == ROLE_LOADER)
			return on_loader(follower, tracee, error);
		return role == ROLE_PTRACE ? on_ptrace(follower, tracee, error)
					   : on_leak_check(follower, tracee, error);
	}
	return 0;
}

/* Whether it kills the process shows only later. A handler that raises a fault's signal again, as
 * crash reporters do, does not hide the fault. */
static void note_signal(struct follower *follower, struct tracee *tracee, int number)
{
	struct crash *last = &tracee->process->last_signals[number];
	struct user_regs_struct registers;
	siginfo_t info;

	if (ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) ||
	    !stop_registers(tracee, &registers))
		return;
	if (info.si_code > 0 || last->code <= 0 || last->tid != tracee->tid ||
	    info.si_pid != tracee->process->pid)
		*last = (struct crash){ .ip = registers.rip,
					.address = info.si_code > 0 ? (uintptr_t)info.si_addr : 0,
					.pid = tracee->process->pid,
					.tid = tracee->tid,
					.signal = number,
					.code = info.si_code,
					.has_ip = true };
	last->time = recorder_now(recorder_of(follower));
}

static void note_crash(struct follower *follower, const struct probed_process *process, int number)
{
	struct recorder *recorder = recorder_of(follower);
	struct crash unseen = { .time = recorder_now(recorder),
				.pid = process->pid,
				.tid = process->pid,
				.signal = number };

	recorder_crash(recorder, process->last_signals[number].signal
					 ? &process->last_signals[number]
					 : &unseen);
}

static int on_copy(struct follower *follower, struct tracee *tracee, enum copy_outcome outcome,
		   struct pttrace_error *error)
{
	tracee->drops_signal = true;
	if (outcome == COPY_UNPROBED)
		return give_up(follower, tracee->process, "it runs a copy of its code", error);
	if (outcome == COPY_REMAPPED && !follower->has_remapped) {
		follower->has_remapped = true;
		recorder_say(
			recorder_of(follower), MESSAGE_WARNING,
			"process %d moved its code to other memory, as for huge pages; probes need the file, so that was mapped again",
			tracee->process->pid);
	}
	return 0;
}

static int on_signal(struct follower *follower, struct tracee *tracee, struct pttrace_error *error)
{
	int number = WSTOPSIG(tracee->status), hook = stop_hook(tracee);
	enum copy_outcome copy;
	struct user_regs_struct registers;

	if (hook >= 0)
		return on_hook(follower, tracee, hook, error);
	copy = copies_take_trap(tracee, true);
	if (copy != COPY_NONE)
		return on_copy(follower, tracee, copy, error);
	note_signal(follower, tracee, number);
	if (number != SIGSEGV && number != SIGBUS && number != SIGFPE && number != SIGNAL_CANCEL)
		return 0;
	if (tracee_drain(tracee, error))
		return -1;
	if (number == SIGNAL_CANCEL)
		tracee->thread_log.may_be_ending = true;
	else if (stop_registers(tracee, &registers))
		thread_log_fault(&tracee->thread_log, registers.rip, registers.rsp);
	return 0;
}

static int on_new_task(struct tracee *parent, struct pttrace_error *error)
{
	pid_t tid = stop_event_tid(parent);
	struct tracee *child;
	int result;

	if (!tid)
		return 0;
	child = tracee_get(parent->tracees, tid);
	if (!child)
		return error_nomem(error);
	if (tgkill(parent->process->pid, tid, 0))
		result = tracee_fork(child, parent, error);
	else
		result = tracee_begin(child, parent->process, error)
				 ? -1
				 : tracee_arm(child, false, error);
	if (child->held)
		stop_resume(child);
	return result;
}

/* The thread that made the exec has taken the process's id, and the leader has gone silently. */
static int replace_leader(struct tracee **leader, struct pttrace_error *error)
{
	struct tracee *old = *leader;
	struct tracees *tracees = old->tracees;
	struct tracee *caller = map_get(&tracees->by_tid, stop_event_tid(old));
	pid_t pid = old->tid;
	int result;

	if (!caller || caller == old)
		return 0;
	caller->held = true;
	caller->status = old->status;
	result = tracee_drain(caller, error) | tracee_end(old, error);
	map_remove(&tracees->by_tid, caller->tid);
	caller->tid = pid;
	for (size_t i = 0; i < caller->armed.count; i++)
		if (role_is_hook(caller->armed.items[i].role))
			uprobes_aim_hook(caller->armed.items[i].fd, pid);
	*leader = caller;
	return map_put(&tracees->by_tid, pid, caller) ? result : error_nomem(error);
}

static bool has_lost_events(const struct tracee *tracee)
{
	struct pollfd ring = { tracee->ring ? tracee->ring->fd : -1 };

	return poll(&ring, 1, 0) > 0 && ring.revents & POLLHUP;
}

/* The old program's events stay open: closing them on a live process is slow. */
static int on_exec(struct follower *follower, struct tracee *tracee, struct pttrace_error *error)
{
	struct probed_process *process;

	if (replace_leader(&tracee, error) || tracee_drain(tracee, error))
		return -1;
	process = tracee->process;
	thread_log_reset(&tracee->thread_log);
	process->mappings.count = process->placements.count = 0;
	process->loaded = false;
	if (has_lost_events(tracee))
		return give_up(follower, process, "it runs a program with other privileges", error);
	if (scan_held(follower, tracee, error))
		return -1;
	return loader_is_hooked(&process->mappings) ? tracee_arm(tracee, false, error)
						    : probe_loaded(follower, tracee, error);
}

static int on_exiting(struct follower *follower, struct tracee *tracee, struct pttrace_error *error)
{
	struct user_regs_struct registers;

	tracee->exiting = true;
	if (!stop_registers(tracee, &registers) ||
	    (registers.orig_rax != SYS_exit && registers.orig_rax != SYS_exit_group))
		return 0;
	if (tracee_drain(tracee, error))
		return -1;
	thread_log_end(&tracee->thread_log, recorder_now(recorder_of(follower)));
	log_flush(&tracee->thread_log.log);
	return 0;
}

static int on_stop(struct follower *follower, struct tracee *tracee, struct pttrace_error *error)
{
	switch (stop_event(tracee)) {
	case 0:
		return on_signal(follower, tracee, error);
	case PTRACE_EVENT_FORK:
	case PTRACE_EVENT_VFORK:
	case PTRACE_EVENT_CLONE:
		return on_new_task(tracee, error);
	case PTRACE_EVENT_EXEC:
		return on_exec(follower, tracee, error);
	case PTRACE_EVENT_EXIT:
		return on_exiting(follower, tracee, error);
	default:
		return 0;
	}
}

static int on_exited(struct follower *follower, pid_t tid, int status, struct pttrace_error *error)
{
	struct tracees *tracees = follower->tracees;
	struct tracee *tracee = map_get(&tracees->by_tid, tid);
	bool was_process = tracee && tracee->process && tracee->process->threads.count == 1;
	int result;

	if (was_process && WIFSIGNALED(status))
		note_crash(follower, tracee->process, WTERMSIG(status));
	result = tracee ? tracee_end(tracee, error) : 0;
	if (was_process)
		retire_overwritten(tracees);
	return result;
}

int follow_status(struct follower *follower, pid_t tid, int status, struct pttrace_error *error)
{
	struct tracees *tracees = follower->tracees;
	struct tracee *tracee = map_get(&tracees->by_tid, tid);
	bool is_group_stop;
	int result;

	if (!WIFSTOPPED(status))
		return on_exited(follower, tid, status, error);
	if (!tracee && !stop_is_ours(tid))
		return 0;
	tracee = tracee_get(tracees, tid);
	if (!tracee)
		return error_nomem(error);
	tracee->held = true;
	tracee->status = status;
	is_group_stop = stop_is_group_stop(tracee);
	/* A new thread can stop before its creator does, and then waits for that. */
	if (!tracee->process && !follower->stopped && stop_event(tracee) == PTRACE_EVENT_STOP)
		return 1;
	if (!tracee->process)
		return stop_detach(tracee, error) ? -1 : 1;
	result = on_stop(follower, tracee, error);
	tracee = map_get(&tracees->by_tid, tid);
	if (tracee && tracee->held)
		stop_resume(tracee);
	return result ? -1 : !is_group_stop;
}

static int cannot_seize(pid_t tid, struct pttrace_error *error)
{
	long tracer = proc_status(tid, "TracerPid");

	if (tracer > 0)
		return error_set(error, PTTRACE_EUNAVAILABLE,
				 "process %ld is tracing the program already; detach that debugger",
				 tracer);
	return error_set(
		error, PTTRACE_EUNAVAILABLE,
		"ptrace is not permitted; check kernel.yama.ptrace_scope, or in Docker add `--cap-add SYS_PTRACE`");
}

int follow_launched(struct follower *follower, pid_t pid, struct pttrace_error *error)
{
	struct tracee *tracee = tracee_get(follower->tracees, pid);

	if (!tracee)
		return error_nomem(error);
	follower->starting = pid;
	if (recorder_follow(recorder_of(follower), error) || tracee_begin(tracee, NULL, error))
		return -1;
	return stop_seize(pid) ? 0 : cannot_seize(pid, error);
}

/* Returns 1 if the thread is new to us, 0 if not, or -1. */
static int seize_thread(struct tracees *tracees, pid_t pid, pid_t tid,
			struct probed_process **process, struct pttrace_error *error)
{
	struct tracee *tracee;

	if (map_get(&tracees->by_tid, tid))
		return 0;
	if (!stop_seize(tid)) {
		long tracer = proc_status(tid, "TracerPid");

		/* It has ended, or a thread that we have made it. */
		return tracer == getpid() || (tracer <= 0 && (*process || tid == pid))
			       ? 0
			       : cannot_seize(tid, error);
	}
	tracee = tracee_get(tracees, tid);
	if (!tracee)
		return error_nomem(error);
	if (tracee_begin(tracee, *process, error))
		return -1;
	*process = tracee->process;
	(*process)->pid = pid;
	return 1;
}

static struct probed_process *seize_process(struct tracees *tracees, pid_t pid,
					    struct pttrace_error *error)
{
	struct probed_process *process = NULL;
	id_list tids = { 0 };
	int found = 1;

	while (found > 0) {
		found = proc_threads(pid, &tids, error);
		for (size_t i = 0; found >= 0 && i < tids.count; i++)
			found |= seize_thread(tracees, pid, tids.items[i], &process, error);
	}
	vec_free(&tids);
	if (!found && !process)
		cannot_seize(pid, error);
	return found ? NULL : process;
}

static int probe_running(struct tracees *tracees, pid_t tid, mapping_list *mappings,
			 struct pttrace_error *error)
{
	if (scan(tracees, tid, mappings, error))
		return -1;
	loader_has_settled(tid, mappings);
	return probed_files_probe(tracees->files, mappings, true, error);
}

/* One of several processes may end meanwhile. */
static int unless_gone(pid_t pid, int result)
{
	return result && proc_status(pid, "VmSize") < 0 && proc_status(pid, "Threads") <= 1
		       ? 0
		       : result;
}

static int define_for_running(struct tracees *tracees, pid_t pid, struct pttrace_error *error)
{
	mapping_list mappings = { 0 };
	int result = probe_running(tracees, pid, &mappings, error);

	vec_free(&mappings);
	return result;
}

static int arm_running(struct tracees *tracees, pid_t pid, struct pttrace_error *error)
{
	struct probed_process *process = seize_process(tracees, pid, error);

	if (!process)
		return -1;
	process->loaded = true;
	return probe_running(tracees, process->threads.items[0]->tid, &process->mappings, error)
		       ? -1
		       : probed_process_arm(process, error);
}

/* The slow part comes before the threads are seized, since each then waits for us at a signal. */
int follow_running(struct follower *follower, const id_list *pids, struct pttrace_error *error)
{
	for (size_t i = 0; i < pids->count; i++)
		if (unless_gone(pids->items[i],
				define_for_running(follower->tracees, pids->items[i], error)))
			return -1;
	if (recorder_follow(recorder_of(follower), error))
		return -1;
	for (size_t i = 0; i < pids->count; i++)
		if (unless_gone(pids->items[i],
				arm_running(follower->tracees, pids->items[i], error)))
			return -1;
	return 0;
}

int follow_no_more(struct follower *follower, struct pttrace_error *error)
{
	follower->stopped = true;
	return stop_release(follower->tracees, NULL, error);
}
