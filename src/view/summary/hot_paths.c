/* The paths that are kept are the hierarchical heavy hitters: those that are still heavy once the
 * kept paths under them are taken off. Forks between them get a line too, as does a function whose
 * loop multiplies the calls. The threshold rises until the lines fit. */
#include "src/view/summary/hot_paths.h"

#define THINNEST_PERCENT 2
#define LOOP_FACTOR 8
/* Past this threshold, lines are better spent on heavy paths than on loops. */
#define LOOPS_UP_TO_PERCENT 20

/* A path that is heavy enough to matter at the lowest threshold. */
struct node {
	uint32_t path, parent; /* the second is a node */
	uint64_t weight;
	uint64_t explained; /* by kept nodes at or under it */
	uint32_t branches;  /* children with a line at or under them */
	uint32_t chain_start, depth;
	bool is_loop, has_line;
};

typedef VEC(struct node) node_list;

static uint64_t *weigh(const struct analysis *analysis, const struct waiting *waiting)
{
	const struct path *all = analysis->paths.all.items;
	uint64_t *weights = calloc(analysis->paths.all.count, sizeof(*weights));

	if (!view_got(analysis->view, weights))
		return NULL;
	for (size_t i = 0; i < waiting->paths.count; i++) {
		const struct off_cpu *off = &waiting->paths.items[i];

		weights[off->path] = -(off->waited + off->preempted);
	}
	for (size_t i = analysis->paths.all.count - 1; i; i--) {
		weights[i] += all[i].self;
		weights[all[i].parent] += weights[i];
	}
	return weights;
}

static int lightest_first(const void *a, const void *b)
{
	const struct node *first = a, *second = b;

	return first->weight != second->weight ? COMPARE(first->weight, second->weight)
					       : COMPARE(second->path, first->path);
}

/* Lists the nodes depth first, from the root. */
static void list_nodes(node_list *nodes, const struct analysis *analysis, const uint64_t *weights)
{
	const struct path *all = analysis->paths.all.items;
	uint64_t thinnest = weights[0] / 100 * THINNEST_PERCENT + 1;
	struct view *view = analysis->view;
	node_list pending = { 0 };

	view_got(view, vec_push(&pending, (struct node){ .weight = weights[0] }));
	while (pending.count && !view->failed) {
		struct node node = pending.items[--pending.count];
		size_t first = pending.count;

		for (uint32_t child = all[node.path].child; child; child = all[child].sibling)
			if (weights[child] >= thinnest)
				view_got(view,
					 vec_push(&pending, (struct node){ child, nodes->count,
									   weights[child] }));
		qsort(pending.items + first, pending.count - first, sizeof(node), lightest_first);
		view_got(view, vec_push(nodes, node));
	}
	vec_free(&pending);
}

/* Returns how many nodes have a line. */
static size_t choose(node_list *nodes, const struct path *all, unsigned percent, bool with_loops)
{
	uint64_t threshold = nodes->items->weight / 100 * percent + 1;
	size_t lines = 0;

	for (size_t i = 0; i < nodes->count; i++)
		nodes->items[i] = (struct node){ nodes->items[i].path, nodes->items[i].parent,
						 nodes->items[i].weight };
	for (size_t i = nodes->count - 1; i; i--) {
		struct node *node = &nodes->items[i], *parent = &nodes->items[node->parent];
		/* The levels of a recursion count as its outermost call. */
		bool is_recursive = all[node->path].symbol == all[parent->path].symbol;
		bool is_heavy = !is_recursive && node->weight - node->explained >= threshold;

		if (!is_heavy && !node->branches)
			continue;
		node->has_line = is_heavy || node->branches > 1 || (node->is_loop && !is_recursive);
		lines += node->has_line;
		parent->explained += is_heavy ? node->weight : node->explained;
		parent->branches++;
		parent->is_loop |=
			with_loops && all[node->path].calls / LOOP_FACTOR > all[parent->path].calls;
	}
	return lines;
}

static bool fit(node_list *nodes, const struct path *all, size_t lines, bool with_loops)
{
	unsigned most = with_loops ? LOOPS_UP_TO_PERCENT : 100;

	for (unsigned percent = THINNEST_PERCENT; percent <= most; percent += 1 + percent / 8)
		if (choose(nodes, all, percent, with_loops) <= lines)
			return true;
	return false;
}

static void add_lines(struct hot_paths *hot, struct view *view, node_list *nodes, size_t lines)
{
	for (size_t i = 1; i < nodes->count && hot->lines.count < lines; i++) {
		struct node *node = &nodes->items[i];
		const struct node *parent = &nodes->items[node->parent];

		node->chain_start =
			!node->parent || parent->has_line ? node->path : parent->chain_start;
		node->depth = parent->depth + parent->has_line;
		if (node->has_line)
			view_got(view, vec_push(&hot->lines,
						(struct hot_path){ node->chain_start, node->path,
								   node->depth, node->weight }));
	}
}

void hot_paths_find(struct hot_paths *hot, const struct analysis *analysis,
		    const struct waiting *waiting, size_t lines)
{
	uint64_t *weights = weigh(analysis, waiting);
	node_list nodes = { 0 };

	*hot = (struct hot_paths){ .weight = weights ? weights[0] : 0 };
	if (weights)
		list_nodes(&nodes, analysis, weights);
	if (nodes.count && !analysis->view->failed) {
		if (!fit(&nodes, analysis->paths.all.items, lines, true))
			fit(&nodes, analysis->paths.all.items, lines, false);
		add_lines(hot, analysis->view, &nodes, lines);
	}
	vec_free(&nodes);
	free(weights);
}
