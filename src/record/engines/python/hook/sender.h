/* The traced process's end of the channel. */
#pragma once

#include "src/record/engines/python/channel.h"
#include "src/record/engines/python/hook/clock.h"

/* One log and the ring that it is written to. All zeros is one with no ring yet. */
struct sender {
	struct log_writer writer;
	struct channel_ring *ring;
	struct clock clock;
};

/* Logs @branch with the present time. */
static inline void sender_log(struct sender *sender, struct log_branch branch)
{
	branch.time = clock_now(&sender->clock);
	log_branch(&sender->writer, &branch);
}

/* Reads the environment. False if it names no recorder. */
bool sender_init(void);

/* Gives the log to the calling thread, with a ring if it has none. False if that failed. */
bool sender_begin_thread(struct sender *sender);
void sender_end_thread(struct sender *sender);

/* In a forked child, which must not write to its parent's ring. */
void sender_forget_ring(struct sender *sender);
