#include "symbolize/ranges.h"

#include "support/sorted.h"
#include "symbolize/internal.h"

#include <sys/param.h>

static bool add_hole(range_list *ranges, uint64_t start, uint64_t end)
{
	return start >= end ||
	       vec_push(ranges, (struct code_range){ start, end, start, FUNCTION_UNBOUNDED });
}

static bool add_segment(struct module_state *module, const struct segment *segment,
			range_list *ranges)
{
	struct layout *layout = &module->layout;
	uint64_t done = segment->address, end = segment->address + segment->size;

	for (size_t i = 0; i < layout->chunks.count; i++) {
		struct chunk *chunk = &layout->chunks.items[i];
		struct code_range range = { MAX(chunk->start, done), MIN(chunk->end, end) };
		bool is_fragment;

		if (range.start >= range.end)
			continue;
		range.entry = layout_owner(layout, &module->file, chunk, &is_fragment)->entry;
		range.flags = layout_plt_at(layout, range.entry) ? FUNCTION_PLT : 0;
		if (!add_hole(ranges, done, range.start) || !vec_push(ranges, range))
			return false;
		done = range.end;
	}
	return add_hole(ranges, done, end);
}

bool module_ranges(struct module *module, range_list *ranges)
{
	struct module_state *state = module_lock(module);
	bool listed = module_layout(state);
	size_t segments = 0;

	for (size_t i = 0; listed && i < state->file.segments.count; i++) {
		if (state->file.segments.items[i].executable) {
			listed = add_segment(state, &state->file.segments.items[i], ranges);
			segments++;
		}
	}
	module_unlock(state);
	return listed && (segments < 2 || vec_sort_by_key(ranges));
}

struct code_range *range_at(const range_list *ranges, uint64_t address)
{
	size_t count = vec_count_up_to(ranges, address);

	return count && address < ranges->items[count - 1].end ? &ranges->items[count - 1] : NULL;
}
