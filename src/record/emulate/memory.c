#include "src/record/emulate/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A new emulator's requests are few, but anyone can send to the socket. */
#define REQUESTS_AT_ONCE 256

/* Only what is used takes memory, but the file size limit counts it all. */
static int choose_slot_count(struct shared_settings *settings, struct pttrace_error *error)
{
	struct rlimit limit = { RLIM_INFINITY };

	getrlimit(RLIMIT_FSIZE, &limit);
	settings->slot_count = SLOTS_MOST;
	while (settings->slot_count && slot_offset(settings, settings->slot_count) > limit.rlim_cur)
		settings->slot_count /= 2;
	if (!settings->slot_count)
		return error_set(error, PTTRACE_EIO,
				 "the file size limit leaves no room for a trace buffer; "
				 "raise ulimit -f, or choose a smaller buffer with -m");
	return 0;
}

/* The seals keep the program from cutting the memory short under the recorder. */
static int make_memory(struct memory *memory, struct pttrace_error *error)
{
	void *header;

	memory->fd = memfd_create("pttrace", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (memory->fd < 0 ||
	    ftruncate(memory->fd, slot_offset(&memory->settings, memory->settings.slot_count)) ||
	    fcntl(memory->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return error_os(error, errno, "cannot make the trace buffers");
	header = mmap(NULL, HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory->fd, 0);
	if (header == MAP_FAILED)
		return error_os(error, errno, "cannot map the trace buffers");
	memory->header = header;
	return 0;
}

/* The kernel picks an abstract name. Only who has the memory already knows the token. */
static int make_socket(struct memory *memory, struct pttrace_error *error)
{
	struct rendezvous *place = &memory->settings.rendezvous;
	socklen_t size = sizeof(place->address);

	memory->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (memory->socket < 0 ||
	    bind(memory->socket, &(struct sockaddr){ AF_UNIX }, sizeof(sa_family_t)) ||
	    getsockname(memory->socket, (struct sockaddr *)&place->address, &size) ||
	    getrandom(place->token, TOKEN_SIZE, 0) != TOKEN_SIZE)
		return error_os(error, errno, "cannot make a socket for the emulator");
	place->address_size = size;
	return 0;
}

/* Holds the mutex as pthread_mutex_lock() would, but with the list's links in private memory. */
static int show_life(struct memory *memory, struct pttrace_error *error)
{
	uint32_t *word = (uint32_t *)&memory->header->recorder;
	size_t size;

	memory->life_list.list.next = &memory->life_entry;
	memory->life_entry.next = &memory->life_list.list;
	memory->life_list.futex_offset = (intptr_t)word - (intptr_t)&memory->life_entry;
	if (syscall(SYS_get_robust_list, 0, &memory->usual_list, &size) ||
	    syscall(SYS_set_robust_list, &memory->life_list, sizeof(memory->life_list)))
		return error_os(error, errno, "cannot set a robust futex list");
	*word = gettid();
	return 0;
}

int memory_open(struct memory *memory, const char *plugin, struct pttrace_error *error)
{
	struct shared_settings *settings = &memory->settings;

	memory->plugin = open(plugin, O_RDONLY | O_CLOEXEC);
	if (memory->plugin < 0)
		return error_os(error, errno, "cannot open %s", plugin);
	if (choose_slot_count(settings, error) || make_memory(memory, error) ||
	    make_socket(memory, error))
		return -1;
	settings->version = SHARED_VERSION;
	read_clocks(&settings->first_time, &settings->first_tsc);
	memory->header->settings = *settings;
	return show_life(memory, error);
}

void memory_serve(struct memory *memory)
{
	const int descriptors[] = { memory->fd, memory->plugin };
	union descriptors_message control = {
		.header = { CMSG_LEN(sizeof(descriptors)), SOL_SOCKET, SCM_RIGHTS },
	};
	struct sockaddr_un peer;
	struct msghdr answer = { &peer, .msg_control = &control,
				 .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), descriptors, sizeof(descriptors));
	for (int i = 0; i < REQUESTS_AT_ONCE; i++) {
		uint8_t token[TOKEN_SIZE] = { 0 }, difference = 0;

		answer.msg_namelen = sizeof(peer);
		if (recvfrom(memory->socket, token, sizeof(token), 0, (struct sockaddr *)&peer,
			     &answer.msg_namelen) < 0)
			return;
		for (int byte = 0; byte < TOKEN_SIZE; byte++)
			difference |= token[byte] ^ memory->settings.rendezvous.token[byte];
		if (!difference)
			sendmsg(memory->socket, &answer, 0);
	}
}

void memory_abandon(struct memory *memory)
{
	__atomic_store_n((uint32_t *)&memory->header->recorder, 0, __ATOMIC_RELEASE);
}

void memory_close(struct memory *memory)
{
	if (memory->usual_list)
		syscall(SYS_set_robust_list, memory->usual_list, sizeof(*memory->usual_list));
	if (memory->header) {
		memory_abandon(memory);
		munmap(memory->header, HEADER_SIZE);
	}
	close(memory->socket);
	close(memory->plugin);
	close(memory->fd);
}
