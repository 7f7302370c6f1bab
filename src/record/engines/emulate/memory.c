#include "src/record/engines/emulate/memory.h"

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

#define SIZE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

/* Only what is used takes memory, but the file size limit counts it all. */
static int choose_slot_count(struct shared_settings *settings, struct pttrace_error *error)
{
	struct rlimit limit = { RLIM_INFINITY };

	getrlimit(RLIMIT_FSIZE, &limit);
	settings->slot_count = SLOTS_MAX;
	while (settings->slot_count && slot_offset(settings, settings->slot_count) > limit.rlim_cur)
		settings->slot_count /= 2;
	if (!settings->slot_count)
		return error_set(error, PTTRACE_EIO,
				 "the file size limit leaves no room for a trace buffer; "
				 "raise ulimit -f, or choose a smaller buffer with -m");
	return 0;
}

static int make_file(struct memory *memory, enum handed_file which)
{
	return memory->files[which] = memfd_create("pttrace", MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

/* The seals keep the program from cutting the memory short under the recorder. */
static int make_memory(struct memory *memory, struct pttrace_error *error)
{
	int fd = make_file(memory, HANDED_MEMORY);
	void *header;

	if (fd < 0 || ftruncate(fd, slot_offset(&memory->settings, memory->settings.slot_count)) ||
	    fcntl(fd, F_ADD_SEALS, SIZE_SEALS))
		return error_os(error, errno, "cannot make the trace buffers");
	header = mmap(NULL, HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (header == MAP_FAILED)
		return error_os(error, errno, "cannot map the trace buffers");
	memory->header = header;
	return 0;
}

static int publish_settings(struct memory *memory, struct pttrace_error *error)
{
	struct shared_settings *settings = &memory->settings;
	int fd = make_file(memory, HANDED_SETTINGS);

	settings->version = SHARED_VERSION;
	read_clocks(&settings->first_time, &settings->first_tsc);
	if (fd < 0 || write(fd, settings, sizeof(*settings)) != sizeof(*settings) ||
	    fcntl(fd, F_ADD_SEALS, SIZE_SEALS | F_SEAL_WRITE))
		return error_os(error, errno, "cannot write the emulator's settings");
	return 0;
}

/* The kernel picks an abstract name. Only who has the settings already knows the token. */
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
	memory->files[HANDED_PLUGIN] = open(plugin, O_RDONLY | O_CLOEXEC);
	if (memory->files[HANDED_PLUGIN] < 0)
		return error_os(error, errno, "cannot open %s", plugin);
	if (choose_slot_count(&memory->settings, error) || make_memory(memory, error) ||
	    make_socket(memory, error) || publish_settings(memory, error))
		return -1;
	return show_life(memory, error);
}

void memory_serve(struct memory *memory)
{
	union descriptors_message control = {
		.header = { CMSG_LEN(sizeof(memory->files)), SOL_SOCKET, SCM_RIGHTS },
	};
	struct sockaddr_un peer;
	struct msghdr answer = { &peer, .msg_control = &control,
				 .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), memory->files, sizeof(memory->files));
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
	life_end(&memory->header->recorder);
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
	for (int i = 0; i < HANDED_COUNT; i++)
		close(memory->files[i]);
}
