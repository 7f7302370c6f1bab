/* The distribution of a function's durations, in buckets whose middles are within 0.8% of any
 * value in them. All zeros is an empty one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define BUCKET_BITS 6 /* each power of two is split 64 ways */
#define BUCKETS ((65 - BUCKET_BITS) << BUCKET_BITS)

/* Counters are narrow and cover only the range in use, so that those of many functions fit in
 * the cache. */
struct latencies {
	uint64_t sum, min;
	uint64_t span; /* how many values lie from @min to @max; 0 in an empty one */
	uint16_t *counts;
	uint32_t first, size;
	uint64_t max;
	uint32_t *wraps; /* how often each of the BUCKETS counters ran over; NULL until one does */
};

static inline unsigned bucket_of(uint64_t value)
{
	unsigned shift = (63 ^ __builtin_clzll(value | 1U << BUCKET_BITS)) - BUCKET_BITS;

	return (shift << BUCKET_BITS) + (value >> shift);
}

/* The least value in a bucket. */
uint64_t bucket_start(unsigned bucket);

/* Adds a value if that only takes counting it. */
static inline bool latencies_try_add(struct latencies *latencies, uint64_t value)
{
	uint16_t *counter;

	if (value - latencies->min >= latencies->span)
		return false;
	counter = &latencies->counts[bucket_of(value) - latencies->first];
	if (__builtin_expect(!++*counter, 0)) {
		*counter = UINT16_MAX;
		return false;
	}
	latencies->sum += value;
	return true;
}

/* False if memory ran out. */
bool latencies_add(struct latencies *latencies, uint64_t value);

/* False if memory ran out. */
bool latencies_merge(struct latencies *into, const struct latencies *from);

/* The same, but @from may be left empty. */
bool latencies_move(struct latencies *into, struct latencies *from);

uint64_t latencies_in(const struct latencies *latencies, unsigned bucket);
uint64_t latencies_count(const struct latencies *latencies);

/* The least value that @percent of the values do not exceed. There must be some. */
uint64_t latencies_percentile(const struct latencies *latencies, unsigned percent);

void latencies_free(struct latencies *latencies);
