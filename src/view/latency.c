#include "src/view/latency.h"

#include <stdlib.h>
#include <string.h>

#define GROWTH 32 /* buckets: one cache line */

uint64_t bucket_start(unsigned bucket)
{
	unsigned shift = bucket >> BUCKET_BITS ? (bucket >> BUCKET_BITS) - 1 : 0;

	return (uint64_t)(bucket - (shift << BUCKET_BITS)) << shift;
}

static bool widen(struct latencies *latencies, uint64_t value)
{
	uint64_t min = latencies->size && latencies->min < value ? latencies->min : value;
	uint64_t max = latencies->max > value ? latencies->max : value;
	unsigned first = bucket_of(min) / GROWTH * GROWTH;
	unsigned size = (bucket_of(max) / GROWTH + 1) * GROWTH - first;

	if (size != latencies->size) {
		uint16_t *counts = calloc(size, sizeof(*counts));

		if (!counts)
			return false;
		if (latencies->size)
			memcpy(counts + latencies->first - first, latencies->counts,
			       latencies->size * sizeof(*counts));
		free(latencies->counts);
		latencies->counts = counts;
		latencies->first = first;
		latencies->size = size;
	}
	latencies->min = min;
	latencies->max = max;
	latencies->span = max - min + 1;
	return true;
}

static bool carry(struct latencies *latencies, unsigned bucket, uint32_t wraps)
{
	if (!latencies->wraps)
		latencies->wraps = calloc(BUCKETS, sizeof(*latencies->wraps));
	if (latencies->wraps)
		latencies->wraps[bucket] += wraps;
	return latencies->wraps;
}

uint64_t latencies_in(const struct latencies *latencies, unsigned bucket)
{
	uint64_t wraps = latencies->wraps ? latencies->wraps[bucket] : 0;

	if (bucket - latencies->first >= latencies->size)
		return 0;
	return wraps << 16 | latencies->counts[bucket - latencies->first];
}

bool latencies_add(struct latencies *latencies, uint64_t value)
{
	unsigned bucket = bucket_of(value);

	if (!widen(latencies, value))
		return false;
	latencies->sum += value;
	return ++latencies->counts[bucket - latencies->first] || carry(latencies, bucket, 1);
}

bool latencies_merge(struct latencies *into, const struct latencies *from)
{
	if (from->size && !(widen(into, from->min) && widen(into, from->max)))
		return false;
	into->sum += from->sum;
	for (unsigned bucket = from->first; bucket < from->first + from->size; bucket++) {
		uint16_t *count = &into->counts[bucket - into->first];
		uint64_t sum = *count + latencies_in(from, bucket);

		*count = sum;
		if (sum >> 16 && !carry(into, bucket, sum >> 16))
			return false;
	}
	return true;
}

bool latencies_move(struct latencies *into, struct latencies *from)
{
	if (into->size)
		return latencies_merge(into, from);
	*into = *from;
	*from = (struct latencies){ 0 };
	return true;
}

/* Of the GROWTH buckets from the one @offset after the first. The compiler vectorizes this. */
static uint64_t count_block(const struct latencies *latencies, size_t offset)
{
	uint64_t wraps = 0;
	uint32_t count = 0;

	for (size_t i = 0; i < GROWTH; i++)
		count += latencies->counts[offset + i];
	for (size_t i = 0; latencies->wraps && i < GROWTH; i++)
		wraps += latencies->wraps[latencies->first + offset + i];
	return (wraps << 16) + count;
}

uint64_t latencies_count(const struct latencies *latencies)
{
	uint64_t count = 0;

	for (size_t i = 0; i < latencies->size; i += GROWTH)
		count += count_block(latencies, i);
	return count;
}

uint64_t latencies_percentile(const struct latencies *latencies, unsigned percent)
{
	uint64_t count = latencies_count(latencies), rank = (count * percent + 99) / 100;
	uint64_t seen = 0, middle;
	unsigned bucket = latencies->first;

	if (rank <= 1 || rank == count)
		return rank == count ? latencies->max : latencies->min;
	for (uint64_t block;
	     seen + (block = count_block(latencies, bucket - latencies->first)) < rank;
	     bucket += GROWTH)
		seen += block;
	while ((seen += latencies_in(latencies, bucket)) < rank)
		bucket++;
	middle = bucket_start(bucket) + (bucket_start(bucket + 1) - bucket_start(bucket)) / 2;
	if (middle < latencies->min)
		return latencies->min;
	return middle < latencies->max ? middle : latencies->max;
}

void latencies_free(struct latencies *latencies)
{
	free(latencies->counts);
	free(latencies->wraps);
}
