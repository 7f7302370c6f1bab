#include "src/view/timeline.h"

#include <inttypes.h>

void timeline_say_left_out(struct view *view, uint64_t calls)
{
	if (calls)
		view_say(
			view,
			"left out %" PRIu64
			" %s deeper than %d levels, which Perfetto cannot show; -H or -F makes the stack shallower",
			calls, calls == 1 ? "frame" : "frames", TIMELINE_LEVELS);
}
