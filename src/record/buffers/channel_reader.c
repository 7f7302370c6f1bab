#include "src/record/buffers/channel_reader.h"

#include "support/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct channel_reader {
	struct channel_layout layout;
	struct channel_header *header;
	VEC(char *) slots;
	uint32_t capacity;

	/* epoll cannot wait for a futex, so a thread passes the doorbell on. */
	pthread_t thread;
	bool has_thread;
	sem_t started;
	atomic_bool closing;
	int wake;

	struct robust_list_head held;
	struct robust_list entry;
};

/* A pthread mutex would keep the list's pointers in shared memory, for the program to change. */
static void hold_recorder_futex(struct channel_reader *reader)
{
	reader->entry.next = &reader->held.list;
	reader->held.list.next = &reader->entry;
	reader->held.futex_offset = (char *)&reader->header->recorder - (char *)&reader->entry;
	syscall(SYS_set_robust_list, &reader->held, sizeof(reader->held));
	reader->header->recorder = gettid();
}

static void *forward_doorbell(void *context)
{
	struct channel_reader *reader = context;
	/* The program could reset the doorbell just as the reader is closed. */
	const struct timespec timeout = { 1 };

	hold_recorder_futex(reader);
	sem_post(&reader->started);
	while (!reader->closing) {
		if (atomic_exchange(&reader->header->doorbell, 0))
			eventfd_write(reader->wake, 1);
		else
			syscall(SYS_futex, &reader->header->doorbell, FUTEX_WAIT, 0, &timeout);
	}
	return NULL;
}

static int start_thread(struct channel_reader *reader)
{
	pthread_attr_t attributes;
	int problem;

	sem_init(&reader->started, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	problem = pthread_create(&reader->thread, &attributes, forward_doorbell, reader);
	pthread_attr_destroy(&attributes);
	reader->has_thread = !problem;
	if (!problem)
		TEMP_FAILURE_RETRY(sem_wait(&reader->started));
	return problem;
}

/* Returns 0 or an errno. The seal keeps the program from cutting the file under its reader. */
static int size_file(struct channel_reader *reader, int fd)
{
	const struct channel_layout *layout = &reader->layout;
	uint64_t size = layout->header_size + CHANNEL_SLOTS_MAX * layout->slot_size;
	struct rlimit limit;
	struct stat file;

	if (!getrlimit(RLIMIT_FSIZE, &limit))
		size = MIN(size, limit.rlim_cur);
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) || fstat(fd, &file) ||
	    (!file.st_size && ftruncate(fd, (off_t)size)))
		return errno;
	size = file.st_size ? (uint64_t)file.st_size : size;
	if (size < layout->header_size + layout->slot_size)
		return EFBIG;
	reader->capacity = MIN((size - layout->header_size) / layout->slot_size, CHANNEL_SLOTS_MAX);
	return 0;
}

static int map_header(struct channel_reader *reader, int fd)
{
	void *header =
		mmap(NULL, reader->layout.header_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (header == MAP_FAILED)
		return errno;
	reader->header = header;
	reader->header->slot_capacity = reader->capacity;
	return 0;
}

struct channel_reader *channel_reader_open(int fd, const struct channel_layout *layout, int wake,
					   struct pttrace_error *error)
{
	struct channel_reader *reader = calloc(1, sizeof(*reader));
	int problem;

	if (!reader) {
		error_nomem(error);
		return NULL;
	}
	reader->layout = *layout;
	reader->wake = wake;
	if (!(problem = size_file(reader, fd)) && !(problem = map_header(reader, fd)) &&
	    !(problem = start_thread(reader)))
		return reader;
	error_os(error, problem, "cannot share memory with the program");
	channel_reader_close(reader);
	return NULL;
}

void channel_reader_close(struct channel_reader *reader)
{
	if (!reader)
		return;
	if (reader->has_thread) {
		reader->header->recorder = FUTEX_OWNER_DIED;
		channel_reader_wake(reader);
		reader->closing = true;
		reader->header->doorbell = 1;
		syscall(SYS_futex, &reader->header->doorbell, FUTEX_WAKE, INT_MAX);
		pthread_join(reader->thread, NULL);
	}
	for (size_t i = 0; i < reader->slots.count; i++)
		munmap(reader->slots.items[i], reader->layout.slot_size);
	if (reader->header)
		munmap(reader->header, reader->layout.header_size);
	vec_free(&reader->slots);
	free(reader);
}

void *channel_reader_header(const struct channel_reader *reader)
{
	return reader->header;
}

uint32_t channel_reader_slot_count(const struct channel_reader *reader)
{
	uint32_t count = reader->header->slot_count;

	return MIN(count, reader->capacity);
}

void *channel_reader_slot(struct channel_reader *reader, uint32_t index)
{
	if (index >= channel_reader_slot_count(reader))
		return NULL;
	while (reader->slots.count <= index) {
		size_t count = reader->slots.count;
		char *end = count ? reader->slots.items[count - 1] + reader->layout.slot_size
				  : (char *)reader->header + reader->layout.header_size;
		char *slot = vec_reserve(&reader->slots, count + 1)
				     ? channel_map_next(end, reader->layout.slot_size)
				     : NULL;

		if (!slot)
			return NULL;
		reader->slots.items[reader->slots.count++] = slot;
	}
	return reader->slots.items[index];
}

void channel_reader_wake(struct channel_reader *reader)
{
	reader->header->progress++;
	if (reader->header->waiters)
		syscall(SYS_futex, &reader->header->progress, FUTEX_WAKE, INT_MAX);
}
