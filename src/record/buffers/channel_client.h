/* How a process that has a libc gets its channel: it asks the recorder over a socket. A process
 * gets the same channel each time that it asks, also after an exec, and never another's. */
#pragma once

#include "src/record/buffers/channel.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

/* The channel's, and those that the engine hands out with it. */
#define CHANNEL_FILES_MAX 3

/* One string of hexadecimal digits, so that it fits in the environment. Any user can find the
 * socket, but only the program and its descendants know the token. */
struct channel_address {
	char name[32]; /* of an abstract datagram socket */
	char token[32];
	char uid[9]; /* the recorder's real one */
};

/* Returns the size. */
socklen_t channel_socket_address(struct sockaddr_un *socket_address,
				 const struct channel_address *address);

struct channel_message {
	const void *bytes;
	size_t size;
	const int *files;
	size_t file_count;
};

/* Both are for either end. Receiving fills @bytes and @files exactly, or fails with errno set. */
bool channel_send(int socket, const struct channel_message *message, int flags);
bool channel_receive(int socket, void *bytes, size_t size, int *files, size_t file_count,
		     struct ucred *sender);

/* Fills @files with the channel's descriptor and the engine's, all O_CLOEXEC. False if the
 * recorder is out of reach.
 *
 * Once the recorder has gone, anyone can take its socket's name. So the answer counts only if
 * @known, a channel that the process has already, is still open; or, if that is NULL, only if it
 * comes from the recorder's user or the process's own. */
bool channel_request(const struct channel_address *address, const struct channel_header *known,
		     int *files, size_t file_count);

/* These return NULL on failure. A forked child must unmap its parent's header and slots, since
 * from any part of a channel all the rest can be mapped. */
void *channel_map_header(int fd, const struct channel_layout *layout);

/* Maps @spare bytes more than the slot. */
void *channel_map_slot(struct channel_header *header, const struct channel_layout *layout,
		       uint32_t index, size_t spare);
