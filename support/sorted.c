#include "support/sorted.h"

#include <stdlib.h>
#include <string.h>

#define DIGIT_BITS 11
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

static uint64_t key_of(const void *items, size_t index, size_t item_size)
{
	uint64_t key;

	memcpy(&key, (const char *)items + index * item_size, sizeof(key));
	return key;
}

static void sort_by_digit(char *to, const char *from, size_t count, size_t item_size, int shift)
{
	size_t next[DIGIT_MASK + 2] = { 0 };

	for (size_t i = 0; i < count; i++)
		next[(key_of(from, i, item_size) >> shift & DIGIT_MASK) + 1]++;
	for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
		next[digit] += next[digit - 1];
	for (size_t i = 0; i < count; i++) {
		size_t place = next[key_of(from, i, item_size) >> shift & DIGIT_MASK]++;

		memcpy(to + place * item_size, from + i * item_size, item_size);
	}
}

bool sort_by_key(void *items, size_t count, size_t item_size)
{
	char *from = items, *to, *spare;
	uint64_t varying = 0;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		uint64_t before = key_of(items, i - 1, item_size);
		uint64_t key = key_of(items, i, item_size);

		varying |= before ^ key;
		sorted &= before <= key;
	}
	if (sorted)
		return true;
	to = spare = malloc(count * item_size);
	if (!spare)
		return false;
	for (int shift = 0; shift < 64 && varying >> shift; shift += DIGIT_BITS) {
		char *filled = to;

		sort_by_digit(to, from, count, item_size, shift);
		to = from;
		from = filled;
	}
	if (from != items)
		memcpy(items, from, count * item_size);
	free(spare);
	return true;
}

size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (key_of(items, middle, item_size) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
