#include "src/record/buffers/channel_client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(CHANNEL_FILES_MAX * sizeof(int))];
};

socklen_t channel_socket_address(struct sockaddr_un *socket_address,
				 const struct channel_address *address)
{
	*socket_address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(socket_address->sun_path + 1, address->name, sizeof(address->name));
	return offsetof(struct sockaddr_un, sun_path) + 1 + sizeof(address->name);
}

bool channel_send(int socket, const struct channel_message *message, int flags)
{
	size_t size = message->file_count * sizeof(int);
	union control control = { .bytes = { 0 } };
	struct msghdr header = {
		.msg_iov = &(struct iovec){ (void *)message->bytes, message->size },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(size),
	};

	control.header = (struct cmsghdr){ CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.header), message->files, size);
	return TEMP_FAILURE_RETRY(sendmsg(socket, &header, flags | MSG_NOSIGNAL)) >= 0;
}

bool channel_receive(int socket, void *bytes, size_t size, int *files, size_t file_count,
		     struct ucred *sender)
{
	union control control;
	struct msghdr header = {
		.msg_iov = &(struct iovec){ bytes, size },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
	const int *sent = NULL;
	size_t sent_count = 0;

	if (received < 0)
		return false;
	*sender = (struct ucred){ 0, -1, -1 };
	for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part;
	     part = CMSG_NXTHDR(&header, part)) {
		if (part->cmsg_type == SCM_CREDENTIALS) {
			memcpy(sender, CMSG_DATA(part), sizeof(*sender));
		} else if (part->cmsg_type == SCM_RIGHTS) {
			sent = (const int *)CMSG_DATA(part);
			sent_count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		}
	}
	if ((size_t)received == size && sent && sent_count == file_count) {
		memcpy(files, sent, file_count * sizeof(int));
		return true;
	}
	while (sent_count)
		close(sent[--sent_count]);
	errno = EBADMSG;
	return false;
}

/* Sends the token, and the socket to answer on. */
static bool ask(const struct channel_address *address, int answer_to)
{
	struct channel_message request = { address->token, sizeof(address->token), &answer_to, 1 };
	int link = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un name;
	socklen_t size = channel_socket_address(&name, address);
	bool sent;

	if (link < 0)
		return false;
	sent = !connect(link, (struct sockaddr *)&name, size) && channel_send(link, &request, 0);
	close(link);
	return sent;
}

static bool is_recorder(const struct channel_address *address, const struct channel_header *known,
			uid_t sender)
{
	return known ? channel_is_open(known)
		     : sender == getuid() || sender == strtoul(address->uid, NULL, 16);
}

/* If the recorder dies first, the kernel closes the socket that was sent, which ends the wait. */
bool channel_request(const struct channel_address *address, const struct channel_header *known,
		     int *files, size_t file_count)
{
	struct ucred sender;
	int ends[2], on = 1;
	bool answered;
	char byte;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return false;
	answered = !setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) &&
		   ask(address, ends[1]);
	close(ends[1]);
	answered = answered && channel_receive(ends[0], &byte, 1, files, file_count, &sender);
	close(ends[0]);
	if (!answered || is_recorder(address, known, sender.uid))
		return answered;
	for (size_t i = 0; i < file_count; i++)
		close(files[i]);
	return false;
}

void *channel_map_header(int fd, const struct channel_layout *layout)
{
	void *header = mmap(NULL, layout->header_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (header == MAP_FAILED)
		return NULL;
	madvise(header, layout->header_size, MADV_DONTDUMP);
	return header;
}

void *channel_map_slot(struct channel_header *header, const struct channel_layout *layout,
		       uint32_t index, size_t spare)
{
	uint64_t before = index * layout->slot_size;
	char *slots = channel_map_next((char *)header + layout->header_size,
				       before + layout->slot_size + spare);

	if (slots && before)
		munmap(slots, before);
	return slots ? slots + before : NULL;
}
