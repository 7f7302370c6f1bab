/* The merged tree, and a function's callers: both are trees of paths that fold. */
#include "src/view/browser/screen.h"

#include "src/view/browser/prune.h"
#include "src/view/callers.h"
#include "src/view/chain.h"
#include "src/view/command.h"
#include "src/view/text.h"

#include <stdio.h>

#define CALLS_WIDTH 11
#define HOT_PART 20 /* the hottest path opens as far as it has this part of the time */

struct node {
	uint32_t depth : 30; /* 1 for an outermost call */
	uint32_t is_open : 1;
	uint32_t is_sorted : 1; /* its children are linked in the screen's order */
};

struct graph {
	struct screen screen;
	struct paths *paths;
	struct paths callers;
	VEC(struct node) nodes; /* by path */
	enum path_order order;
	uint64_t prunings; /* the browser's, at the last refresh */
	bool is_touched;   /* until then, the hottest path stays open as the trace is read */
};

static const char *const order_names[] = { "total", "self", "calls", "name", "first" };

static bool shows_callers(const struct graph *graph)
{
	return graph->paths == &graph->callers;
}

static uint32_t first_child(struct graph *graph, uint32_t parent)
{
	struct path_walk walk = { graph->paths, graph->order };
	struct path *all = graph->paths->all.items;
	uint32_t *link = &all[parent].child;
	struct path_step step;

	if (graph->nodes.items[parent].is_sorted || !*link)
		return *link;
	graph->nodes.items[parent].is_sorted = true;
	for (walk_into(&walk, parent, 0); walk_next(&walk, &step); link = &all[step.path].sibling)
		*link = step.path;
	*link = 0;
	return all[parent].child;
}

static uint32_t next_sibling(struct graph *graph, uint32_t path)
{
	first_child(graph, graph->paths->all.items[path].parent);
	return graph->paths->all.items[path].sibling;
}

/* With a @child of 0, this gives the last child. */
static uint32_t child_before(struct graph *graph, uint32_t parent, uint32_t child)
{
	uint32_t before = 0;

	for (uint32_t at = first_child(graph, parent); at && at != child;
	     at = graph->paths->all.items[at].sibling)
		before = at;
	return before;
}

static uint32_t heaviest_child(const struct graph *graph, uint32_t parent)
{
	const struct path *all = graph->paths->all.items;
	uint32_t best = all[parent].child;

	for (uint32_t at = best; at; at = all[at].sibling)
		if (all[at].total > all[best].total ||
		    (all[at].total == all[best].total && all[at].calls > all[best].calls))
			best = at;
	return best;
}

static bool shows_children(const struct graph *graph, uint32_t path, bool into_folded)
{
	return graph->paths->all.items[path].child &&
	       (!path || into_folded || graph->nodes.items[path].is_open);
}

static uint32_t path_after(struct graph *graph, uint32_t path, bool into_folded)
{
	if (shows_children(graph, path, into_folded))
		return first_child(graph, path);
	while (path && !next_sibling(graph, path))
		path = graph->paths->all.items[path].parent;
	return path ? next_sibling(graph, path) : 0;
}

static uint32_t path_before(struct graph *graph, uint32_t path, bool into_folded)
{
	uint32_t parent = graph->paths->all.items[path].parent;
	uint32_t before = path ? child_before(graph, parent, path) : 0;

	if (path && !before)
		return parent;
	while (shows_children(graph, before, into_folded))
		before = child_before(graph, before, 0);
	return before;
}

static enum progress step(struct screen *screen, row_id *row, int direction, bool into_folded)
{
	struct graph *graph = (struct graph *)screen;
	uint32_t path = *row == NO_ROW ? 0 : *row;

	if (screen->view->failed)
		return NOT_FOUND;
	path = (direction > 0 ? path_after : path_before)(graph, path, into_folded);
	if (path)
		*row = path;
	return path ? DONE : NOT_FOUND;
}

static uint64_t whole_of(const struct graph *graph)
{
	const struct path *all = graph->paths->all.items;

	return shows_callers(graph) ? all[all->child].total : all->total;
}

static void open_hottest_path(struct graph *graph)
{
	const struct path *all = graph->paths->all.items;
	uint64_t least = whole_of(graph) / HOT_PART;

	for (uint32_t path = heaviest_child(graph, 0); path && all[path].total >= least;
	     path = heaviest_child(graph, path))
		graph->nodes.items[path].is_open = true;
}

static void refresh(struct screen *screen)
{
	struct graph *graph = (struct graph *)screen;
	const struct path *all;

	if (!graph->paths)
		graph->paths = &screen->browser->analysis.paths;
	all = graph->paths->all.items;
	if (graph->prunings != screen->browser->prunings) {
		graph->prunings = screen->browser->prunings;
		graph->nodes.count = 0;
		graph->is_touched = false;
	}
	if (!view_got(screen->view, vec_extend(&graph->nodes, graph->paths->all.count)))
		return;
	for (size_t i = 1; i < graph->paths->all.count; i++) {
		struct node *node = &graph->nodes.items[i];

		*node = (struct node){ graph->nodes.items[all[i].parent].depth + 1,
				       node->is_open && graph->is_touched };
	}
	graph->nodes.items->is_sorted = false;
	if (!graph->is_touched) {
		open_hottest_path(graph);
		screen->cursor = NO_ROW;
	}
}

