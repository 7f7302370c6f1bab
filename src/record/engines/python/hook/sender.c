#include "src/record/engines/python/hook/sender.h"

#include "support/now.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PAGES_BETWEEN_WAKES (CHANNEL_PAGES / 4)
/* Longer than the recorder ever sleeps. */
#define PATIENCE_NS 300000000

static char channel[2 * CHANNEL_WORD_SIZE];

bool sender_init(void)
{
	const char *value = secure_getenv(CHANNEL_VARIABLE);

	if (!value || strlen(value) != sizeof(channel))
		return false;
	memcpy(channel, value, sizeof(channel));
	return true;
}

/* Sends @fd along unless it is -1. Returns 0 or an errno. */
static int send_message(struct channel_message *message, int fd, int flags)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(fd))];
	} control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct sockaddr_un address;
	struct msghdr header = {
		.msg_name = &address,
		.msg_namelen = channel_address(&address, channel),
		.msg_iov = &(struct iovec){ message, sizeof(*message) },
		.msg_iovlen = 1,
		.msg_control = fd < 0 ? NULL : &control,
		.msg_controllen = fd < 0 ? 0 : sizeof(control),
	};
	int socket_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (socket_fd < 0)
		return errno;
	memcpy(message->secret, channel + CHANNEL_WORD_SIZE, CHANNEL_WORD_SIZE);
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));

	int problem = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &header, flags)) < 0 ? errno : 0;

	close(socket_fd);
	return problem;
}

static int wake_recorder(void)
{
	return send_message(&(struct channel_message){ 0 }, -1, MSG_DONTWAIT);
}

/* Waits rather than lose calls. False once there is no recorder to wait for. */
static bool wait_for_room(struct channel_ring *ring, uint32_t page)
{
	uint64_t refused_at = 0;

	while (!ring->stopped) {
		uint32_t saved = ring->saved;

		if (page - saved < CHANNEL_PAGES)
			return true;
		/* A process that has changed its network namespace is refused, but still read. */
		if (!refused_at && wake_recorder() == ECONNREFUSED)
			refused_at = monotonic_now();
		if (refused_at && monotonic_now() - refused_at > PATIENCE_NS)
			return false;
		syscall(SYS_futex, &ring->saved, FUTEX_WAIT, saved,
			&(struct timespec){ .tv_nsec = PATIENCE_NS });
	}
	return false;
}

static bool pass_page(struct log_writer *writer, const void *bytes, size_t size)
{
	static struct log_page unread;
	struct channel_ring *ring = writer->context;
	uint32_t next = ring->filled + 1;

	(void)bytes;
	(void)size;
	if (!wait_for_room(ring, next)) {
		writer->page = &unread;
		return false;
	}
	writer->page = &ring->pages[next % CHANNEL_PAGES];
	ring->filled = next;
	if (next % PAGES_BETWEEN_WAKES == 0)
		wake_recorder();
	return true;
}

/* Returns the ring's descriptor, or -1 with errno set. */
static int make_ring(struct sender *sender)
{
	struct channel_ring *ring = MAP_FAILED;
	struct rlimit limit;

	/* Going past this limit would raise a signal. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(*ring)) {
		errno = EFBIG;
		return -1;
	}

	int fd = memfd_create("pttrace", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return -1;
	if (ftruncate(fd, sizeof(*ring)) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
		ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED) {
		close(fd);
		return -1;
	}
	sender->ring = ring;
	sender->writer =
		(struct log_writer){ .page = ring->pages, .save = pass_page, .context = ring };
	return fd;
}

bool sender_begin_thread(struct sender *sender)
{
	struct channel_message message = { .time = monotonic_now(),
					   .pid = getpid(),
					   .tid = gettid() };
	int fd = sender->ring ? -1 : make_ring(sender);

	if (!sender->ring) {
		message.problem = errno;
		send_message(&message, -1, 0);
		return false;
	}
	sender->ring->tid = message.tid;
	log_thread(&sender->writer, message.pid, message.tid);
	prctl(PR_GET_NAME, message.thread_name);

	int problem = send_message(&message, fd, 0);

	if (fd < 0)
		return true;
	close(fd);
	if (problem)
		sender_forget_ring(sender);
	return !problem;
}

void sender_end_thread(struct sender *sender)
{
	sender_log(sender, (struct log_branch){ .kind = BRANCH_EXIT });
	log_thread_left(&sender->writer);
	sender->ring->tid = 0;
}

void sender_forget_ring(struct sender *sender)
{
	if (sender->ring)
		munmap(sender->ring, sizeof(*sender->ring));
	*sender = (struct sender){ 0 };
}
