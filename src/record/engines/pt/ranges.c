#include "src/record/engines/pt/ranges.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* UINT64_MAX if no two ranges are in one file. */
static uint64_t smallest_distance(const target_list *ranges)
{
	uint64_t smallest = UINT64_MAX;

	for (size_t i = 1; i < ranges->count; i++) {
		const struct target *a = &ranges->items[i - 1], *b = a + 1;
		uint64_t distance = b->offset - (a->offset + a->size);

		if (!strcmp(a->path, b->path) && distance < smallest)
			smallest = distance;
	}
	return smallest;
}

int ranges_add(struct ranges *ranges, const target_list *targets, size_t room)
{
	target_list joined = { 0 };
	uint64_t distance = 0;
	bool fits;

	if (!targets->count)
		return 1;
	if (!vec_extend(&joined, targets->count))
		return -1;
	memcpy(joined.items, targets->items, targets->count * sizeof(*joined.items));
	do
		targets_join(&joined, distance);
	while (joined.count > room && (distance = smallest_distance(&joined)) != UINT64_MAX);
	fits = joined.count <= room;
	for (size_t i = 0; fits && i < joined.count; i++) {
		ranges->items[ranges->count++] = joined.items[i];
		ranges->has_files |= *joined.items[i].path != '\0';
	}
	vec_free(&joined);
	return fits;
}

bool ranges_are_equal(const struct ranges *a, const struct ranges *b)
{
	for (size_t i = 0; a->count == b->count && i < a->count; i++)
		if (a->items[i].offset != b->items[i].offset ||
		    a->items[i].size != b->items[i].size ||
		    strcmp(a->items[i].path, b->items[i].path) != 0)
			return false;
	return a->count == b->count;
}

bool ranges_cover(const struct ranges *ranges, uint64_t address, uint64_t size)
{
	for (const struct target *range = ranges->items; range < ranges->items + ranges->count;
	     range++)
		if (!*range->path && address >= range->offset &&
		    address + size <= range->offset + range->size)
			return true;
	return !ranges->count;
}

/* A file is named through a descriptor, since the kernel cannot parse every path. Its range must
 * not begin with a page: the mapping that ends there would give it the size 0, which means all. */
static int print_range(char *text, size_t room, struct target range, int *fd)
{
	uint64_t early = range.offset && range.offset % getpagesize() == 0;

	*fd = -1;
	if (!*range.path)
		return snprintf(text, room, "filter %#" PRIx64 "/%#" PRIx64 " ", range.offset,
				range.size);
	*fd = open(range.path, O_PATH | O_CLOEXEC);
	return snprintf(text, room, "filter 0x%" PRIx64 "/%#" PRIx64 "@/proc/self/fd/%d ",
			range.offset - early, range.size + early, *fd);
}

int ranges_apply(const struct ranges *ranges, const struct event_set *events)
{
	char text[RANGES_MAX * 80] = "";
	int fds[RANGES_MAX], result, cause;
	size_t length = 0;

	for (size_t i = 0; i < ranges->count; i++)
		length += print_range(text + length, sizeof(text) - length, ranges->items[i],
				      &fds[i]);
	result = event_set_ioctl(events, -1, PERF_EVENT_IOC_SET_FILTER, text);
	cause = errno;
	for (size_t i = 0; i < ranges->count; i++)
		if (fds[i] >= 0)
			close(fds[i]);
	errno = cause;
	return result;
}
