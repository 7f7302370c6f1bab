#include "src/record/engines/python/receiver.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* So that a flood of messages cannot keep the recorder from its other work. */
#define MESSAGES_AT_ONCE 1024

struct python_log {
	struct channel_ring *ring;
	uint32_t id, saved;
};

struct python_process {
	struct receiver *receiver;
	pid_t pid;         /* as the recorder sees it */
	int32_t named_pid; /* as it sees itself */
	int pidfd;         /* -1 where there is none; the process is then kept to the end */
	VEC(struct python_log) logs;
};

static void save_page(struct receiver *receiver, const struct python_log *log)
{
	const struct log_page *page = &log->ring->pages[log->saved % CHANNEL_PAGES];
	uint32_t size = page->size;

	if (size > LOG_HEADER_SIZE && size <= sizeof(page->bytes))
		perf_writer_note(receiver->recorder->writer, NOTE_LOG, log->id, page->bytes, size);
}

static void wake_writer(struct channel_ring *ring)
{
	syscall(SYS_futex, &ring->saved, FUTEX_WAKE, INT_MAX);
}

static void drain_log(struct receiver *receiver, struct python_log *log)
{
	uint32_t count = log->ring->filled - log->saved;

	if (!count || count >= CHANNEL_PAGES)
		return;
	for (; count; count--) {
		save_page(receiver, log);
		log->ring->pages[log->saved++ % CHANNEL_PAGES].size = 0;
	}
	log->ring->saved = log->saved;
	wake_writer(log->ring);
}

void receiver_drain(struct receiver *receiver)
{
	for (size_t i = 0; i < receiver->processes.count; i++) {
		struct python_process *process = receiver->processes.items[i];

		for (size_t j = 0; j < process->logs.count; j++)
			drain_log(receiver, &process->logs.items[j]);
	}
}

static void process_free(struct python_process *process)
{
	for (size_t i = 0; i < process->logs.count; i++) {
		struct channel_ring *ring = process->logs.items[i].ring;

		ring->stopped = true;
		wake_writer(ring);
		munmap(ring, sizeof(*ring));
	}
	if (process->pidfd >= 0)
		close(process->pidfd);
	vec_free(&process->logs);
	free(process);
}

/* Saves the rest of its logs. With @exited, frames still open end now, not at their last event. */
static void retire(struct python_process *process, bool exited)
{
	struct receiver *receiver = process->receiver;
	struct recorder *recorder = receiver->recorder;
	size_t index = 0;

	for (size_t i = 0; i < process->logs.count; i++) {
		struct python_log *log = &process->logs.items[i];
		struct perf_trailer who = { process->named_pid, log->ring->tid,
					    recorder_now(recorder) };

		drain_log(receiver, log);
		save_page(receiver, log);
		if (exited && who.tid)
			perf_writer_task(recorder->writer, PERF_RECORD_EXIT, who.pid, who.tid,
					 &who);
	}
	while (receiver->processes.items[index] != process)
		index++;
	receiver->processes.items[index] = receiver->processes.items[--receiver->processes.count];
	if (process->pidfd >= 0)
		recorder_unwatch(recorder, process->pidfd);
	process_free(process);
}

static int on_process_exit(void *process, int fd, struct pttrace_error *error)
{
	(void)fd;
	(void)error;
	retire(process, true);
	return 0;
}

static struct python_process *find_process(struct receiver *receiver, pid_t pid)
{
	for (size_t i = 0; i < receiver->processes.count; i++)
		if (receiver->processes.items[i]->pid == pid)
			return receiver->processes.items[i];

	struct python_process *process = malloc(sizeof(*process));

	if (!process || !vec_push(&receiver->processes, process)) {
		free(process);
		return NULL;
	}
	*process = (struct python_process){ .receiver = receiver, .pid = pid, .pidfd = -1 };
	return process;
}

static int watch_process(struct python_process *process, struct pttrace_error *error)
{
	if (process->pidfd >= 0)
		return 0;
	process->pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
	if (process->pidfd >= 0)
		return recorder_watch(process->receiver->recorder, process->pidfd, on_process_exit,
				      process, error);
	if (errno == ESRCH)
		retire(process, true);
	return 0;
}

/* A file that could shrink would crash its reader. */
static bool holds_a_ring(int fd)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	return seals >= 0 && seals & F_SEAL_SHRINK && fstat(fd, &status) == 0 &&
	       status.st_size == sizeof(struct channel_ring);
}

static int add_ring(struct receiver *receiver, int fd, pid_t pid, int32_t named_pid,
		    struct pttrace_error *error)
{
	struct python_process *process = find_process(receiver, pid);

	if (!process || !vec_reserve(&process->logs, process->logs.count + 1))
		return error_nomem(error);

	struct channel_ring *ring =
		mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED)
		return error_os(error, errno, "cannot map the calls of Python process %d", pid);
	process->named_pid = named_pid;
	process->logs.items[process->logs.count++] =
		(struct python_log){ .ring = ring, .id = receiver->ring_count++ };
	return watch_process(process, error);
}

