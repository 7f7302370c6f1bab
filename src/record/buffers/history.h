/* The latest bytes of a stream, for snapshots. Memory is taken only as it fills. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* All zeros, but for the size, is an empty one. */
struct history {
	uint8_t *bytes;
	uint64_t size;  /* a power of two */
	uint64_t total; /* added so far */
};

/* Both give false if memory ran out. */
bool history_add(struct history *history, const void *bytes, uint64_t size);
bool history_add_span(struct history *history, const struct iovec parts[2]);

/* How many bytes it holds. */
uint64_t history_held(const struct history *history);

/* Those bytes, oldest first. */
void history_span(const struct history *history, struct iovec parts[2]);

void history_free(struct history *history);
