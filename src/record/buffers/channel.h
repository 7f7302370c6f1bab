/* The memory through which an engine that runs inside the program hands its trace to the recorder.
 *
 * Each process makes a memfd of its own, so that one which gives up root cannot reach another's
 * trace. It holds a header and then a slot for each thread; the engine lays out both, with a
 * struct channel_header first. What is written there outlasts a crash or SIGKILL.
 *
 * This is the program's side. It keeps no descriptor and needs no libc. */
#pragma once

#include "support/raw_syscall.h"

#include <linux/futex.h>
#include <linux/memfd.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <time.h>

#define CHANNEL_NAME "pttrace"

enum {
	CHANNEL_PAGE = 4096,
	CHANNEL_SLOTS_MAX = 32768,
};

/* Both are multiples of CHANNEL_PAGE. */
struct channel_layout {
	uint64_t header_size, slot_size;
};

struct channel_header {
	/* A robust futex that the recorder holds. The kernel marks it when the recorder dies,
	 * which shows to any user and in any namespace. */
	_Atomic uint32_t recorder;
	_Atomic uint32_t doorbell;   /* a futex that wakes the recorder */
	_Atomic uint32_t progress;   /* a futex that the recorder bumps after it has done work */
	_Atomic uint32_t waiters;    /* on @progress */
	_Atomic uint32_t slot_count; /* no later slot has been used */
	uint32_t slot_capacity;      /* set by whoever sized the file */
};

/* Returns the descriptor of an empty file, or a negative errno. */
static inline int channel_create(void)
{
	return (int)raw_syscall(SYS_memfd_create, CHANNEL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

/* Maps the @size bytes of the file that follow the mapping which ends at @end: the first slot
 * after the header, or the next slot. NULL on failure. */
static inline void *channel_map_next(void *end, uint64_t size)
{
	/* With an old size of 0, mremap() maps a shared file again, with no descriptor. */
	long page = raw_syscall(SYS_mremap, (char *)end - CHANNEL_PAGE, 0, CHANNEL_PAGE + size,
				MREMAP_MAYMOVE);

	if (raw_failed(page))
		return NULL;
	raw_syscall(SYS_munmap, page, CHANNEL_PAGE);
	return (char *)page + CHANNEL_PAGE;
}

/* False once the recorder has stopped reading, or has died. */
static inline bool channel_is_open(const struct channel_header *header)
{
	return !(header->recorder & FUTEX_OWNER_DIED);
}

static inline void channel_notify(struct channel_header *header)
{
	if (!atomic_exchange(&header->doorbell, 1))
		raw_syscall(SYS_futex, &header->doorbell, FUTEX_WAKE, 1);
}

/* Wakes the recorder, and sleeps until @progress is no longer @seen or a moment has passed.
 * Read @seen before testing the condition to wait for. Returns channel_is_open(). */
static inline bool channel_wait(struct channel_header *header, uint32_t seen)
{
	/* Nothing wakes this futex when the recorder is killed. */
	const struct timespec timeout = { 0, 50000000 };

	header->waiters++;
	channel_notify(header);
	if (channel_is_open(header))
		raw_syscall(SYS_futex, &header->progress, FUTEX_WAIT, seen, &timeout);
	header->waiters--;
	return channel_is_open(header);
}
