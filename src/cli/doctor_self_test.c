/* Records a known program, reads the recording back, and checks its calls. */
#include "decoder/model/task_source.h"
#include "src/cli/doctor.h"

#include "src/record/selftest/shape.h"
#include "support/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEPS ((uint64_t)SELF_TEST_THREADS * SELF_TEST_STEPS)
#define ATTACH_TIME 100000000

#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

static char python_program[] =
	"import threading\n"
	"def test_leaf(): pass\n"
	"def test_step(): test_leaf(); test_leaf()\n"
	"def test_worker():\n"
	"    for _ in range(" TEXT(
		SELF_TEST_STEPS) "): test_step()\n"
				 "def test_last(): pass\n"
				 "ts = [threading.Thread(target=test_worker) for _ in range(" TEXT(
					 SELF_TEST_THREADS) ")]\n"
							    "for t in ts: t.start()\n"
							    "for t in ts: t.join()\n"
							    "test_last()\n";

/* Each of the first three is called by the one before. */
enum {
	WORKER,
	STEP,
	LEAF,
	LAST,
	FUNCTIONS
};

static const char *const names[FUNCTIONS] = { "test_worker", "test_step", "test_leaf",
					      "test_last" };

#define SOME UINT64_MAX
#define ANY (UINT64_MAX - 1)

static const struct trial {
	const char *name;
	uint32_t needs;
	uint64_t calls[FUNCTIONS];
} trials[] = {
	{ "whole run", 0, { SELF_TEST_THREADS, STEPS, 2 * STEPS, 1 } },
	{ "-S", ENGINE_SNAPSHOT, { SELF_TEST_THREADS, STEPS, 2 * STEPS, 1 } },
	{ "--trigger", ENGINE_TRIGGER, { SELF_TEST_THREADS, STEPS, 2 * STEPS, ANY } },
	{ "--only", ENGINE_ONLY, { 0, STEPS, 2 * STEPS, 0 } },
	{ "-p", ENGINE_ATTACH, { ANY, SOME, SOME, 0 } },
};

struct tally {
	uint64_t calls[FUNCTIONS];
	uint64_t misplaced, gaps;
	VEC(unsigned) open; /* for each thread, a bit for each function */
};

static bool count_event(struct tally *tally, struct pttrace *trace, uint32_t thread,
			const struct pttrace_event *event)
{
	const char *name = pttrace_function(trace, event->function).name;
	unsigned which = 0, *open;

	tally->gaps += event->kind == PTTRACE_GAP && strcmp(name, TOGGLE_GAP) != 0;
	while (which < FUNCTIONS && strcmp(name, names[which]) != 0)
		which++;
	if (which == FUNCTIONS || event->kind > PTTRACE_LEAVE)
		return true;
	if (!vec_extend(&tally->open, (size_t)thread + 1))
		return false;
	open = &tally->open.items[thread];
	if (event->kind == PTTRACE_ENTER) {
		tally->calls[which] += !(event->notes & PTTRACE_NOT_A_CALL);
		tally->misplaced += *open >> which || (which == LEAF && !(*open & 1U << STEP));
	}
	*open = event->kind == PTTRACE_ENTER ? *open | 1U << which : *open & ~(1U << which);
	return true;
}

static int count_calls(const char *path, struct tally *tally, struct pttrace_error *error)
{
	struct pttrace *trace = pttrace_open(path, NULL, error);
	struct pttrace_batch batch;
	int more = trace ? 1 : -1;

	while (more > 0 && (more = pttrace_next(trace, &batch, error)) > 0)
		for (size_t i = 0; more > 0 && i < batch.count; i++)
			if (!count_event(tally, trace, batch.thread->index, &batch.events[i]))
				more = error_nomem(error);
	pttrace_close(trace);
	vec_free(&tally->open);
	return more;
}

static int check_tree(const char *path, const struct trial *trial, struct pttrace_error *error)
{
	struct tally tally = { 0 };

	if (count_calls(path, &tally, error))
		return -1;
	for (size_t i = 0; i < FUNCTIONS; i++) {
		uint64_t wanted = trial->calls[i], found = tally.calls[i];

		if (wanted == SOME && !found)
			return error_set(error, PTTRACE_EIO, "%s is not in the tree", names[i]);
		if (wanted < ANY && found != wanted)
			return error_set(error, PTTRACE_EIO,
					 "%s has %" PRIu64 " calls instead of %" PRIu64, names[i],
					 found, wanted);
	}
	if (tally.misplaced || tally.gaps)
		return error_set(error, PTTRACE_EIO,
				 "%" PRIu64
				 " calls are under the wrong caller, and there are %" PRIu64
				 " gaps",
				 tally.misplaced, tally.gaps);
	return 0;
}

