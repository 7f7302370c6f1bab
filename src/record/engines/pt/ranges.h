/* What the hardware's address filters are set to. With no range at all, everything is traced. */
#pragma once

#include "src/record/session/events.h"
#include "src/record/session/targets.h"

#define RANGES_MAX 7 /* the field in CPUID has three bits */

/* A range of addresses is a target whose path is "". */
struct ranges {
	struct target items[RANGES_MAX];
	size_t count;
	bool has_files;
};

/* Adds ranges that cover all of @targets, which is sorted, joining the nearest in each file until
 * there are at most @room. Returns 1, 0 if there are more files than that, or -1 without memory. */
int ranges_add(struct ranges *ranges, const target_list *targets, size_t room);

bool ranges_are_equal(const struct ranges *a, const struct ranges *b);

/* Whether the ranges of addresses, or the lack of any range, let all of these through. */
bool ranges_cover(const struct ranges *ranges, uint64_t address, uint64_t size);

/* Returns 0, or -1 with errno set. */
int ranges_apply(const struct ranges *ranges, const struct event_set *events);
