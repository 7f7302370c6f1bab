/* The recorder's side of a channel. The program can write to all of it, so trust none of it. */
#pragma once

#include "src/record/buffers/channel.h"
#include "support/error.h"

struct channel_reader;

/* Takes the channel in @fd, which stays the caller's, and sizes the file if it is empty.
 * Each time that the program notifies, the eventfd @wake is written to. NULL on failure. */
struct channel_reader *channel_reader_open(int fd, const struct channel_layout *layout, int wake,
					   struct pttrace_error *error);

/* Tells the program that nobody reads any more. Accepts NULL. */
void channel_reader_close(struct channel_reader *reader);

void *channel_reader_header(const struct channel_reader *reader);

/* How many slots the program has used; all of those lie within the file. */
uint32_t channel_reader_slot_count(const struct channel_reader *reader);

/* NULL if the program has not used that slot yet, or it cannot be mapped. */
void *channel_reader_slot(struct channel_reader *reader, uint32_t index);

/* Wakes the threads in channel_wait(). */
void channel_reader_wake(struct channel_reader *reader);
