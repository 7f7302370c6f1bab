/* Finds which of several overlapping ranges of addresses counts. */
#pragma once

#include "support/vec.h"

#include <stdint.h>

/* Addresses in start <= address < end. */
struct span {
	uint64_t start, end;
	uint64_t reach; /* the highest end of this one and those before it */
	size_t priority;
	const void *value;
};

typedef VEC(struct span) span_list;

/* Both return false if memory ran out. Add all spans, then sort them once. */
bool spans_add(span_list *spans, uint64_t start, uint64_t end, size_t priority, const void *value);
bool spans_sort(span_list *spans);

/* The value of the span with the highest priority that holds @address; NULL if there is none. */
const void *spans_find(const span_list *spans, uint64_t address);

/* The same, among those whose priority is below @limit. */
const void *spans_find_below(const span_list *spans, uint64_t address, size_t limit);
