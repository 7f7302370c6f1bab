/* The memory that the recorder shares with every emulated process: a header, then one slot for
 * each live thread. A slot is laid out like a perf event's mapping: control page, data ring, AUX
 * ring. The traced program can write to all of it, so the recorder trusts none of it. */
#pragma once

#include "support/now.h"

#include <linux/futex.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#define SHARED_VERSION 1

enum {
	PAGE = 4096,
	DATA_RING_SIZE = 16 * PAGE,
	SLOTS_MAX = 16384,
	PLACES_MAX = 256,
	TOKEN_SIZE = 16,
	AUX_RESERVE = 256, /* room for all that one block can write, and for the trace's end */
	/* The trace's clock counts CLOCK_MONOTONIC nanoseconds, and a cycle is one of them. */
	CLOCK_RATIO = 10,
};

/* Code that the user named, by its place in a file. */
struct code_place {
	uint64_t device, inode;
	uint64_t offset, size;
	bool is_trigger; /* or else part of the address filter */
};

/* Where an emulator that is about to exec gets the descriptors for the next one. */
struct rendezvous {
	struct sockaddr_un address;
	uint32_t address_size;
	uint8_t token[TOKEN_SIZE];
};

/* The descriptors that a new emulator needs, and closes. */
enum handed_file {
	HANDED_PLUGIN,
	HANDED_SETTINGS,
	HANDED_MEMORY,
	HANDED_COUNT,
};

/* The answer to the token. */
union descriptors_message {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(HANDED_COUNT * sizeof(int))];
};

/* In a sealed file of their own: a process that gave up root must not choose what the others run.
 */
struct shared_settings {
	uint32_t version;
	uint32_t slot_count;
	uint64_t aux_size;
	bool cycles;
	uint64_t first_tsc, first_time; /* taken together, to find the rate of the TSC */
	struct rendezvous rendezvous;
	char emulator[PAGE];
	uint32_t place_count;
	struct code_place places[PLACES_MAX];
};

enum slot_state {
	SLOT_FREE,
	SLOT_CLAIMED,
	SLOT_LIVE,
};

struct shared_header {
	pthread_mutex_t recorder; /* held for as long as trace is wanted */
	atomic_bool triggered;
	atomic_uint untraced_threads;
	atomic_uint slots_used; /* none above these was ever claimed */
	atomic_uchar states[SLOTS_MAX];
};

#define HEADER_SIZE ((sizeof(struct shared_header) + PAGE - 1) / PAGE * PAGE)

/* What a CPU would keep in its registers. One instruction stores both words, so the recorder can
 * finish the trace of a thread that was killed at any moment. */
typedef uint64_t cpu_state_t __attribute__((vector_size(16)));

enum {
	CPU_PROGRESS, /* the bytes written << 8, and the branch results that fill no packet yet */
	CPU_BLOCK,    /* the one that is running */
};

struct slot {
	struct perf_event_mmap_page control;
	volatile cpu_state_t cpu;
	pthread_mutex_t thread; /* held for as long as the thread writes here */
	atomic_bool in_exec;    /* the next emulator will take it again */
	int32_t pid, tid;
	uint64_t last_time; /* of the trace before the exec */
	uint64_t end_time;  /* 0 where the thread did not see its end coming */
	char untraced[512]; /* the program that it became, and why that is not traced */
};

_Static_assert(sizeof(struct slot) <= PAGE, "a slot's fields fit its control page");

static inline uint64_t slot_size(const struct shared_settings *settings)
{
	return PAGE + DATA_RING_SIZE + settings->aux_size;
}

static inline uint64_t slot_offset(const struct shared_settings *settings, uint32_t index)
{
	return HEADER_SIZE + index * slot_size(settings);
}

/* The kernel takes a robust mutex from its holder at exit or exec, however that comes about. So
 * holding one shows that a thread lives, to any user and in any namespace. */
static inline void life_init(pthread_mutex_t *life)
{
	pthread_mutexattr_t kind;

	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(life, &kind);
	pthread_mutexattr_destroy(&kind);
}

/* These two use the futex word only: the library's would follow pointers in shared memory. */
static inline bool is_alive(const pthread_mutex_t *life)
{
	return __atomic_load_n((const uint32_t *)life, __ATOMIC_ACQUIRE) & FUTEX_TID_MASK;
}

static inline void life_end(pthread_mutex_t *life)
{
	__atomic_store_n((uint32_t *)life, 0, __ATOMIC_RELEASE);
}

/* Tries again if the thread was held up between the two readings. */
static inline void read_clocks(uint64_t *time, uint64_t *tsc)
{
	for (uint64_t patience = 1024;; patience *= 2) {
		uint64_t before = __builtin_ia32_rdtsc();

		*time = monotonic_now();
		*tsc = __builtin_ia32_rdtsc();
		if (*tsc - before < patience)
			return;
	}
}
