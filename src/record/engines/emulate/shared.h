/* What an emulated process writes to its channel: a header, then one slot for each live thread.
 * A slot is laid out like a perf event's mapping: control page, data ring, AUX ring. The traced
 * program can write to all of it, so the recorder trusts none of it. */
#pragma once

#include "src/record/buffers/channel_client.h"

#include <linux/perf_event.h>
#include <pthread.h>

#define SHARED_VERSION 2

/* Given this argument, the plugin only ends QEMU with this status. */
#define CHECK_ARGUMENT "check=on"
#define CHECK_PASSED 42

/* QEMU before 8.0 takes about 1/170 of each range that the program reserves. */
#define RESERVATION_MAX (UINT64_C(128) << 30)

enum {
	PAGE = 4096,
	DATA_RING_SIZE = 16 * PAGE,
	PLACES_MAX = 256,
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

/* The descriptors that a new emulator needs, and closes. */
enum handed_file {
	HANDED_CHANNEL,
	HANDED_PLUGIN,
	HANDED_SETTINGS,
	HANDED_COUNT,
};

/* In a sealed file of their own: a process that gave up root must not choose what the others run.
 */
struct shared_settings {
	uint32_t version;
	uint64_t aux_size;
	bool cycles;
	struct channel_address address;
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
	struct channel_header channel;
	atomic_bool triggered;
	atomic_uint untraced_threads;
	_Atomic uint64_t refused_reservation; /* the size of the last */
	atomic_uchar states[CHANNEL_SLOTS_MAX];
};

#define HEADER_SIZE ((sizeof(struct shared_header) + PAGE - 1) / PAGE * PAGE)

/* What a CPU would keep in its registers. One instruction stores both words, so the recorder can
 * finish the trace of a thread that was killed at any moment. */
typedef uint64_t cpu_state_t __attribute__((vector_size(16)));

enum {
	CPU_PROGRESS, /* the bytes written << 8, and the branch results that fill no packet yet */
	CPU_BLOCK,    /* the one that is running */
};

struct fault {
	int32_t signal, code;
	uint64_t ip, address;
};

struct thread_slot {
	struct perf_event_mmap_page control;
	volatile cpu_state_t cpu;
	pthread_mutex_t thread; /* held for as long as the thread writes here */
	atomic_bool in_exec;    /* the next emulator will take it again */
	int32_t pid, tid;
	uint64_t last_time; /* of the trace before the exec */
	uint64_t end_time;  /* 0 where the thread did not see its end coming */
	struct fault crash; /* all zeros unless a signal killed the process in this thread */
	char untraced[512]; /* the program that it became, and why that is not traced */
};

_Static_assert(sizeof(struct thread_slot) <= PAGE, "a slot's fields fit its control page");

static inline struct channel_layout layout_of(const struct shared_settings *settings)
{
	return (struct channel_layout){ HEADER_SIZE, PAGE + DATA_RING_SIZE + settings->aux_size };
}

/* The kernel takes a robust mutex from its holder at exit or exec, however that comes about. So
 * holding one shows that a thread lives, to any user and in any namespace. */
static inline void liveness_init(pthread_mutex_t *life)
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

static inline void liveness_end(pthread_mutex_t *life)
{
	__atomic_store_n((uint32_t *)life, 0, __ATOMIC_RELEASE);
}