/* Returns once the program has reached main, or 0 on failure. */
static pid_t start_server(char *program)
{
	posix_spawn_file_actions_t actions;
	pid_t server = 0;
	int ends[2];
	char ready;

	if (pipe2(ends, O_CLOEXEC))
		return 0;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	if (posix_spawn(&server, program, &actions, NULL, (char *[]){ program, "serve", NULL },
			environ))
		server = 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (read(ends[0], &ready, 1) != 1 && server) {
		waitpid(server, NULL, 0);
		server = 0;
	}
	close(ends[0]);
	return server;
}

static int record_trial(const struct engine *engine, const struct trial *trial, char *program,
			const char *path, struct pttrace_error *error)
{
	char *native[] = { program, NULL }, *python[] = { "python3", "-c", python_program, NULL };
	static const char *const only[] = { "test_step", "test_leaf", NULL };
	pid_t server[2] = { 0 };
	char user[16];
	struct record_options options = {
		.engine = engine->name,
		.output = path,
		.user = user,
		.pids = trial->needs == ENGINE_ATTACH ? server : NULL,
		.snapshot = trial->needs == ENGINE_SNAPSHOT,
		.trigger = trial->needs == ENGINE_TRIGGER ? names[LAST] : NULL,
		.only = trial->needs == ENGINE_ONLY ? only : NULL,
	};
	struct record_result result;
	int failed;

	snprintf(user, sizeof(user), "%u", geteuid());
	if (trial->needs != ENGINE_ATTACH)
		options.argv = engine->abilities & ENGINE_NATIVE_CALLS ? native : python;
	else if ((server[0] = start_server(program)))
		options.duration = ATTACH_TIME;
	else
		return error_set(error, PTTRACE_EIO, "cannot run %s", program);
	failed = recorder_run(&options, &result, error);
	if (result.saved)
		close(result.lock);
	if (server[0] && !waitpid(server[0], NULL, WNOHANG) && !kill(server[0], SIGKILL))
		waitpid(server[0], NULL, 0);
	if (result.signal == SIGINT)
		raise(SIGINT);
	if (!failed && result.status)
		return error_set(error, PTTRACE_EIO, "the program ended with status %d",
				 result.status);
	return failed;
}

/* The recording of a trial that fails is kept. */
static bool run_trial(const struct engine *engine, const struct trial *trial, char *program)
{
	const char *temporary = getenv("TMPDIR");
	char folder[1024], path[sizeof(folder) + sizeof(DEFAULT_RECORDING) + 1] = "";
	struct pttrace_error error;
	bool passed = false;

	fflush(stdout);
	snprintf(folder, sizeof(folder), "%s/pttrace-XXXXXX", temporary ? temporary : "/tmp");
	if (mkdtemp(folder)) {
		snprintf(path, sizeof(path), "%s/" DEFAULT_RECORDING, folder);
		passed = !record_trial(engine, trial, program, path, &error) &&
			 !check_tree(path, trial, &error);
	} else {
		error_os(&error, errno, "cannot make a folder like %s", folder);
	}
	if (passed)
		unlink(path);
	rmdir(folder);
	/* Such as --only, on a processor without filters. */
	if (!passed && trial->needs && error.code == PTTRACE_EUNAVAILABLE) {
		printf("%-8s %-10s skipped: %s\n", "", trial->name, error.message);
		return true;
	}
	printf("%-8s %-10s %s%s\n", "", trial->name,
	       passed ? "ok" : "FAILED: ", passed ? "" : error.message);
	if (!access(path, F_OK))
		printf("%-8s %-10s the recording is %s\n", "", "", path);
	return passed;
}

int doctor_self_test(const struct engine *engine)
{
	struct pttrace_error error;
	char *program = record_find_plugin(SELF_TEST_PROGRAM, &error);
	int failures = 0;

	if (!program) {
		printf("%-8s FAILED: %s\n", "", error.message);
		return 1;
	}
	for (size_t i = 0; i < COUNT_OF(trials); i++)
		if (!(trials[i].needs & ~engine->abilities))
			failures += !run_trial(engine, &trials[i], program);
	free(program);
	return failures;
}
