/* How the hook in a Python process hands its event logs to the recorder. Logs travel in shared
 * memory, so a process that is killed loses nothing. The hook keeps no descriptor open. */
#pragma once

#include "decoder/log/writer.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Its value is the name of the recorder's datagram socket and then a secret, each this long. Any
 * user can find the socket, but only the program and its descendants know the secret. */
#define CHANNEL_VARIABLE "PTTRACE_PYTHON"
#define CHANNEL_WORD_SIZE 32

#define CHANNEL_PAGES 32

/* Pages from @saved up to @filled are finished, and the next is being written. Both only grow. */
struct channel_ring {
	_Atomic uint32_t filled;
	_Atomic uint32_t saved;   /* the recorder empties each page that it passes; a futex */
	_Atomic uint32_t stopped; /* nobody reads this ring any more */
	_Atomic int32_t tid;      /* of the thread that has the ring; 0 while none has */
	struct log_page pages[CHANNEL_PAGES];
};

/* Wakes the recorder. A thread's first message names it, and may carry a sealed memfd that holds
 * a new ring. */
struct channel_message {
	char secret[CHANNEL_WORD_SIZE];
	uint64_t time;
	int32_t pid, tid; /* 0 in a message that names no thread */
	int32_t problem;  /* the errno for which the thread has no ring, or 0 */
	char thread_name[16];
};

/* Fills in the abstract address for the variable's value, and returns its size. */
static inline socklen_t channel_address(struct sockaddr_un *address, const char *value)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(address->sun_path + 1, value, CHANNEL_WORD_SIZE);
	return offsetof(struct sockaddr_un, sun_path) + 1 + CHANNEL_WORD_SIZE;
}
