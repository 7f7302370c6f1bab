/* A distribution of durations in a few bins. */
#pragma once

#include "src/view/latency.h"

#include <stddef.h>

#define BINS_MAX 32

struct bin {
	uint64_t from, to; /* from <= duration < to */
	uint64_t calls;
};

struct histogram {
	struct bin bins[BINS_MAX];
	size_t count;
	uint64_t tallest;
};

/* @most is from 2 to BINS_MAX. */
void histogram_fill(struct histogram *histogram, const struct latencies *whole, size_t most);

/* Rounded up, since one outlier may be what the user is after. */
static inline size_t bar_length(const struct histogram *histogram, const struct bin *bin,
				size_t longest)
{
	return (bin->calls * longest + histogram->tallest - 1) / histogram->tallest;
}

/* "10 calls, min 1.00 us, p50 ..." */
char *put_distribution(char *at, const struct latencies *whole, uint64_t partial);
