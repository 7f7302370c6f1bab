#include "symbolize/ranges.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DIGIT_BITS 11
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

static uint64_t address_of(const void *items, size_t index, size_t item_size)
{
	uint64_t address;

	memcpy(&address, (const char *)items + index * item_size, sizeof(address));
	return address;
}

static void sort_by_digit(char *to, const char *from, size_t count, size_t item_size, int shift)
{
	size_t next[DIGIT_MASK + 2] = { 0 };

	for (size_t i = 0; i < count; i++)
		next[(address_of(from, i, item_size) >> shift & DIGIT_MASK) + 1]++;
	for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
		next[digit] += next[digit - 1];
	for (size_t i = 0; i < count; i++) {
		size_t place = next[address_of(from, i, item_size) >> shift & DIGIT_MASK]++;

		memcpy(to + place * item_size, from + i * item_size, item_size);
	}
}

bool sort_by_address(void *items, size_t count, size_t item_size)
{
	char *from = items, *to, *spare;
	uint64_t varying = 0;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		uint64_t before = address_of(items, i - 1, item_size);
		uint64_t address = address_of(items, i, item_size);

		varying |= before ^ address;
		sorted &= before <= address;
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

size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (address_of(items, middle, item_size) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool spans_add(span_list *spans, uint64_t start, uint64_t end, size_t priority, const void *value)
{
	return start >= end || vec_push(spans, (struct span){ start, end, 0, priority, value });
}

bool spans_sort(span_list *spans)
{
	uint64_t reach = 0;

	if (!vec_sort_by_address(spans))
		return false;
	for (size_t i = 0; i < spans->count; i++)
		spans->items[i].reach = reach = MAX(reach, spans->items[i].end);
	return true;
}

const void *spans_find(const span_list *spans, uint64_t address)
{
	const struct span *best = NULL;

	for (size_t i = vec_count_up_to(spans, address); i && spans->items[i - 1].reach > address;
	     i--) {
		const struct span *span = &spans->items[i - 1];

		if (span->end > address && (!best || span->priority > best->priority))
			best = span;
	}
	return best ? best->value : NULL;
}
