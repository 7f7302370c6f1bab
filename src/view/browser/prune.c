#include "src/view/browser/prune.h"

#define KEPT UINT32_MAX

/* Each kept path may need a child for its thin ones. */
static uint64_t least_kept(const struct paths *paths, uint32_t *counts)
{
	unsigned bucket = BUCKETS - 1;

	for (size_t i = 1; i < paths->all.count; i++)
		counts[bucket_of(paths->all.items[i].total)]++;
	for (size_t kept = 0; bucket && (kept += counts[bucket]) <= PATHS_MAX / 4;)
		bucket--;
	return bucket_start(bucket + 1);
}

static void keep_with_callers(const struct path *all, uint32_t *moved, uint32_t path)
{
	for (; path && !moved[path]; path = all[path].parent)
		moved[path] = KEPT;
}

static void mark_kept(const struct analysis *analysis, uint32_t *moved, uint64_t least,
		      uint32_t thin)
{
	const struct path *all = analysis->paths.all.items;

	for (size_t i = 0; i < analysis->threads.count; i++)
		keep_with_callers(all, moved, analysis->threads.items[i].at.path);
	for (size_t i = 0; i < analysis->crashes.count; i++)
		keep_with_callers(all, moved, analysis->crashes.items[i].path);
	for (size_t i = 1; i < analysis->paths.all.count; i++)
		if (all[i].total >= least && all[i].symbol != thin)
			moved[i] = KEPT;
}

/* A path moves to an index that is no higher, so this works in place. Meanwhile a moved path's
 * child is the one for its thin paths. */
static void move_paths(struct analysis *analysis, uint32_t *moved, uint32_t thin)
{
	struct longest_call *longest = analysis->longest.items;
	struct path *all = analysis->paths.all.items;
	uint32_t count = 1;

	all->child = 0;
	for (uint32_t i = 1; i < analysis->paths.all.count; i++) {
		struct longest_call call = longest[i];
		struct path path = all[i];
		uint32_t parent = moved[path.parent], *merged = &all[parent].child;

		if (moved[i] == KEPT) {
			all[count] = (struct path){ parent, path.symbol, .calls = path.calls,
						    .measured = path.measured };
			longest[moved[i] = count++] = call;
		} else if (all[parent].symbol == thin) {
			moved[i] = parent;
		} else {
			if (!*merged) {
				all[count] = (struct path){ parent, thin };
				longest[count] = call;
				*merged = count++;
			}
			moved[i] = *merged;
			/* Without timing, calls are the weight. */
			all[*merged].calls += analysis->view->timed ? path.calls : path.total;
			all[*merged].measured += path.total;
			if (call.duration > longest[*merged].duration)
				longest[*merged] = call;
		}
	}
	analysis->longest.count = analysis->paths.all.count = count;
}

static void move_off_cpu(struct analysis *analysis, const uint32_t *moved)
{
	struct map before = analysis->off_cpu;
	struct off_cpu *off, *same;

	analysis->off_cpu = (struct map){ 0 };
	for (size_t at = 0; (off = map_next(&before, &at));) {
		off->path = moved[off->path];
		if ((same = map_get(&analysis->off_cpu, off->path))) {
			same->waited += off->waited;
			same->preempted += off->preempted;
		} else {
			view_got(analysis->view, map_put(&analysis->off_cpu, off->path, off));
		}
	}
	map_free(&before);
}

static void move_references(struct analysis *analysis, const uint32_t *moved)
{
	for (size_t i = 0; i < analysis->threads.count; i++)
		analysis->threads.items[i].at.path = moved[analysis->threads.items[i].at.path];
	for (size_t i = 0; i < analysis->crashes.count; i++)
		analysis->crashes.items[i].path = moved[analysis->crashes.items[i].path];
	for (size_t i = 0; i < analysis->slow.count; i++) {
		struct slow_calls *slow = analysis->slow.items[i];

		for (size_t j = 0; slow && j < slow->count; j++)
			slow->calls[j].caller = moved[slow->calls[j].caller];
	}
	move_off_cpu(analysis, moved);
}

void prune_paths(struct analysis *analysis)
{
	struct view *view = analysis->view;
	struct paths *paths = &analysis->paths;
	uint32_t thin = view_intern(view, (struct pttrace_function){ THIN_PATHS, "" })->index;
	uint32_t *moved = calloc(paths->all.count, sizeof(*moved));
	uint32_t *counts = calloc(BUCKETS, sizeof(*counts));

	analysis_link(analysis);
	if (view_got(view, moved && counts && vec_extend(&analysis->longest, paths->all.count)) &&
	    !view->failed) {
		mark_kept(analysis, moved, least_kept(paths, counts), thin);
		move_paths(analysis, moved, thin);
		move_references(analysis, moved);
		paths_unlink(paths);
		paths_forget_slots(paths);
		analysis->is_linked = false;
	}
	free(moved);
	free(counts);
}
