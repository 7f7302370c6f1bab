#include "support/spans.h"

#include "support/sorted.h"

#include <sys/param.h>

bool spans_add(span_list *spans, uint64_t start, uint64_t end, size_t priority, const void *value)
{
	return start >= end || vec_push(spans, (struct span){ start, end, 0, priority, value });
}

bool spans_sort(span_list *spans)
{
	uint64_t reach = 0;

	if (!vec_sort_by_key(spans))
		return false;
	for (size_t i = 0; i < spans->count; i++)
		spans->items[i].reach = reach = MAX(reach, spans->items[i].end);
	return true;
}

const void *spans_find_below(const span_list *spans, uint64_t address, size_t limit)
{
	const struct span *best = NULL;

	for (size_t i = vec_count_up_to(spans, address); i && spans->items[i - 1].reach > address;
	     i--) {
		const struct span *span = &spans->items[i - 1];

		if (span->end > address && span->priority < limit &&
		    (!best || span->priority > best->priority))
			best = span;
	}
	return best ? best->value : NULL;
}

const void *spans_find(const span_list *spans, uint64_t address)
{
	return spans_find_below(spans, address, SIZE_MAX);
}
