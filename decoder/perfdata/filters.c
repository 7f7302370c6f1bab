/* Intel PT's address filters, in the text that the kernel was given. */
#include "decoder/model/limits.h"
#include "decoder/perfdata/scan.h"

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
