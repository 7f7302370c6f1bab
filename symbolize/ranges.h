/* Arrays of structs whose first member is a 64-bit address. */
#pragma once

#include "support/vec.h"
#include <stdint.h>

/* A stable radix sort; qsort() would take most of a short run. False if memory ran out. */
bool sort_by_address(void *items, size_t count, size_t item_size);

/* How many of the sorted items have an address of at most @address. */
size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t address);

#define vec_sort_by_address(vec) sort_by_address((vec)->items, (vec)->count, sizeof(*(vec)->items))
#define vec_count_up_to(vec, address)                                                              \
	count_up_to((vec)->items, (vec)->count, sizeof(*(vec)->items), address)

/* Addresses in start <= address < end. Spans may overlap. */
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
