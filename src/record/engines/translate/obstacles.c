/* What the user is told when a process cannot be traced. */
#include "src/record/engines/translate/translator.h"

/* A build may start thousands that are alike. */
#define MESSAGES_MAX 3

static const char *const reasons[OBSTACLE_COUNT] = {
	[OBSTACLE_NONE] = "it is ending",
	[OBSTACLE_MEMORY] = "it cannot map the memory for translated code",
	[OBSTACLE_CHANNEL] = "it cannot share memory with the recorder",
	[OBSTACLE_INSTRUCTION] = "it ran an instruction that cannot be translated",
	[OBSTACLE_GS] = "it uses the %gs segment",
	[OBSTACLE_SECCOMP] = "it has a seccomp filter of its own",
	[OBSTACLE_RSEQ] = "it uses restartable sequences",
	[OBSTACLE_SHADOW_STACK] = "it uses a shadow stack",
	[OBSTACLE_RESTRICTION] = "it forbids what translated code needs",
	[OBSTACLE_DEBUGGED] = "it is being debugged",
	[OBSTACLE_UNREADABLE] = "its code may not be read",
	[OBSTACLE_OVERLAP] = "it maps over the memory of the translated code",
	[OBSTACLE_PRIVILEGED] = "it gains privileges at exec, which needs a root recorder",
	[OBSTACLE_PTRACE] = "ptrace is not permitted on it",
	[OBSTACLE_32_BIT] = "it runs 32-bit code",
};

const char *obstacle_reason(enum obstacle obstacle)
{
	return reasons[obstacle];
}

const char *report_obstacle(struct translator *translator, pid_t pid, const char *program,
			    enum obstacle obstacle)
{
	struct recorder *recorder = translator->recorder;
	const char *reason;
	char name[32] = "";

	obstacle = obstacle < OBSTACLE_COUNT ? obstacle : OBSTACLE_INSTRUCTION;
	if (!program || !*program) {
		proc_read(name, sizeof(name), "/proc/%d/comm", pid);
		program = name;
	}
	if (obstacle && !translator->is_stopping && translator->untraced[obstacle]++ < MESSAGES_MAX)
		recorder_say(recorder, MESSAGE_WARNING, "%s (process %d) runs on untraced: %s",
			     program, pid, reasons[obstacle]);
	translator->has_untraced = true;
	reason = arena_printf(&recorder->arena, "%s is not traced: %s", program, reasons[obstacle]);
	return reason ? reason : reasons[obstacle];
}

void report_untraced(struct translator *translator, struct task_ids ids, const char *program,
		     enum obstacle obstacle)
{
	struct traced_process none = { translator };
	struct thread_chunks *chunks = chunks_new(&none, ids, 0);
	const char *reason = report_obstacle(translator, ids.pid, program, obstacle);

	if (!chunks)
		return;
	chunks->last_ticks = __builtin_ia32_rdtsc();
	chunks_add_gap(translator, chunks, reason);
	chunks_end(translator, chunks);
}