static bool is_subject(void *context, const struct symbol *symbol)
{
	return symbol->index == ((struct screen *)context)->subject;
}

/* The calls whose paths were pruned get one caller, so that the subject's numbers are whole. */
static void add_thin_callers(struct graph *graph)
{
	struct screen *screen = &graph->screen;
	const struct profile_row *row = analysis_row(&screen->browser->analysis, screen->subject);
	struct paths *callers = &graph->callers;
	const struct symbol *name =
		view_intern(screen->view, (struct pttrace_function){ THIN_PATHS, "" });
	uint32_t subject = paths_child(callers, 0, screen->subject);
	struct path *all;
	uint32_t thin;

	if (!row || profile_calls(row) <= callers->all.items[subject].calls)
		return;
	thin = paths_child(callers, subject, name->index);
	all = callers->all.items;
	all[thin].calls = profile_calls(row) - all[subject].calls;
	all[thin].total = !screen->view->timed              ? all[thin].calls
			  : row->total > all[subject].total ? row->total - all[subject].total
							    : 0;
	all[subject].calls += all[thin].calls;
	all[subject].total += all[thin].total;
}

/* Paths are added in the same order each time, so the rows of an earlier refresh stay valid. */
static void refresh_callers(struct screen *screen)
{
	struct graph *graph = (struct graph *)screen;

	paths_close(&graph->callers);
	graph->paths = &graph->callers;
	callers_open(&graph->callers, &screen->browser->analysis.paths, 0, is_subject, screen);
	if (screen->browser->prunings && !screen->browser->is_reading && !screen->view->failed) {
		add_thin_callers(graph);
		paths_finish(&graph->callers, false);
	}
	refresh(screen);
}

static char *put_titles(struct screen *screen, char *at)
{
	if (screen->view->timed)
		at = stpcpy(at, shows_callers((struct graph *)screen)
					? "      TOTAL  SHARE"
					: "      TOTAL  SHARE       SELF");
	return PUT(at, "      CALLS    FUNCTION");
}

static char *put_row(struct screen *screen, char *at, row_id row)
{
	const struct graph *graph = (struct graph *)screen;
	const struct path *path = &graph->paths->all.items[row];
	const struct node *node = &graph->nodes.items[row];
	struct view *view = screen->view;
	uint64_t whole = whole_of(graph);

	if (view->timed) {
		at = put_colored_duration(view, PUT(at, " "), path->total);
		at += sprintf(at, " %5.1f%%", whole ? 100.0 * path->total / whole : 0);
		if (!shows_callers(graph))
			at = put_colored_duration(view, PUT(at, " "), path->self);
	}
	at = PUT(align_right(at, put_number(at, path->calls), CALLS_WIDTH), "  ");
	at = put_branch(at, node->depth - 1, graph->nodes.items[screen->cursor].depth - 1,
			path->child, node->is_open);
	if (shows_callers(graph) && path->parent)
		at = PUT(at, "<- ");
	return put_name(view, at, view->symbols.items[path->symbol]->function.name, QUOTE_TEXT);
}

static char *put_status(struct screen *screen, char *at)
{
	const struct graph *graph = (struct graph *)screen;
	struct view *view = screen->view;
	uint32_t symbol = graph->paths->all.items[screen->cursor].symbol;
	const char *module = view->symbols.items[symbol]->function.module;
	size_t columns = terminal_columns(), used;

	if (*module)
		at = PUT(put_short_name(view, at, module, columns / 4), ": ");
	if (shows_callers(graph))
		return put_name(view, at, view->symbols.items[symbol]->function.name, QUOTE_TEXT);
	used = at - view->at;
	return put_chain(graph->paths, at, 0, screen->cursor, columns > used ? columns - used : 1);
}

static char *put_title(struct screen *screen, char *at)
{
	const struct graph *graph = (struct graph *)screen;
	struct view *view = screen->view;

	if (shows_callers(graph))
		at = put_short_name(view, PUT(at, "Callers of "),
				    view->symbols.items[screen->subject]->function.name,
				    terminal_columns() / 2);
	else
		at = PUT(at, "Graph");
	at = stpcpy(at, screen->browser->prunings ? " (thin paths merged)" : "");
	return graph->order ? stpcpy(PUT(at, " by "), order_names[graph->order]) : at;
}

static char *put_graph_command(struct screen *screen, char *at)
{
	const struct graph *graph = (struct graph *)screen;
	struct view *view = screen->view;

	at = put_command(view, at, "graph", view->options->trace);
	if (shows_callers(graph))
		at = put_shell_word(view, PUT(at, " --callers"),
				    view->symbols.items[screen->subject]->function.name);
	return graph->order ? stpcpy(PUT(at, " -s "), order_names[graph->order]) : at;
}

