/* The recorder's end of the channel. It trusts nothing that it reads. */
#pragma once

#include "src/record/engine.h"
#include "src/record/engines/python/channel.h"
#include "support/vec.h"

struct receiver {
	struct recorder *recorder;
	char channel[2 * CHANNEL_WORD_SIZE + 1]; /* the value of CHANNEL_VARIABLE */
	int socket;
	VEC(struct python_process *) processes; /* those still running */
	uint32_t ring_count;
};

/* Returns 0 or -1. Close the receiver either way. */
int receiver_open(struct receiver *receiver, struct recorder *recorder,
		  struct pttrace_error *error);
void receiver_close(struct receiver *receiver);

/* Saves the finished pages. */
void receiver_drain(struct receiver *receiver);

/* Saves all there is, and tells the processes to log no more. Returns 0 or -1. */
int receiver_stop(struct receiver *receiver, struct pttrace_error *error);
