/* The traced process's end of the channel. */
#pragma once

#include "src/record/engines/python/hook/stubs.h"
#include "src/record/engines/python/shared.h"
#include "support/tsc.h"

/* One log and the slot that it is written to. All zeros is one with no slot yet. */
struct sender {
	struct log_writer writer;
	struct python_slot *slot;
	struct tsc_clock clock;
};

/* For --python. */
extern bool uses_stubs;

/* Logs @branch with the present time. */
static inline void sender_log(struct sender *sender, struct log_branch branch)
{
	if (uses_stubs) {
		/* A new name goes at once, for a snapshot that is saved before the page is full. */
		if (sender->writer.size)
			log_flush(&sender->writer);
		stubs_report(sender->slot->log_id_plus_one - 1, &branch);
		return;
	}
	branch.time = tsc_clock_now(&sender->clock);
	log_branch(&sender->writer, &branch);
}

/* Reads the environment. False if it names no recorder. */
bool sender_init(void);

/* Gives the log to the calling thread, with a slot if it has none. False if that failed. */
bool sender_begin_thread(struct sender *sender);
void sender_end_thread(struct sender *sender);

/* In a forked child, which must keep no part of its parent's channel. */
void sender_forget_slot(struct sender *sender);
void sender_forget_channel(void);
