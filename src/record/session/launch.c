/* Finds the program, and holds it in a forked child until the engine is ready. */
#include "src/record/host/user.h"
#include "src/record/session/session.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child's word through the gate; all zeros says that it is ready. */
struct child_report {
	int exec_errno;
	struct pttrace_error error;
};

static int cannot_run(struct session *session, int cause, struct pttrace_error *error)
{
	const char *name = session->options.argv[0];

	session->result->status = cause == ENOENT ? RECORD_NOT_FOUND : RECORD_CANNOT_RUN;
	if (cause != ENOENT)
		return error_os(error, cause, "cannot run %s", name);
	if (session->command.path)
		return error_set(error, PTTRACE_EIO, "cannot run %s: its interpreter is missing",
				 name);
	if (strchr(name, '/'))
		return error_os(error, cause, "cannot run %s", name);
	if (*name && !access(name, X_OK))
		return error_set(error, PTTRACE_EIO, "%s: command not found; try ./%s", name, name);
	return error_set(error, PTTRACE_EIO, "%s: command not found", name);
}

/* Returns 0 or an errno. */
static int check_program(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return errno;
	if (S_ISDIR(file.st_mode))
		return EISDIR;
	return S_ISREG(file.st_mode) && !access(path, X_OK) ? 0 : EACCES;
}

static int search_path(struct session *session, const char *name)
{
	const char *folder = getenv("PATH");
	int cause = ENOENT;

	for (folder = folder ? folder : "/bin:/usr/bin";; folder++) {
		int length = strcspn(folder, ":");
		char *path = arena_printf(&session->recorder.arena, "%.*s/%s", length ? length : 1,
					  length ? folder : ".", name);
		int problem = path ? check_program(path) : ENOMEM;

		if (!problem) {
			session->command.path = path;
			return 0;
		}
		if (problem == EACCES && !access(path, F_OK))
			cause = EACCES;
		folder += length;
		if (!*folder)
			return cause;
	}
}

int launch_find_program(struct session *session, struct pttrace_error *error)
{
	struct recorder *recorder = &session->recorder;
	const struct record_user *user = &recorder->user;
	const char *name = session->options.argv[0];
	int cause = strchr(name, '/') ? check_program(name) : search_path(session, name);

	if (cause)
		return cannot_run(session, cause, error);
	recorder->command = (struct command){ session->command.path ? session->command.path : name,
					      session->options.argv, environ };
	if (user->differs && !session->options.user)
		recorder_say(recorder, MESSAGE_NOTE,
			     "running %s as %s, who ran sudo; --user root keeps root", name,
			     user->name ? user->name : "the user");
	/* sudo set these for root. */
	if (user->name && (recorder_setenv(recorder, "HOME", user->home, error) ||
			   recorder_setenv(recorder, "USER", user->name, error) ||
			   recorder_setenv(recorder, "LOGNAME", user->name, error)))
		return -1;
	session->command = recorder->command;
	return 0;
}

int recorder_setenv(struct recorder *recorder, const char *name, const char *value,
		    struct pttrace_error *error)
{
	char *const *old = recorder->command.envp;
	char *setting = arena_printf(&recorder->arena, "%s=%s", name, value), **new;
	size_t count = 0, place = 0;

	while (old[count])
		count++;
	new = arena_alloc(&recorder->arena, (count + 2) * sizeof(*new));
	if (!setting || !new)
		return error_nomem(error);
	memcpy(new, old, count * sizeof(*new));
	while (place < count && strncmp(old[place], setting, strlen(name) + 1) != 0)
		place++;
	new[place] = setting;
	recorder->command.envp = new;
	return 0;
}

static int prepare_child(struct session *session, struct pttrace_error *error)
{
	if (process_hide_descriptors(&session->process, error))
		return -1;
	for (size_t i = 0; i < session->part_count; i++) {
		const struct part *part = &session->parts[i];

		if (part->engine->in_child && part->engine->in_child(part->self, error))
			return -1;
	}
	return user_become(&session->recorder.user, error);
}

/* Returns only on failure. */
static void execute(const struct part *engine, const struct command *command,
		    struct child_report *report)
{
	if (engine->engine->exec && engine->engine->exec(engine->self, command, &report->error))
		return;
	execve(command->path, command->argv, command->envp);
	report->exec_errno = errno;
}

/* A file with no #! line is a shell script, as for execvp(). */
static void execute_with_shell(struct session *session, struct child_report *report)
{
	struct command command = session->recorder.command;
	size_t count = 0;
	char **argv;

	while (command.argv[count])
		count++;
	argv = arena_alloc(&session->recorder.arena, (count + 2) * sizeof(*argv));
	if (!argv)
		return;
	memcpy(argv + 1, command.argv, count * sizeof(*argv));
	argv[1] = (char *)command.path;
	command.path = argv[0] = "/bin/sh";
	command.argv = argv;
	report->exec_errno = 0;
	execute(&session->parts[0], &command, report);
}

static _Noreturn void run_child(struct session *session, int gate)
{
	struct child_report report = { 0 };
	int failed = prepare_child(session, &report.error);
	char go;

	if (!failed)
		report.error.code = 0;
	if (write(gate, &report, sizeof(report)) < 0 || failed ||
	    TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
		_exit(RECORD_FAILED);
	process_restore(&session->process);
	execute(&session->parts[0], &session->recorder.command, &report);
	if (report.exec_errno == ENOEXEC)
		execute_with_shell(session, &report);
	_exit(write(gate, &report, sizeof(report)) < 0 ? RECORD_FAILED : RECORD_CANNOT_RUN);
}

int launch_hold(struct session *session, struct pttrace_error *error)
{
	struct child_report report;
	int gate[2], cause;
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gate))
		return error_os(error, errno, "cannot start the program");
	child = fork();
	cause = errno;
	close(gate[child ? 1 : 0]);
	if (!child)
		run_child(session, gate[1]);
	session->gate = gate[0];
	if (child < 0)
		return error_os(error, cause, "cannot start the program");
	session->recorder.pid = session->child = child;
	if (TEMP_FAILURE_RETRY(read(session->gate, &report, sizeof(report))) != sizeof(report))
		return error_set(error, PTTRACE_EIO,
				 "the program's process died before it started");
	if (!report.error.code)
		return 0;
	*error = report.error;
	return -1;
}

int launch_release(struct session *session, struct pttrace_error *error)
{
	if (send(session->gate, "", 1, MSG_NOSIGNAL) != 1)
		return error_os(error, errno, "cannot start the program");
	return 0;
}

int launch_outcome(struct session *session, struct pttrace_error *error)
{
	struct child_report report;
	ssize_t size = TEMP_FAILURE_RETRY(read(session->gate, &report, sizeof(report)));

	close(session->gate);
	session->gate = -1;
	if (size != sizeof(report))
		return 0;
	if (report.exec_errno)
		return cannot_run(session, report.exec_errno, error);
	*error = report.error;
	return -1;
}

void launch_abandon(struct session *session)
{
	int status;

	if (session->gate >= 0)
		close(session->gate);
	session->gate = -1;
	if (!session->child)
		return;
	kill(session->child, SIGKILL);
	/* An engine may have seized it. */
	while (waitpid(session->child, &status, __WALL) > 0 && WIFSTOPPED(status))
		ptrace(PTRACE_CONT, session->child, 0, 0);
	session->child = 0;
}
