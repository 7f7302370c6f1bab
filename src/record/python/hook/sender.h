/* The traced process's end of the channel. */
#pragma once

#include "src/record/python/channel.h"

#include <time.h>

/* One log and the ring that it is written to. All zeros is one with no ring yet. */
struct sender {
	struct log_writer writer;
	struct channel_ring *ring;
};

static inline uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* Reads the environment. False if it names no recorder. */
bool sender_init(void);

/* Gives the log to the calling thread, with a ring if it has none. False if that failed. */
bool sender_begin_thread(struct sender *sender);
void sender_end_thread(struct sender *sender);

/* In a forked child, which must not write to its parent's ring. */
void sender_forget_ring(struct sender *sender);
