/* Gives each process that asks a channel of its own, and follows it to its end.
 * channel_client.h is the other side. */
#pragma once

#include "src/record/buffers/channel_client.h"
#include "src/record/buffers/channel_reader.h"
#include "src/record/engine.h"

struct process_channel {
	struct channels *channels;
	struct channel_reader *reader;
	int fd;
	pid_t pid; /* as the recorder sees it */
	int pidfd; /* -1 where there is none; the channel is then kept to the end */
	char state[] __attribute__((aligned(16))); /* the engine's; all zeros at first */
};

struct channels_setup {
	struct channel_layout layout;
	size_t state_size;
	const int *files; /* handed out after the channel's own; read at each request */
	size_t file_count;

	void *context;
	/* Reads a channel for the last time: the process has @exited, or recording stops. */
	int (*finish)(void *context, struct process_channel *channel, bool exited,
		      struct pttrace_error *error);
	/* Frees what the state holds, with or without that. */
	void (*release)(struct process_channel *channel);
};

struct channels {
	struct recorder *recorder;
	struct channels_setup setup;
	struct channel_address address;
	VEC(struct process_channel *) open;
	int socket, wake;
};

/* NULL on failure. */
struct channels *channels_new(struct recorder *recorder, const struct channels_setup *setup,
			      struct pttrace_error *error);

/* Accepts NULL. */
void channels_free(struct channels *channels);

/* Wakes the threads that wait for room. */
void channels_wake(const struct channels *channels);

/* Finishes and closes every channel, and opens no more. Returns 0 or -1. */
int channels_stop(struct channels *channels, struct pttrace_error *error);
