/* A thread that is about to exec has itself seized, so that the new program stops before its first
 * instruction. */
#include "src/record/engines/translate/translator.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static struct seized_thread *find_seized(const struct translator *translator, pid_t tid)
{
	for (size_t i = 0; i < translator->seized.count; i++)
		if (translator->seized.items[i].tid == tid)
			return &translator->seized.items[i];
	return NULL;
}

static struct seized_thread take_seized(struct translator *translator, struct seized_thread *seized)
{
	struct seized_thread taken = *seized;

	*seized = translator->seized.items[--translator->seized.count];
	return taken;
}

int exec_seize(struct translator *translator, struct traced_process *process, pid_t tid)
{
	if (!vec_reserve(&translator->seized, translator->seized.count + 1))
		return ENOMEM;
	if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD))
		return errno;
	translator->seized.items[translator->seized.count++] =
		(struct seized_thread){ tid, process ? process->image : 0 };
	return 0;
}

bool exec_release(struct translator *translator, pid_t tid)
{
	struct seized_thread *seized = find_seized(translator, tid);

	if (seized)
		seized->is_released = !ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	return seized && seized->is_released;
}

static struct traced_process *process_of(const struct translator *translator, uint32_t image)
{
	for (size_t i = 0; i < translator->processes.count; i++)
		if (translator->processes.items[i]->image == image)
			return translator->processes.items[i];
	return NULL;
}

static int on_exec(struct translator *translator, pid_t pid, struct traced_process *before,
		   struct pttrace_error *error)
{
	struct perf_trailer who = { pid, pid };
	enum obstacle obstacle;
	char name[32] = "";
	/* After a vfork, the old memory lives on with the parent. */
	int result = before && before->pid == pid ? process_finish(before, NULL, error) : 0;

	if (translator->is_stopping) {
		ptrace(PTRACE_DETACH, pid, 0, 0);
		return result;
	}
	who.time = monotonic_now();
	proc_read(name, sizeof(name), "/proc/%d/comm", pid);
	perf_writer_comm(translator->recorder->writer, name, true, &who);
	obstacle = inject_after_exec(translator, pid);
	if (obstacle)
		report_untraced(translator, (struct task_ids){ pid, pid }, NULL, obstacle);
	return result;
}

int exec_on_wait(struct translator *translator, pid_t tid, int status, struct pttrace_error *error)
{
	int event = status >> 16, signal = WSTOPSIG(status);
	unsigned long former = tid;
	struct seized_thread *seized, taken;
	struct traced_process *process;

	/* Whichever thread calls exec takes over the process's id. */
	if (WIFSTOPPED(status) && event == PTRACE_EVENT_EXEC)
		ptrace(PTRACE_GETEVENTMSG, tid, 0, &former);
	seized = find_seized(translator, (pid_t)former);
	if (!seized)
		return 0;
	if (WIFSTOPPED(status) && event != PTRACE_EVENT_EXEC && !seized->is_released) {
		bool is_group_stop = event == PTRACE_EVENT_STOP && signal != SIGTRAP;

		ptrace(is_group_stop ? PTRACE_LISTEN : PTRACE_CONT, tid, 0, event ? 0 : signal);
		return !is_group_stop;
	}
	taken = take_seized(translator, seized);
	process = process_of(translator, taken.image);
	if (WIFSTOPPED(status) && event == PTRACE_EVENT_EXEC)
		return on_exec(translator, tid, process, error) ? -1 : 1;
	ptrace(PTRACE_DETACH, tid, 0, event ? 0 : signal);
	if (taken.is_released && process)
		requests_answer(process, (struct recorder_reply){ 0 });
	return WIFSTOPPED(status);
}