/* A message, with what the kernel adds to it. */
struct delivery {
	struct channel_message message;
	bool whole;
	pid_t pid;
	int fd;
};

static void read_controls(struct msghdr *header, struct delivery *delivery)
{
	for (struct cmsghdr *control = CMSG_FIRSTHDR(header); control;
	     control = CMSG_NXTHDR(header, control)) {
		const int *fds = (const int *)CMSG_DATA(control);
		size_t fd_count = (control->cmsg_len - CMSG_LEN(0)) / sizeof(*fds);

		if (control->cmsg_type == SCM_CREDENTIALS)
			delivery->pid = ((const struct ucred *)CMSG_DATA(control))->pid;
		for (size_t i = 0; control->cmsg_type == SCM_RIGHTS && i < fd_count; i++) {
			if (delivery->fd < 0)
				delivery->fd = fds[i];
			else
				close(fds[i]);
		}
	}
}

/* False if no message is waiting. */
static bool receive(struct receiver *receiver, struct delivery *delivery)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
	} control;
	struct msghdr header = {
		.msg_iov = &(struct iovec){ &delivery->message, sizeof(delivery->message) },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t size = recvmsg(receiver->socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	delivery->fd = -1;
	if (size < 0)
		return false;
	read_controls(&header, delivery);
	delivery->whole = !(header.msg_flags & MSG_CTRUNC);
	if (size != sizeof(delivery->message))
		delivery->message = (struct channel_message){ 0 };
	return true;
}

static int handle(struct receiver *receiver, struct delivery *delivery, struct pttrace_error *error)
{
	struct channel_message *message = &delivery->message;
	struct perf_trailer who = { message->pid, message->tid, message->time };

	if (memcmp(message->secret, receiver->channel + CHANNEL_WORD_SIZE, CHANNEL_WORD_SIZE) !=
		    0 ||
	    !message->tid)
		return 0;
	if (!delivery->whole)
		return error_os(error, EMFILE, "cannot receive the calls of Python process %d",
				delivery->pid);
	if (message->problem) {
		recorder_say(receiver->recorder, MESSAGE_WARNING,
			     "Python thread %d is not recorded, as it cannot make its buffer: %s",
			     message->tid, strerror(message->problem));
		return 0;
	}
	message->thread_name[sizeof(message->thread_name) - 1] = 0;
	perf_writer_comm(receiver->recorder->writer, message->thread_name, false, &who);
	if (delivery->fd < 0 || !holds_a_ring(delivery->fd))
		return 0;
	return add_ring(receiver, delivery->fd, delivery->pid, message->pid, error);
}

static int on_messages(void *context, int fd, struct pttrace_error *error)
{
	struct delivery delivery = { 0 };
	int status = 0;

	(void)fd;
	for (int i = 0; i < MESSAGES_AT_ONCE && !status && receive(context, &delivery); i++) {
		status = handle(context, &delivery, error);
		if (delivery.fd >= 0)
			close(delivery.fd);
	}
	return status;
}

int receiver_open(struct receiver *receiver, struct recorder *recorder, struct pttrace_error *error)
{
	uint8_t random[CHANNEL_WORD_SIZE];
	struct sockaddr_un address;
	int on = 1;

	*receiver = (struct receiver){ .recorder = recorder, .socket = -1 };
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return error_os(error, errno, "cannot get random numbers");
	for (size_t i = 0; i < sizeof(random); i++)
		sprintf(receiver->channel + 2 * i, "%02x", random[i]);

	socklen_t size = channel_address(&address, receiver->channel);

	receiver->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (receiver->socket < 0 ||
	    setsockopt(receiver->socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0 ||
	    bind(receiver->socket, (struct sockaddr *)&address, size) < 0)
		return error_os(error, errno, "cannot make a socket for the Python hook");
	return recorder_watch(recorder, receiver->socket, on_messages, receiver, error);
}

static bool has_exited(const struct python_process *process)
{
	return poll(&(struct pollfd){ .fd = process->pidfd, .events = POLLIN }, 1, 0) > 0;
}

int receiver_stop(struct receiver *receiver, struct pttrace_error *error)
{
	/* From here on senders are refused, and what is queued can still be read. */
	shutdown(receiver->socket, SHUT_RD);

	int status = on_messages(receiver, receiver->socket, error);

	recorder_unwatch(receiver->recorder, receiver->socket);
	close(receiver->socket);
	receiver->socket = -1;
	while (receiver->processes.count)
		retire(receiver->processes.items[0], has_exited(receiver->processes.items[0]));
	return status;
}

void receiver_close(struct receiver *receiver)
{
	for (size_t i = 0; i < receiver->processes.count; i++)
		process_free(receiver->processes.items[i]);
	vec_free(&receiver->processes);
	if (receiver->socket >= 0)
		close(receiver->socket);
}
