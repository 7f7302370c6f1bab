/* The tree merged by call path, or turned round to show a function's callers. */
#include "src/view/indent.h"
#include "src/view/paths.h"
#include "src/view/text.h"

#define CALLS_WIDTH 11
/* Without a bound, the callers of deep recursion would grow with the square of its depth. */
#define CALLER_LEVELS 32

static void print_header(struct view *view, bool with_self)
{
	char *at;

	view_print_engine(view);
	at = PUT(paint(view, view->at, BOLD), "#");
	if (view->timed)
		at = stpcpy(at, with_self ? "     TOTAL       SELF " : "     TOTAL ");
	view_commit(view, PUT(paint(view, PUT(at, "     CALLS   FUNCTION"), PLAIN), "\n"));
}

static char *put_time(struct view *view, char *at, uint64_t time)
{
	*at++ = ' ';
	if (!view->options->color)
		return put_duration(at, time);
	return PUT(put_duration(stpcpy(at, duration_color(time)), time), PLAIN);
}

static void print_paths(const struct paths *paths, enum path_order order, bool of_callers)
{
	struct view *view = paths->view;
	struct labels names = { compose_name };
	struct path_walk walk = { paths, order };
	const struct path *path;
	struct path_step step;
	uint32_t margin = 0;

	print_header(view, !of_callers);
	for (walk_into(&walk, 0, 0); (path = walk_next(&walk, &step));) {
		uint32_t levels = levels_for(view, &margin, step.depth, -1);
		char *at = view->at;

		if (view->timed)
			at = put_time(view, at, path->total);
		if (view->timed && !of_callers)
			at = put_time(view, at, path->self);
		at = align_right(at, put_number(at, path->calls), CALLS_WIDTH);
		at = put_indent(PUT(at, " | "), levels);
		if (of_callers && step.depth)
			at = PUT(at, "<- ");
		view_commit(view,
			    PUT(put_label(at, labels_of_symbol(view, &names, path->symbol)), "\n"));
		walk_into(&walk, step.path, step.depth + 1);
	}
	vec_free(&names.by_id);
}

/* Credits the calls of one path to each of its callers. */
static void add_callers(struct paths *callers, const struct path *all, uint32_t index,
			uint64_t time)
{
	uint32_t levels = callers->view->options->levels, node = 0;
	uint64_t calls = all[index].calls;

	for (levels = levels ? levels : CALLER_LEVELS; index && levels; levels--) {
		node = paths_child(callers, node, all[index].symbol);
		callers->all.items[node].calls += calls;
		callers->all.items[node].total += time;
		index = all[index].parent;
	}
}

static void invert(const struct paths *paths, struct paths *callers)
{
	struct view *view = paths->view;
	const struct path *all = paths->all.items;
	bool *chosen = calloc(view->symbols.count + 1, sizeof(*chosen));
	bool *within = calloc(paths->all.count + 1, sizeof(*within));

	if (view_got(view, chosen && within) && !view->failed) {
		for (size_t i = 0; i < view->symbols.count; i++)
			chosen[i] = view_is_chosen(view, view->symbols.items[i]);
		for (uint32_t i = 1; i < paths->all.count; i++) {
			/* Time counts once, under the outermost call. */
			bool counts = view->timed && !within[all[i].parent];

			within[i] = within[all[i].parent] || chosen[all[i].symbol];
			if (chosen[all[i].symbol])
				add_callers(callers, all, i, counts ? all[i].total : 0);
		}
		if (callers->all.count == 1)
			view_none_chosen(view);
	}
	paths_finish(callers, false);
	free(chosen);
	free(within);
}

void view_graph(struct view *view)
{
	static const char *const orders[] = { "total", "self", "calls", "name", "first", NULL };
	const char *sort = view->options->sort ? view->options->sort : "total";
	int order = find_word(view, "-s", sort, strlen(sort), orders, sizeof(*orders));
	struct paths paths, callers;

	paths_read(&paths, view);
	paths_open(&callers, view);
	if (view->options->functions)
		invert(&paths, &callers);
	print_paths(view->options->functions ? &callers : &paths, order, view->options->functions);
	paths_close(&callers);
	paths_close(&paths);
}
