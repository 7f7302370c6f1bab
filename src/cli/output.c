#include "src/cli/output.h"

#include "src/cli/cli.h"
#include "support/error.h"
#include "support/now.h"
#include "support/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRESS_DELAY 0.5 /* seconds */
#define BAR_WIDTH 30
#define ERASE_LINE "\r\033[K"
#define PIPE_SIZE (1 << 20)

/* What a signal handler must tidy up. */
static struct output *volatile current;
static volatile pid_t pager;

static bool is_set(const char *variable)
{
	const char *value = getenv(variable);

	return value && *value;
}

static bool is_capable_terminal(int fd)
{
	const char *type = getenv("TERM");

	return isatty(fd) && !(type && !strcmp(type, "dumb"));
}

bool output_takes_color(const struct output *output)
{
	return output->is_terminal && is_capable_terminal(output->fd) && !is_set("NO_COLOR");
}

bool output_size(const struct output *output, size_t *rows, size_t *columns)
{
	struct winsize size;

	if (ioctl(output->fd, TIOCGWINSZ, &size) < 0 || !size.ws_row || !size.ws_col)
		return false;
	*rows = size.ws_row;
	*columns = size.ws_col;
	return true;
}

static void erase_progress(struct output *output)
{
	if (output->progress_on_screen &&
	    write(STDERR_FILENO, ERASE_LINE, sizeof(ERASE_LINE) - 1) > 0)
		output->progress_on_screen = false;
}

static void show_progress(void *context, const struct pttrace_info *info)
{
	static const char bar[] = "==============================";
	struct output *output = context;
	double seconds,
		share = info->bytes_total ? (double)info->bytes_read / info->bytes_total : 0;

	if (!output->shows_progress)
		return;
	/* A second pass starts again from zero. */
	if (info->bytes_read < output->last_bytes_read)
		output->last_bytes_read = 0;
	output->bytes_done += info->bytes_read - output->last_bytes_read;
	output->last_bytes_read = info->bytes_read;

	seconds = (double)(monotonic_now() - output->started) / 1e9;
	if (seconds < PROGRESS_DELAY)
		return;
	share = share > 1 ? 1 : share;
	output->progress_on_screen = true;
	fprintf(stderr, ERASE_LINE "decoding [%-*.*s] %3.0f%%  %.1f MB/s", BAR_WIDTH,
		(int)(share * BAR_WIDTH), bar, share * 100, output->bytes_done / seconds / 1e6);
}

/* Returns the pager's status. */
static int wait_for_pager(const struct output *output)
{
	int status = 0;

	if (pager) {
		close(output->fd);
		waitpid(pager, &status, 0);
		pager = 0;
	}
	return status;
}

/* The pager must let go of the terminal before the shell takes it back. */
static void on_signal(int number)
{
	struct output *output = current;

	if (output) {
		erase_progress(output);
		wait_for_pager(output);
		temporary_discard(&output->file.temporary);
	}
	signal(number, SIG_DFL);
	raise(number);
}

static void catch_signals(struct output *output)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

	current = output;
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		if (signal(numbers[i], on_signal) == SIG_IGN)
			signal(numbers[i], SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
}

static pid_t spawn_pager(int input)
{
	char *chosen[] = { "/bin/sh", "-c", getenv("PAGER"), NULL }, *less[] = { "less", NULL };
	char **command = chosen[2] ? chosen : less;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t defaults;
	pid_t pid;

	/* Quit if it fits the screen, show colour, do not fold lines, and leave the text there. */
	setenv("LESS", "FRSX", false);
	sigemptyset(&defaults);
	sigaddset(&defaults, SIGPIPE);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &defaults);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	if (posix_spawnp(&pid, *command, &actions, &attributes, command, environ) != 0)
		pid = 0;
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return pid;
}

/* Without a pager, the text goes straight to the terminal. */
static void start_pager(struct output *output)
{
	int ends[2];

	output->wants_pager = false;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	pager = spawn_pager(ends[0]);
	close(ends[0]);
	if (pager)
		output->fd = ends[1];
	else
		close(ends[1]);
}

/* Text in a pipeline is likely to reach the screen too. */
static bool may_reach_screen(const struct output *output)
{
	struct stat status;

	return output->is_terminal ||
	       (!output->path && !fstat(output->fd, &status) && S_ISFIFO(status.st_mode));
}

static int write_all(void *context, const char *bytes, size_t size, struct pttrace_error *error)
{
	struct output *output = context;

	if (output->shows_progress && may_reach_screen(output)) {
		erase_progress(output);
		output->shows_progress = false;
	}
	if (output->wants_pager)
		start_pager(output);
	while (size) {
		ssize_t written = write(output->fd, bytes, size);

		if (written < 0 && errno != EINTR) {
			output->reader_left = errno == EPIPE;
			return error_os(error, errno, "cannot write %s",
					output->path ? output->path : "the output");
		}
		if (written > 0) {
			bytes += written;
			size -= written;
		}
	}
	return 0;
}

static void keep_message(void *context, const char *message)
{
	struct output *output = context;

	free(output->message);
	output->message = strdup(message);
}

int output_open(struct output *output, const char *path, bool may_page, struct pttrace_error *error)
{
	*output = (struct output){
		.sink = { write_all, show_progress, output, keep_message },
		.fd = STDOUT_FILENO,
		.shows_progress = is_capable_terminal(STDERR_FILENO),
	};
	if (path && strcmp(path, "-") != 0) {
		if (replacement_open(&output->file, path, error) < 0)
			return -1;
		output->path = path;
		output->fd = output->file.fd;
	}
	output->is_terminal = isatty(output->fd);
	output->wants_pager = may_page && !output->path && is_capable_terminal(output->fd) &&
			      (!getenv("PAGER") || is_set("PAGER"));
	/* Fewer switches between us and the reader. It fails, harmlessly, on all but a pipe. */
	fcntl(output->fd, F_SETPIPE_SZ, PIPE_SIZE);
	output->started = monotonic_now();
	catch_signals(output);
	return 0;
}

int output_close(struct output *output, int result, struct pttrace_error *error)
{
	int status;

	erase_progress(output);
	status = wait_for_pager(output);
	current = NULL;
	if (output->message)
		cli_say("%s", output->message);
	free(output->message);
	if (output->reader_left)
		result = 0;
	if (WIFEXITED(status) && WEXITSTATUS(status) >= 126)
		result = error_set(error, PTTRACE_EIO,
				   "cannot run the pager; check PAGER, or use --no-pager");
	if (output->path && result < 0)
		replacement_abandon(&output->file);
	else if (output->path)
		result = replacement_commit(&output->file, error);
	return result;
}
