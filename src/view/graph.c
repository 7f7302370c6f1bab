/* The tree merged by call path, or turned round to show a function's callers. */
#include "src/view/callers.h"
#include "src/view/cost.h"
#include "src/view/indent.h"
#include "src/view/text.h"

#include <stdio.h>

#define CALLS_WIDTH 11

/* The least total that --percent-limit keeps. */
static uint64_t least_total(const struct paths *paths)
{
	const struct path *all = paths->all.items;
	uint64_t whole = 0;

	for (uint32_t i = paths->view->failed ? 0 : all->child; i; i = all[i].sibling)
		whole += all[i].total;
	return (uint64_t)((double)whole * paths->view->options->percent_limit / 100 + 0.999);
}

static void print_pruning(struct view *view, uint64_t least)
{
	const struct view_options *options = view->options;
	char *at = paint(view, view->at, DIM);

	if (options->trace->min_duration) {
		at = put_rounded(PUT(at, "# -t dropped each call under "),
				 options->trace->min_duration);
		at = PUT(at, " before merging; --percent-limit prunes after it\n");
	}
	if (options->percent_limit) {
		at += sprintf(at, "# paths under %g%% (", options->percent_limit);
		at = view->timed ? put_rounded(at, least) : PUT(put_number(at, least), " calls");
		at = PUT(at, ") are left out\n");
	}
	view_commit(view, paint(view, at, PLAIN));
}

static void print_header(struct view *view, bool with_self, uint64_t least)
{
	char *at;

	view_print_engine(view);
	print_pruning(view, least);
	at = PUT(paint(view, view->at, BOLD), "#");
	if (view->timed)
		at = stpcpy(at, with_self ? "     TOTAL       SELF " : "     TOTAL ");
	view_commit(view, PUT(paint(view, PUT(at, "     CALLS   FUNCTION"), PLAIN), "\n"));
}

static void print_paths(const struct paths *paths, enum path_order order, bool of_callers)
{
	struct view *view = paths->view;
	struct labels names = { compose_name };
	struct path_walk walk = { paths, order, least_total(paths) };
	const struct path *path;
	struct path_step step;
	uint32_t margin = 0;

	print_header(view, !of_callers, walk.least);
	for (walk_into(&walk, 0, 0); (path = walk_next(&walk, &step));) {
		uint32_t levels = levels_for(view, &margin, step.depth, -1);
		char *at = view->at;

		if (view->timed)
			at = put_colored_duration(view, PUT(at, " "), path->total);
		if (view->timed && !of_callers)
			at = put_colored_duration(view, PUT(at, " "), path->self);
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

static bool is_chosen(void *view, const struct symbol *symbol)
{
	return view_is_chosen(view, symbol);
}

static void print_callers(const struct paths *paths, enum path_order order)
{
	struct view *view = paths->view;
	struct paths callers;

	callers_open(&callers, paths, view->options->levels, is_chosen, view);
	if (callers.all.count == 1)
		view_none_chosen(view);
	print_paths(&callers, order, true);
	paths_close(&callers);
}

void view_graph(struct view *view)
{
	static const char *const orders[] = { "total", "self", "calls", "name", "first", NULL };
	const char *sort = view->options->sort ? view->options->sort : "total";
	int order = find_word(view, "-s", sort, strlen(sort), orders, sizeof(*orders));
	const char *warning;
	struct paths paths;

	paths_read(&paths, view);
	if (view->options->functions)
		print_callers(&paths, order);
	else
		print_paths(&paths, order, false);
	if (!view->failed && (warning = cost_warning(view, paths.all.items->total)))
		view_say(view, "%s", warning);
	paths_close(&paths);
}
