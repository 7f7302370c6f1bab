#include "src/record/session/channels.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

/* Anyone can send to the socket, and a flood must not keep the recorder from its other work. */
#define REQUESTS_AT_ONCE 256

static void channel_free(struct process_channel *channel)
{
	channel->channels->setup.release(channel);
	channel_reader_close(channel->reader);
	if (channel->fd >= 0)
		close(channel->fd);
	if (channel->pidfd >= 0)
		close(channel->pidfd);
	free(channel);
}

static bool has_exited(const struct process_channel *channel)
{
	return poll(&(struct pollfd){ channel->pidfd, POLLIN }, 1, 0) > 0;
}

static int retire(struct process_channel *channel, struct pttrace_error *error)
{
	struct channels *channels = channel->channels;
	int result = channels->setup.finish(channels->setup.context, channel, has_exited(channel),
					    error);
	size_t index = 0;

	while (channels->open.items[index] != channel)
		index++;
	channels->open.items[index] = channels->open.items[--channels->open.count];
	if (channel->pidfd >= 0)
		recorder_unwatch(channels->recorder, channel->pidfd);
	channel_free(channel);
	return result;
}

/* The descriptor's number may be another process's by the time that its event is handled. */
static int on_process_exit(void *channel, int fd, struct pttrace_error *error)
{
	(void)fd;
	return has_exited(channel) ? retire(channel, error) : 0;
}

static struct process_channel *add_channel(struct channels *channels, pid_t pid,
					   struct pttrace_error *error)
{
	struct process_channel *channel = calloc(1, sizeof(*channel) + channels->setup.state_size);

	if (!channel || !vec_push(&channels->open, channel)) {
		free(channel);
		error_nomem(error);
		return NULL;
	}
	channel->channels = channels;
	channel->pid = pid;
	channel->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	channel->fd = channel_create();
	if (channel->fd < 0)
		error_os(error, -channel->fd, "cannot make the trace buffers of process %d", pid);
	else
		channel->reader = channel_reader_open(channel->fd, &channels->setup.layout,
						      channels->wake, error);
	if (channel->reader &&
	    (channel->pidfd < 0 ||
	     !recorder_watch(channels->recorder, channel->pidfd, on_process_exit, channel, error)))
		return channel;
	channels->open.count--;
	channel_free(channel);
	return NULL;
}

static struct process_channel *channel_of(struct channels *channels, pid_t pid,
					  struct pttrace_error *error)
{
	for (size_t i = 0; i < channels->open.count; i++) {
		struct process_channel *channel = channels->open.items[i];

		if (channel->pid != pid)
			continue;
		if (!has_exited(channel))
			return channel;
		if (retire(channel, error)) /* and another process has its id now */
			return NULL;
		break;
	}
	return add_channel(channels, pid, error);
}

static int answer(struct channels *channels, pid_t pid, int socket, struct pttrace_error *error)
{
	const struct process_channel *channel = channel_of(channels, pid, error);
	const struct channels_setup *setup = &channels->setup;
	int files[CHANNEL_FILES_MAX];

	if (!channel)
		return -1;
	files[0] = channel->fd;
	for (size_t i = 0; i < setup->file_count; i++)
		files[i + 1] = setup->files[i];
	channel_send(socket, &(struct channel_message){ "", 1, files, setup->file_count + 1 },
		     MSG_DONTWAIT);
	return 0;
}

/* Takes the same time however much of it is right. */
static bool is_token(const struct channel_address *address, const char *token)
{
	unsigned difference = 0;

	for (size_t i = 0; i < sizeof(address->token); i++)
		difference |= token[i] ^ address->token[i];
	return !difference;
}

static int on_requests(void *context, int socket, struct pttrace_error *error)
{
	struct channels *channels = context;
	int result = 0;

	for (int i = 0; i < REQUESTS_AT_ONCE && !result; i++) {
		char token[sizeof(channels->address.token)];
		struct ucred sender;
		int answer_to;

		if (!channel_receive(socket, token, sizeof(token), &answer_to, 1, &sender))
			break;
		if (is_token(&channels->address, token) && sender.pid > 0)
			result = answer(channels, sender.pid, answer_to, error);
		close(answer_to);
	}
	return result;
}

/* The recorder drains after each watch. */
static int on_doorbell(void *context, int wake, struct pttrace_error *error)
{
	eventfd_t count;

	(void)context, (void)error;
	eventfd_read(wake, &count);
	return 0;
}

static int choose_address(struct channel_address *address, struct pttrace_error *error)
{
	char text[sizeof(*address)];
	unsigned long words[4];

	if (getrandom(words, sizeof(words), 0) != sizeof(words))
		return error_os(error, errno, "cannot get random numbers");
	snprintf(text, sizeof(text), "%016lx%016lx%016lx%016lx%08x", words[0], words[1], words[2],
		 words[3], getuid());
	memcpy(address, text, sizeof(text));
	return 0;
}

/* Only what is used takes memory, but the file size limit counts it all. */
static int check_size_limit(const struct channel_layout *layout, struct pttrace_error *error)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) ||
	    limit.rlim_cur >= layout->header_size + layout->slot_size)
		return 0;
	return error_set(error, PTTRACE_EIO,
			 "the file size limit leaves no room for a trace buffer; raise ulimit -f");
}

static int listen_for_requests(struct channels *channels, struct pttrace_error *error)
{
	struct sockaddr_un name;
	socklen_t size = channel_socket_address(&name, &channels->address);
	int on = 1;

	channels->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	channels->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (channels->wake < 0 || channels->socket < 0 ||
	    setsockopt(channels->socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) ||
	    bind(channels->socket, (struct sockaddr *)&name, size))
		return error_os(error, errno, "cannot make a socket for the program");
	if (recorder_watch(channels->recorder, channels->wake, on_doorbell, channels, error))
		return -1;
	return recorder_watch(channels->recorder, channels->socket, on_requests, channels, error);
}

struct channels *channels_new(struct recorder *recorder, const struct channels_setup *setup,
			      struct pttrace_error *error)
{
	struct channels *channels = malloc(sizeof(*channels));

	if (!channels) {
		error_nomem(error);
		return NULL;
	}
	*channels = (struct channels){ recorder, *setup, .socket = -1, .wake = -1 };
	if (!check_size_limit(&setup->layout, error) &&
	    !choose_address(&channels->address, error) && !listen_for_requests(channels, error))
		return channels;
	channels_free(channels);
	return NULL;
}

void channels_free(struct channels *channels)
{
	if (!channels)
		return;
	for (size_t i = 0; i < channels->open.count; i++)
		channel_free(channels->open.items[i]);
	vec_free(&channels->open);
	if (channels->socket >= 0)
		close(channels->socket);
	if (channels->wake >= 0)
		close(channels->wake);
	free(channels);
}

void channels_wake(const struct channels *channels)
{
	for (size_t i = 0; i < channels->open.count; i++)
		channel_reader_wake(channels->open.items[i]->reader);
}

int channels_stop(struct channels *channels, struct pttrace_error *error)
{
	int result = 0;

	recorder_unwatch(channels->recorder, channels->socket);
	close(channels->socket);
	channels->socket = -1;
	for (size_t i = channels->open.count; i--;)
		result |= retire(channels->open.items[i], error);
	return result;
}