static uint32_t symbol_of(struct screen *screen, row_id row)
{
	return ((struct graph *)screen)->paths->all.items[row].symbol;
}

static bool find_longest(const struct analysis *analysis, uint32_t path, struct event_id *id)
{
	const struct longest_call *longest = analysis_longest(analysis, path);

	if (longest)
		*id = (struct event_id){ longest->position, longest->thread };
	return longest;
}

static bool find_call(struct screen *screen, struct event_id *id)
{
	return find_longest(&screen->browser->analysis, screen->cursor, id);
}

/* The longest call of the subject that came through the cursor's chain of callers. */
static bool find_call_through(struct screen *screen, struct event_id *id)
{
	const struct analysis *analysis = &screen->browser->analysis;
	const struct path *all = analysis->paths.all.items;
	const struct graph *graph = (struct graph *)screen;
	uint32_t depth = graph->nodes.items[screen->cursor].depth, chain[CALLER_LEVELS];
	uint64_t most = 0;

	for (uint32_t at = screen->cursor, i = depth; i--; at = graph->callers.all.items[at].parent)
		chain[i] = graph->callers.all.items[at].symbol;
	for (uint32_t i = 1; i < analysis->paths.all.count; i++) {
		uint32_t level = 0;

		for (uint32_t at = i; level < depth && all[at].symbol == chain[level]; level++)
			at = all[at].parent;
		if (level == depth && analysis_longest(analysis, i) &&
		    analysis_longest(analysis, i)->duration > most && find_longest(analysis, i, id))
			most = analysis_longest(analysis, i)->duration;
	}
	return most;
}

static void reveal(struct screen *screen)
{
	struct graph *graph = (struct graph *)screen;
	const struct path *all = graph->paths->all.items;

	graph->is_touched = true;
	for (uint32_t path = all[screen->cursor].parent; path; path = all[path].parent)
		graph->nodes.items[path].is_open = true;
}

static void fold_all(struct graph *graph, bool is_open)
{
	const struct path *all = graph->paths->all.items;

	for (size_t i = 0; i < graph->nodes.count; i++)
		graph->nodes.items[i].is_open = is_open;
	while (!is_open && all[graph->screen.cursor].parent)
		graph->screen.cursor = all[graph->screen.cursor].parent;
}

static void fold_children(struct graph *graph, uint32_t path, bool is_open)
{
	const struct path *all = graph->paths->all.items;

	graph->nodes.items[path].is_open = true;
	for (uint32_t child = all[path].child; child; child = all[child].sibling)
		graph->nodes.items[child].is_open = is_open;
}

static void go_to(struct screen *screen, uint32_t path)
{
	if (path)
		screen->cursor = path;
	reveal(screen);
}

static enum progress take_key(struct screen *screen, int key)
{
	struct graph *graph = (struct graph *)screen;
	uint32_t path = screen->cursor, parent = graph->paths->all.items[path].parent;
	struct node *node = &graph->nodes.items[path];

	graph->is_touched = true;
	if (key == KEY_CONFIRM || key == '+') {
		node->is_open = !node->is_open;
	} else if (key == KEY_ARROW_RIGHT) {
		node->is_open = true;
	} else if (key == KEY_ARROW_LEFT && shows_children(graph, path, false)) {
		node->is_open = false;
	} else if (key == 'u' || (key == KEY_ARROW_LEFT && parent)) {
		go_to(screen, parent);
	} else if (key == 'n' || key == 'p') {
		go_to(screen,
		      key == 'n' ? next_sibling(graph, path) : child_before(graph, parent, path));
		screen->line += key == 'n' ? 1 : -1;
	} else if (key == 'l') {
		go_to(screen, heaviest_child(graph, path));
		screen->line++;
	} else if (key == 'E' || key == 'C') {
		fold_all(graph, key == 'E');
	} else if (key == 'e' || key == 'c') {
		fold_children(graph, path, key == 'e');
	} else if (key == 's') {
		graph->order = (graph->order + 1) % COUNT_OF(order_names);
		refresh(screen);
	} else {
		return NOT_FOUND;
	}
	return DONE;
}

static void free_graph(struct screen *screen)
{
	struct graph *graph = (struct graph *)screen;

	vec_free(&graph->nodes);
	paths_close(&graph->callers);
}

#define SHARED_MEMBERS                                                                             \
	.size = sizeof(struct graph), .step = step, .put_row = put_row,                            \
	.put_command = put_graph_command, .put_title = put_title, .put_titles = put_titles,        \
	.put_status = put_status, .symbol = symbol_of, .take_key = take_key, .reveal = reveal,     \
	.free = free_graph

const struct screen_type graph_screen = {
	SHARED_MEMBERS,
	.hints = "Enter fold  T longest call  g callers  d details  R report",
	.find_call = find_call,
	.refresh = refresh,
};

const struct screen_type callers_screen = {
	SHARED_MEMBERS,
	.hints = "Enter fold  T longest call this way  d details  Esc back",
	.find_call = find_call_through,
	.refresh = refresh_callers,
};
