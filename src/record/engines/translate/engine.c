/* The translate engine: runs the unchanged program from a code cache that logs its calls. */
#include "src/record/engines/translate/translator.h"
#include "src/record/session/values.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define RING_DEFAULT (2 << 20)
#define RING_MIN (128 << 10)            /* two chunks */
#define READING_AGE (UINT64_C(1) << 27) /* ticks: some tens of milliseconds */
/* A child that was killed before it asked for adoption never will. */
#define ADOPTION_PATIENCE_NS UINT64_C(5000000000)

/* A small kernel can lack these, and a container's seccomp profile can deny them. */
static const char *missing_syscall(void)
{
	int channel = channel_create(), pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0);
	struct iovec byte = { &(char){ 0 }, 1 };

	close(channel);
	close(pidfd);
	if (channel < 0 || pidfd < 0)
		return channel < 0 ? "memfd_create" : "pidfd_open";
	return process_vm_writev(getpid(), &byte, 1, &byte, 1, 0) < 0 ? "process_vm_writev" : NULL;
}

static int translate_probe(struct pttrace_error *error)
{
	const char *missing = missing_syscall();
	void *page = mmap(NULL, CHANNEL_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char scope[8] = "0";

	if (page == MAP_FAILED)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"memory may not be both writable and executable; lift MemoryDenyWriteExecute, or SELinux's deny_execmem");
	munmap(page, CHANNEL_PAGE);
	if (missing)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"%s() is not available; it needs Linux 5.3 or later, and a container that allows that call",
			missing);
	proc_read(scope, sizeof(scope), "/proc/sys/kernel/yama/ptrace_scope");
	if (*scope == '3' || (*scope == '2' && !proc_has_capability(CAP_SYS_PTRACE)))
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"kernel.yama.ptrace_scope is %s; set it to 1, which after 3 takes a restart",
			scope);
	return 0;
}

static int on_wake(void *context, int fd, struct pttrace_error *error)
{
	eventfd_t count;

	(void)context;
	(void)error;
	eventfd_read(fd, &count);
	return 0;
}

static void translate_close(void *self)
{
	struct translator *translator = self;

	for (size_t i = 0; i < translator->processes.count; i++)
		process_free(translator->processes.items[i]);
	for (size_t i = 0; i < translator->ended.count; i++)
		chunks_free(translator->ended.items[i]);
	vec_free(&translator->processes);
	vec_free(&translator->ended);
	vec_free(&translator->seized);
	vec_free(&translator->readings);
	sifter_free(translator->sifter);
	code_close(translator);
	if (translator->wake >= 0)
		close(translator->wake);
	free(translator);
}

static void *translate_open(struct recorder *recorder, struct pttrace_error *error)
{
	const struct record_options *options = recorder->options;
	struct translator *translator = calloc(1, sizeof(*translator));

	if (!translator) {
		error_nomem(error);
		return NULL;
	}
	translator->recorder = recorder;
	translator->settings = (struct runtime_settings){
		.ring_size = options->ring_size && !options->snapshot
				     ? MAX(options->ring_size, RING_MIN)
				     : RING_DEFAULT,
		.coarse = options->timing == TIMING_COARSE,
		.stamps_all = options->timing == TIMING_FINE,
		.filtered = options->only || options->skip,
		.follows_setid = proc_has_capability(CAP_SYS_PTRACE),
	};
	if (translator->settings.coarse)
		recorder->tick_ms = 1;
	translator->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	translator->sifter = options->min_duration ? sifter_new() : NULL;
	clock_update(translator, 0);
	if (translator->wake < 0)
		error_os(error, errno, "cannot wait for the program");
	else if (!translator->readings.count || (options->min_duration && !translator->sifter))
		error_nomem(error);
	else if (!code_open(translator, error) &&
		 !recorder_watch(recorder, translator->wake, on_wake, NULL, error))
		return translator;
	translate_close(translator);
	return NULL;
}

/* Under ptrace, the kernel would withhold the privileges. */
static bool gains_privileges(const char *path)
{
	struct stat file;

	return !stat(path, &file) &&
	       ((file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
		((file.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) &&
		 file.st_gid != getegid()) ||
		getxattr(path, "security.capability", NULL, 0) > 0);
}

static int hold_program(struct translator *translator, struct pttrace_error *error)
{
	struct recorder *recorder = translator->recorder;
	int problem;

	if (!translator->settings.follows_setid && gains_privileges(recorder->command.path)) {
		report_untraced(translator, (struct task_ids){ recorder->pid, recorder->pid },
				recorder->command.path, OBSTACLE_PRIVILEGED);
		return 0;
	}
	problem = exec_seize(translator, NULL, recorder->pid);
	if (problem)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"ptrace is not permitted (%s); run it outside a debugger, and let the container allow ptrace",
			strerror(problem));
	return 0;
}

