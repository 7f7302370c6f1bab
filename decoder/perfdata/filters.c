/* Intel PT's address filters, in the text that the kernel was given. */
#include "decoder/model/limits.h"
#include "decoder/perfdata/scan.h"
#include "support/sorted.h"

#define SEPARATORS " ,\n"

/* @range is OFFSET/SIZE@PATH. One without a path is in the kernel. */
static struct address_filter parse_filter(const char *action, char *range)
{
	struct address_filter filter = { .stops = strstr(action, "stop") };

	filter.offset = strtoull(range, &range, 0);
	if (*range == '/')
		filter.size = strtoull(range + 1, &range, 0);
	filter.path = *range == '@' ? range + 1 : "";
	return filter;
}

int scan_filters(struct scan *scan, const char *text)
{
	struct recording *recording = scan->recording;
	char *copy = arena_printf(&recording->arena, "%s", text), *rest;

	if (!copy)
		return error_nomem(scan->error);
	recording->pt.filtered = true;
	for (char *action = strtok_r(copy, SEPARATORS, &rest), *range;
	     action && (range = strtok_r(NULL, SEPARATORS, &rest));
	     action = strtok_r(NULL, SEPARATORS, &rest)) {
		if (recording->filters.count == FILTERS_MAX)
			return error_set(scan->error, PTTRACE_ELIMIT,
					 "%s has more than the limit of %d address filters",
					 recording->path, FILTERS_MAX);
		if (!vec_push(&recording->filters, parse_filter(action, range)))
			return error_nomem(scan->error);
	}
	return scan_fact(scan, "address filter", text);
}

static int compare_code(const struct address_filter *range, const char *path, uint64_t offset)
{
	int order = strcmp(range->path, path);

	return order ? order : COMPARE(range->offset, offset);
}

int scan_chosen_code(struct scan *scan, struct cursor payload)
{
	struct recording *recording = scan->recording;
	const struct address_filter *last =
		recording->chosen.count ? &recording->chosen.items[recording->chosen.count - 1]
					: NULL;
	struct address_filter range = { .offset = cursor_u64(&payload) };

	range.size = cursor_u64(&payload);
	range.path = cursor_string(&payload);
	range.path = last && !*range.path ? last->path
					  : arena_printf(&recording->arena, "%s", range.path);
	if (!range.path)
		return error_nomem(scan->error);
	if (payload.failed || (last && compare_code(last, range.path, range.offset) >= 0))
		return error_set(scan->error, PTTRACE_EFORMAT,
				 "%s: the list of the code that --only chose is damaged",
				 recording->path);
	recording->pt.filtered = true;
	return scan_allocated(scan, vec_push(&recording->chosen, range));
}

bool recording_chose(const struct recording *recording, const struct module *module,
		     uint64_t file_offset)
{
	const struct address_filter *ranges = recording->chosen.items;
	size_t low = 0, high = recording->chosen.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_code(&ranges[middle], module->path, file_offset) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && file_offset - ranges[low - 1].offset < ranges[low - 1].size &&
	       !strcmp(ranges[low - 1].path, module->path);
}

/* The text cannot hold a separator within a path, so pttrace's recorder writes "?" for one. */
static bool names(const char *written, const char *path)
{
	while (*path && (*written == *path || (*written == '?' && strchr(SEPARATORS, *path))))
		written++, path++;
	return !*written && !*path;
}

bool recording_traces(const struct recording *recording, const struct module *module,
		      uint64_t file_offset)
{
	bool is_limited = false, is_inside = false;

	for (size_t i = 0; i < recording->filters.count; i++) {
		const struct address_filter *filter = &recording->filters.items[i];
		bool matches = file_offset - filter->offset < filter->size &&
			       names(filter->path, module->path);

		if (filter->stops && matches)
			return false;
		is_limited |= !filter->stops;
		is_inside |= matches;
	}
	return is_inside || !is_limited;
}
