#include "src/record/engines/pt/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define RANGES_MAX 7   /* the field in CPUID has three bits */
#define PADDING_MAX 63 /* between functions */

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

int pt_filter_plan(struct recorder *recorder, uint32_t filter_count, target_list *ranges,
		   struct pttrace_error *error)
{
	uint64_t distance = 0;

	if (!filter_count)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"this processor has no address filters for --only; record everything, and narrow the view with -F");
	if (filter_count > RANGES_MAX)
		filter_count = RANGES_MAX;
	if (targets_of_only(recorder, ranges, error))
		return -1;
	while (ranges->count > filter_count) {
		distance = smallest_distance(ranges);
		if (distance == UINT64_MAX)
			return error_set(
				error, PTTRACE_EINVAL,
				"--only names code in %zu files, but this processor has %" PRIu32
				" address filters",
				ranges->count, filter_count);
		targets_join(ranges, distance);
	}
	if (distance > PADDING_MAX)
		recorder_say(
			recorder, MESSAGE_NOTE,
			"this processor has %" PRIu32
			" address filters, so some code between the chosen functions is traced too",
			filter_count);
	return 0;
}

/* A path that the kernel cannot parse is named through a descriptor. */
static const char *path_for_kernel(struct arena *arena, const char *path, int *fd)
{
	*fd = strpbrk(path, FILTER_SEPARATORS) ? open(path, O_PATH | O_CLOEXEC) : -1;
	return *fd < 0 ? path : arena_printf(arena, "/proc/self/fd/%d", *fd);
}

int pt_filter_apply(struct recorder *recorder, const target_list *ranges,
		    const struct event_set *events, struct pttrace_error *error)
{
	struct target named[RANGES_MAX];
	int fds[RANGES_MAX], result = 0;
	const char *text;

	for (size_t i = 0; i < ranges->count; i++) {
		named[i] = ranges->items[i];
		named[i].path = path_for_kernel(&recorder->arena, named[i].path, &fds[i]);
		if (!named[i].path)
			result = -1;
	}
	text = result ? NULL
		      : targets_filter(&(target_list){ named, ranges->count }, &recorder->arena);
	if (!text)
		result = error_nomem(error);
	else if (event_set_ioctl(events, -1, PERF_EVENT_IOC_SET_FILTER, text))
		result = error_os(error, errno, "the kernel rejects the address filter '%s'", text);
	for (size_t i = 0; i < ranges->count; i++)
		if (fds[i] >= 0)
			close(fds[i]);
	return result;
}
