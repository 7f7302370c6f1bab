/* The system calls for which the kernel would write a record, or that QEMU needs help with. */
#include "src/record/engines/emulate/plugin/plugin.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define USER_SPACE_SIZE (UINT64_C(1) << 47)

/* A plugin cannot fail a system call, but the kernel can: for its length, the process's limit is
 * lowered to below the size that it asks for. */
static void refuse_reservation(struct guest_thread *thread, uint64_t size)
{
	if (size <= RESERVATION_MAX || size >= USER_SPACE_SIZE || qemu_plugin_num_vcpus ||
	    getrlimit(RLIMIT_AS, &thread->memory_limit) || thread->memory_limit.rlim_cur < size)
		return;
	thread->has_lowered_limit =
		!setrlimit(RLIMIT_AS, &(struct rlimit){ size - 1, thread->memory_limit.rlim_max });
	process.shared->refused_reservation = size;
}

static void on_syscall(qemu_plugin_id_t id, unsigned vcpu, int64_t number, uint64_t a1, uint64_t a2,
		       uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7, uint64_t a8)
{
	const uint64_t arguments[] = { a1, a2, a3, a4, a5, a6 };
	struct guest_thread *thread = this_thread;

	(void)id, (void)vcpu, (void)a7, (void)a8;
	memcpy(thread->arguments, arguments, sizeof(arguments));
	if (number != SYS_rt_sigreturn)
		flow_enter_kernel(thread);
	switch (number) {
	case SYS_mmap:
		refuse_reservation(thread, a2);
		break;
	case SYS_clone:
		clone_begin(thread, a1);
		break;
	case SYS_fork:
		clone_begin(thread, 0);
		break;
	case SYS_vfork:
		clone_begin(thread, CLONE_VFORK);
		break;
	case SYS_execve:
		exec_traced(thread, AT_FDCWD, (char *)a1, (char **)a2, (char **)a3, 0);
		break;
	case SYS_execveat:
		exec_traced(thread, (int)a1, (char *)a2, (char **)a3, (char **)a4, (int)a5);
		break;
	case SYS_exit:
		thread_end(thread);
		break;
	case SYS_exit_group:
		/* QEMU would let the other threads run on untraced for a while, and can hang. */
		process_leave(thread);
		_exit((int)a1);
	default:
		break;
	}
}

static void on_return(qemu_plugin_id_t id, unsigned vcpu, int64_t number, int64_t result)
{
	struct guest_thread *thread = this_thread;
	const uint64_t *arguments = thread->arguments;

	(void)id, (void)vcpu;
	switch (number) {
	case SYS_clone:
	case SYS_fork:
	case SYS_vfork:
		clone_end(thread, result);
		break;
	case SYS_execve:
	case SYS_execveat:
		exec_failed(thread);
		break;
	case SYS_exit: /* a signal came first */
		process_stay();
		break;
	case SYS_rt_sigreturn:
		/* QEMU puts it off for a signal. Linux never does, so the trace shows that signal
		 * as having come just before. */
		if (result != -QEMU_RESTART)
			flow_enter_kernel(thread);
		break;
	case SYS_mmap:
		if (thread->has_lowered_limit)
			setrlimit(RLIMIT_AS, &thread->memory_limit);
		thread->has_lowered_limit = false;
		if (result >= 0 && arguments[2] & PROT_EXEC)
			mappings_report_mmap(thread, result);
		break;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		if (!result && arguments[2] & PROT_EXEC)
			mappings_report_range(thread, arguments[0], arguments[1]);
		break;
	case SYS_prctl:
		if (!result && arguments[0] == PR_SET_NAME)
			slot_record_name(thread, false);
		break;
	default:
		break;
	}
}

void syscalls_install(qemu_plugin_id_t id)
{
	qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
	qemu_plugin_register_vcpu_syscall_ret_cb(id, on_return);
}
