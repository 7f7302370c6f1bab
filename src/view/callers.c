#include "src/view/callers.h"

/* Credits the calls of one path to each of its callers. */
static void add_callers(struct paths *callers, const struct path *all, uint32_t index,
			uint64_t time, uint32_t levels)
{
	uint64_t calls = all[index].calls;

	for (uint32_t node = 0; index && levels; levels--) {
		node = paths_child(callers, node, all[index].symbol);
		callers->all.items[node].calls += calls;
		callers->all.items[node].total += time;
		index = all[index].parent;
	}
}

void callers_open(struct paths *callers, const struct paths *paths, uint32_t levels,
		  bool (*is_chosen)(void *context, const struct symbol *symbol), void *context)
{
	struct view *view = paths->view;
	const struct path *all = paths->all.items;
	bool *chosen = calloc(view->symbols.count + 1, sizeof(*chosen));
	bool *within = calloc(paths->all.count + 1, sizeof(*within));

	paths_open(callers, view);
	if (view_got(view, chosen && within) && !view->failed) {
		for (size_t i = 0; i < view->symbols.count; i++)
			chosen[i] = is_chosen(context, view->symbols.items[i]);
		for (uint32_t i = 1; i < paths->all.count; i++) {
			/* Time counts once, under the outermost call. */
			uint64_t time = within[all[i].parent] ? 0 : all[i].total;

			within[i] = within[all[i].parent] || chosen[all[i].symbol];
			if (chosen[all[i].symbol])
				add_callers(callers, all, i, view->timed ? time : all[i].calls,
					    levels ? levels : CALLER_LEVELS);
		}
	}
	paths_finish(callers, false);
	free(chosen);
	free(within);
}
