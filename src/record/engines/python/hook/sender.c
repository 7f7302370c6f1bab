#include "src/record/engines/python/hook/sender.h"

#include "support/vec.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PAGES_BETWEEN_WAKES (SLOT_PAGES / 4)

bool uses_stubs;

static struct channel_address address;
static struct python_header *_Atomic header; /* NULL until the process's first event */

bool sender_init(void)
{
	const char *value = secure_getenv(ADDRESS_VARIABLE);

	if (!value || strlen(value) + 1 != sizeof(address))
		return false;
	memcpy(&address, value, sizeof(address));
	uses_stubs = secure_getenv(STUBS_VARIABLE);
	return true;
}

/* Waits until a ring of @size has room for entry number @next, rather than lose calls. False once
 * there is no recorder to wait for. */
static bool wait_for_room(uint32_t next, const _Atomic uint32_t *read, uint32_t size)
{
	struct channel_header *channel = &header->channel;
	uint32_t seen = channel->progress;

	while (next - *read >= size && channel_wait(channel, seen))
		seen = channel->progress;
	return channel_is_open(channel);
}

static bool pass_page(struct log_writer *writer, const void *bytes, size_t size)
{
	static struct log_page unread;
	struct python_slot *slot = writer->context;
	uint32_t next = slot->filled + 1;

	(void)bytes;
	(void)size;
	if (!wait_for_room(next, &slot->saved, SLOT_PAGES)) {
		writer->page = &unread;
		return false;
	}
	writer->page = &slot->pages[next % SLOT_PAGES];
	slot->filled = next;
	if (next % PAGES_BETWEEN_WAKES == 0)
		channel_notify(&header->channel);
	return true;
}

/* Lets the signal take its default course: a fault happens again on return. */
static void on_fatal_signal(int number, siginfo_t *info, void *context)
{
	const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	bool is_fault = info->si_code > 0;

	signal(number, SIG_DFL);
	if (header)
		header->crash = (struct crash){ monotonic_now(),
						registers[REG_RIP],
						is_fault ? (uintptr_t)info->si_addr : 0,
						getpid(),
						gettid(),
						number,
						info->si_code };
	if (!is_fault)
		raise(number);
}

static void watch_for_crashes(void)
{
	static const int numbers[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT };
	struct sigaction action = { .sa_sigaction = on_fatal_signal,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK },
			 old;

	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		if (!sigaction(numbers[i], NULL, &old) && old.sa_handler == SIG_DFL)
			sigaction(numbers[i], &action, NULL);
}

/* Threads that ask at the same time get the same channel. */
static bool open_channel(void)
{
	struct python_header *mapped, *none = NULL;
	int fd;

	if (!channel_request(&address, NULL, &fd, 1))
		return false;
	mapped = channel_map_header(fd, &python_layout);
	close(fd);
	if (mapped && !atomic_compare_exchange_strong(&header, &none, mapped))
		munmap(mapped, python_layout.header_size);
	if (!uses_stubs)
		watch_for_crashes();
	return mapped;
}

/* QEMU, under the emulate engine, cannot map a file again without its descriptor. */
static struct python_slot *map_slot_anew(uint32_t index)
{
	void *slot;
	int fd;

	if (!channel_request(&address, NULL, &fd, 1))
		return NULL;
	slot = mmap(NULL, python_layout.slot_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		    (off_t)(python_layout.header_size + index * python_layout.slot_size));
	close(fd);
	return slot == MAP_FAILED ? NULL : slot;
}

static bool take_slot(struct sender *sender)
{
	struct channel_header *channel = &header->channel;
	uint32_t index = channel->slot_count++;

	if (index < channel->slot_capacity)
		sender->slot = channel_map_slot(channel, &python_layout, index, 0);
	if (index < channel->slot_capacity && !sender->slot)
		sender->slot = map_slot_anew(index);
	if (!sender->slot) {
		header->unrecorded_threads++;
		return false;
	}
	sender->writer = (struct log_writer){ .page = sender->slot->pages,
					      .save = pass_page,
					      .context = sender->slot };
	return true;
}

static bool wait_for_log_id(const struct python_slot *slot)
{
	struct channel_header *channel = &header->channel;
	uint32_t seen = channel->progress;

	while (!slot->log_id_plus_one && channel_wait(channel, seen))
		seen = channel->progress;
	return slot->log_id_plus_one;
}

bool sender_begin_thread(struct sender *sender)
{
	struct thread_start start = { monotonic_now(), getpid(), gettid() };
	struct python_slot *slot;

	if ((!header && !open_channel()) || (!sender->slot && !take_slot(sender)))
		return false;
	slot = sender->slot;
	if (uses_stubs)
		return wait_for_log_id(slot);
	if (!wait_for_room(slot->starts_written, &slot->starts_read, SLOT_STARTS))
		return false;
	prctl(PR_GET_NAME, start.name);
	slot->starts[slot->starts_written % SLOT_STARTS] = start;
	slot->starts_written++;
	slot->tid = start.tid;
	log_thread(&sender->writer, start.pid, start.tid);
	return true;
}

void sender_end_thread(struct sender *sender)
{
	sender_log(sender, (struct log_branch){ .kind = BRANCH_EXIT });
	log_thread_left(&sender->writer);
	sender->slot->tid = 0;
}

void sender_forget_slot(struct sender *sender)
{
	if (sender->slot)
		munmap(sender->slot, python_layout.slot_size);
	*sender = (struct sender){ 0 };
}

void sender_forget_channel(void)
{
	if (header)
		munmap(header, python_layout.header_size);
	header = NULL;
}