static int translate_stop(void *self, struct pttrace_error *error)
{
	struct translator *translator = self;
	int result = 0;

	translator->is_stopping = true;
	/* Children that are adopted meanwhile come at the end. */
	for (size_t i = 0; i < translator->processes.count; i++) {
		struct traced_process *process = translator->processes.items[i];

		if (!process->end_time && !process_has_exited(process))
			inject_evict(process);
		result |= process_finish(process, NULL, error);
	}
	while (translator->processes.count) {
		struct traced_process *process =
			translator->processes.items[--translator->processes.count];

		recorder_unwatch(translator->recorder, process->pidfd);
		process_free(process);
	}
	clock_update(translator, 0);
	return result;
}

static int translate_attach(void *self, struct pttrace_error *error)
{
	struct translator *translator = self;
	struct recorder *recorder = translator->recorder;
	struct pttrace_error ignored;

	clock_write_costs(translator);
	translator->syscalls_are_off_cpu = recorder_follow_switches(recorder, &ignored);
	if (translator->syscalls_are_off_cpu)
		perf_writer_fact(recorder->writer, FACT_SYSCALL_TIME, "time inside system calls");
	if (!recorder->attached.count)
		return hold_program(translator, error);
	for (size_t i = 0; i < recorder->attached.count; i++) {
		if (inject_attach(translator, recorder->attached.items[i], error)) {
			translate_stop(translator, &ignored);
			return -1;
		}
	}
	return 0;
}

static int translate_on_wait(void *self, pid_t pid, int status, struct pttrace_error *error)
{
	return exec_on_wait(self, pid, status, error);
}

static bool is_done(const struct traced_process *process)
{
	return process->end_time && (process->shared->forks <= 0 ||
				     monotonic_now() > process->end_time + ADOPTION_PATIENCE_NS);
}

static int translate_drain(void *self, struct pttrace_error *error)
{
	struct translator *translator = self;
	struct traced_process **processes;

	clock_update(translator, READING_AGE);
	for (size_t i = 0; i < translator->processes.count; i++) {
		struct traced_process *process = translator->processes.items[i];

		if (translator->settings.coarse)
			process_sample(process);
		if (requests_serve(process, error))
			return -1;
		if (!is_done(process))
			continue;
		recorder_unwatch(translator->recorder, process->pidfd);
		process_free(process);
		processes = translator->processes.items;
		processes[i--] = processes[--translator->processes.count];
	}
	return translator->sifter ? sifting_catch_up(translator, error) : 0;
}

static void translate_pause(void *self, bool paused)
{
	struct translator *translator = self;
	struct pttrace_error ignored; /* the next drain meets it again */

	if (!paused)
		return;
	for (size_t i = 0; i < translator->ended.count; i++) {
		chunks_save(translator, translator->ended.items[i]);
		chunks_free(translator->ended.items[i]);
	}
	translator->ended.count = translator->ended_size = 0;
	for (size_t i = 0; i < translator->processes.count; i++) {
		process_drain_all(translator->processes.items[i], &ignored);
		process_save_snapshot(translator->processes.items[i]);
	}
	clock_update(translator, 0);
}

static int translate_finish(void *self, struct pttrace_error *error)
{
	struct translator *translator = self;

	(void)error;
	values_report(translator->recorder, &translator->selection);
	if (!translator->has_edges && !translator->has_untraced)
		recorder_say_no_calls(translator->recorder);
	return 0;
}

const struct engine translate_engine = {
	.name = "translate",
	.abilities = ENGINE_NATIVE_CALLS | ENGINE_MIN_DURATION | ENGINE_PYTHON_STUBS |
		     ENGINE_ATTACH | ENGINE_SNAPSHOT | ENGINE_TRIGGER | ENGINE_TRIGGER_TIME |
		     ENGINE_VALUES | ENGINE_ONLY | ENGINE_SKIP,
	.merit = "it needs neither hardware nor root",
	.probe = translate_probe,
	.open = translate_open,
	.attach = translate_attach,
	.on_wait = translate_on_wait,
	.drain = translate_drain,
	.pause = translate_pause,
	.stop = translate_stop,
	.finish = translate_finish,
	.close = translate_close,
};
