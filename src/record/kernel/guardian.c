#include "src/record/kernel/guardian.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void close_all_but(int one, int other)
{
	int low = one < other ? one : other, high = one < other ? other : one;

	for (int fd = 0; fd < high; fd++)
		if (fd != low)
			close(fd);
	closefrom(high + 1);
}

static _Noreturn void guard(int line, int kept, void (*clean_up)(void *), void *context)
{
	sigset_t all;
	char word;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	/* Another name, so that what kills pttrace by its name spares this. */
	prctl(PR_SET_NAME, "tracefs-guard");
	close_all_but(line, kept);
	if (!chdir("/") && read(line, &word, 1) != 1)
		clean_up(context);
	_exit(0);
}

int guardian_start(int kept, void (*clean_up)(void *context), void *context,
		   struct pttrace_error *error)
{
	int ends[2], reaps = 0, status = -1;
	pid_t parent;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_os(error, errno, "cannot start the process that guards tracefs");
	/* The recorder adopts orphans and waits for them, and must not do so for this one. */
	prctl(PR_GET_CHILD_SUBREAPER, &reaps);
	prctl(PR_SET_CHILD_SUBREAPER, 0);
	parent = fork();
	if (!parent) {
		pid_t guardian = fork();

		if (!guardian)
			guard(ends[1], kept, clean_up, context);
		_exit(guardian < 0);
	}
	while (parent > 0 && waitpid(parent, &status, 0) < 0 && errno == EINTR)
		continue;
	prctl(PR_SET_CHILD_SUBREAPER, reaps);
	close(ends[1]);
	if (!status)
		return ends[0];
	close(ends[0]);
	return error_os(error, EAGAIN, "cannot start the process that guards tracefs");
}

void guardian_dismiss(int guardian)
{
	if (guardian < 0)
		return;
	send(guardian, "", 1, MSG_NOSIGNAL);
	close(guardian);
}
