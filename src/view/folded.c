/* Folded stacks, as flamegraph.pl and speedscope read them. */
#include "src/view/paths.h"
#include "src/view/text.h"

/* Each line repeats its whole stack, so deep recursion would give gigabytes. */
#define DEEPEST 1000

static char *compose_frame(struct view *view, char *at, const struct pttrace_function *function)
{
	return put_name(view, at, function->name, QUOTE_FOLDED);
}

static void print_stacks(struct view *view, const struct paths *paths)
{
	struct path_walk walk = { paths, ORDER_NAME, 1 };
	struct labels names = { compose_frame };
	size_t starts[DEEPEST + 2] = { 0 };
	VEC(char) stack = { 0 };
	const struct path *path;
	struct path_step step;

	for (walk_into(&walk, 0, 0); (path = walk_next(&walk, &step));) {
		const struct label *name = labels_of_symbol(view, &names, path->symbol);
		uint64_t weight = step.depth == DEEPEST ? path->total : path->self;
		char *end;

		if (!view_reach(view, &stack, starts[step.depth] + name->size + LABEL_STRIDE))
			continue;
		end = stack.items + starts[step.depth];
		end = step.depth == DEEPEST ? PUT(end, "[deeper frames]") : put_label(end, name);
		if (weight) {
			view_write(view, stack.items, end - stack.items);
			view_commit(view, PUT(put_number(PUT(view->at, " "), weight), "\n"));
		}
		starts[step.depth + 1] = PUT(end, ";") - stack.items;
		if (step.depth < DEEPEST)
			walk_into(&walk, step.path, step.depth + 1);
	}
	vec_free(&stack);
	vec_free(&names.by_id);
}

void view_folded(struct view *view)
{
	struct paths paths;

	paths_read(&paths, view);
	print_stacks(view, &paths);
	paths_close(&paths);
	/* The format has no comments, but a stack without weight is not drawn. */
	view_commit(view, PUT(put_name(view, PUT(view->at, "# engine: "),
				       describe_engine(view->trace).text, QUOTE_FOLDED),
			      " 0\n"));
}
