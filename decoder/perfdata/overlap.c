/* Two snapshots of one ring can hold the same trace. The end of the older one, from its last
 * whole PSB+, is looked for in the newer one; the TSC packet there makes a match certain. */
#include "decoder/model/psb.h"
#include "decoder/perfdata/scan.h"

#define CHUNK ((size_t)64 << 10)

/* A PSB and enough of what follows to hold its TSC packet. */
#define KEY_SIZE (PSB_SIZE + 24)

/* Without TSC packets, a loop can repeat the key any number of times. */
#define CANDIDATES_MAX 64

struct search {
	struct scan *scan;
	bool failed;
	uint8_t *chunks[2];
};

static size_t at_most_chunk(uint64_t size)
{
	return size < CHUNK ? size : CHUNK;
}

/* After a failure, everything reads as zeros. */
static const uint8_t *load(struct search *search, int which, uint64_t offset, size_t size)
{
	search->failed = search->failed ||
			 recording_read(search->scan->recording, offset, search->chunks[which],
					size, search->scan->error) < 0;
	return search->failed ? memset(search->chunks[which], 0, size) : search->chunks[which];
}

/* Zeros that were trace, not padding, are in the newer snapshot too. */
static uint64_t unpadded_size(struct search *search, const struct aux_piece *piece)
{
	size_t count = piece->size < PADDING_MAX ? piece->size : PADDING_MAX;
	uint64_t before = piece->size - count;
	const uint8_t *bytes = load(search, 0, piece->file_offset + before, count);

	while (count && !bytes[count - 1])
		count--;
	return before + count;
}

/* The position of the last PSB that has a whole key, or -1. */
static int64_t last_key(struct search *search, const struct aux_piece *piece)
{
	for (uint64_t end = piece->size; end >= KEY_SIZE;) {
		size_t size = at_most_chunk(end);
		const uint8_t *bytes = load(search, 0, piece->file_offset + end - size, size);

		for (size_t at = size - KEY_SIZE + 1; at--;)
			if (memcmp(bytes + at, PSB_BYTES, PSB_SIZE) == 0)
				return (int64_t)(end - size + at);
		end -= size - KEY_SIZE + 1;
	}
	return -1;
}

/* The first position of @key from @from on, or -1. */
static int64_t next_key(struct search *search, const struct aux_piece *piece, const uint8_t *key,
			uint64_t from)
{
	while (from + KEY_SIZE <= piece->size) {
		size_t size = at_most_chunk(piece->size - from);
		const uint8_t *bytes = load(search, 0, piece->file_offset + from, size);
		const uint8_t *found = memmem(bytes, size, key, KEY_SIZE);

		if (found)
			return (int64_t)from + (found - bytes);
		from += size - KEY_SIZE + 1;
	}
	return -1;
}

static bool are_equal(struct search *search, uint64_t left, uint64_t right, uint64_t size)
{
	for (uint64_t done = 0; done < size; done += CHUNK) {
		size_t count = at_most_chunk(size - done);

		if (memcmp(load(search, 0, left + done, count),
			   load(search, 1, right + done, count), count) != 0)
			return false;
	}
	return true;
}

/* How many bytes at the start of @next are not new; 0 if none. */
static uint64_t overlap(struct search *search, const struct aux_piece *last,
			const struct aux_piece *next)
{
	int64_t anchor = last_key(search, last), at = -1;
	uint64_t tail = last->size - (uint64_t)anchor, longest = 0;
	uint8_t key[KEY_SIZE];

	if (anchor < 0)
		return 0;
	memcpy(key, load(search, 0, last->file_offset + (uint64_t)anchor, KEY_SIZE), KEY_SIZE);
	for (int tries = 0; tries < CANDIDATES_MAX; tries++) {
		uint64_t lead = 0;

		at = next_key(search, next, key, (uint64_t)at + 1);
		if (at < 0 || tail > next->size - (uint64_t)at)
			break;
		/* A further match is better only if all before it agrees too. */
		if (longest)
			lead = (uint64_t)(at < anchor ? at : anchor);
		if (are_equal(search, last->file_offset + (uint64_t)anchor - lead,
			      next->file_offset + (uint64_t)at - lead, lead + tail))
			longest = (uint64_t)at + tail;
		if (longest && search->scan->recording->timed)
			break;
	}
	return longest;
}

int join_snapshots(struct scan *scan, struct aux_piece *last, struct aux_piece *next)
{
	uint8_t *memory = malloc(2 * CHUNK);
	struct search search = { scan, false, { memory } };
	struct aux_piece unpadded = *last;
	uint64_t repeated;

	if (!memory)
		return error_nomem(scan->error);
	search.chunks[1] = memory + CHUNK;
	unpadded.size = unpadded_size(&search, last);
	repeated = overlap(&search, &unpadded, next);
	free(memory);
	if (search.failed)
		return -1;
	if (!repeated)
		return 0;
	*last = unpadded;
	next->file_offset += repeated;
	next->size -= repeated;
	return 1;
}
