/* Works from each path's longest call alone. If a callee's longest call is most of its caller's
 * longest, then some call of that caller was about as slow through it. */
#include "src/view/summary/outliers.h"

#define CALLS_MIN 20 /* with fewer, nothing is usual */
#define DURATION_MIN 100000
#define SLOW_FACTOR 10 /* times the usual duration */
#define RARE_FACTOR 10 /* fewer calls than its caller has */
/* A call that is slow by itself is often the machine's doing: a page fault, or an interrupt. */
#define RARE_WEIGHT 10
#define MINOR_FACTOR 50 /* an outlier this much smaller than the first would only distract */

struct candidate {
	uint64_t score; /* negated, as the sort is ascending */
	uint32_t path;
	bool is_rare;
};

static uint64_t longest_of(const struct analysis *analysis, uint32_t path)
{
	const struct longest_call *longest = analysis_longest(analysis, path);

	return longest ? longest->duration - 1 : 0;
}

/* 0 if no call of the path's function was seen whole. */
static uint64_t median_of(const struct analysis *analysis, uint32_t path)
{
	const struct profile_row *row =
		analysis_row(analysis, analysis->paths.all.items[path].symbol);

	return row && row->whole.size ? latencies_percentile(&row->whole, 50) : 0;
}

/* The mean on this path is checked too, as a function may be slow for all calls from one place. */
static bool is_unusual(const struct analysis *analysis, uint32_t index, uint64_t duration)
{
	const struct path *path = &analysis->paths.all.items[index];
	uint64_t others = path->total > duration ? path->total - duration : 0;

	return index && path->calls >= CALLS_MIN &&
	       others / (path->calls - 1) <= duration / SLOW_FACTOR &&
	       median_of(analysis, index) <= duration / SLOW_FACTOR;
}

/* The child with the longest call, if that is over half of @duration; otherwise 0. */
static uint32_t dominant_child(const struct analysis *analysis, uint32_t path, uint64_t duration)
{
	const struct path *all = analysis->paths.all.items;
	uint64_t most = duration / 2;
	uint32_t found = 0;

	for (uint32_t child = all[path].child; child; child = all[child].sibling) {
		if (longest_of(analysis, child) > most) {
			most = longest_of(analysis, child);
			found = child;
		}
	}
	return found;
}

static struct outlier explain(const struct analysis *analysis, const struct candidate *candidate)
{
	const struct path *all = analysis->paths.all.items;
	uint32_t path = candidate->path, child;
	struct outlier outlier = { path, path, path, candidate->is_rare,
				   .duration = longest_of(analysis, path) };
	const struct pttrace_info *info = pttrace_info(analysis->view->trace);
	const struct off_cpu *off;

	while (is_unusual(analysis, all[outlier.outer].parent, outlier.duration))
		outlier.outer = all[outlier.outer].parent;
	while ((child = dominant_child(analysis, outlier.inner, outlier.duration)))
		outlier.inner = child;
	off = map_get(&analysis->off_cpu, outlier.inner);
	outlier.may_be_preempted = !outlier.is_rare &&
				   (!info->has_switches || info->off_cpu_is_syscalls) &&
				   (!off || off->waited < outlier.duration / 2);
	outlier.usual = median_of(analysis, outlier.outer);
	return outlier;
}

/* A parent comes before its children. */
static bool is_at_or_under(const struct path *all, uint32_t path, uint32_t ancestor)
{
	while (path > ancestor)
		path = all[path].parent;
	return path == ancestor;
}

/* One that may be the machine's doing is enough of its kind. */
static bool is_told(const struct outliers *outliers, const struct path *all,
		    const struct candidate *candidate)
{
	uint32_t path = candidate->path;

	for (size_t i = 0; i < outliers->count; i++) {
		uint32_t cause = outliers->items[i].cause;

		if (all[cause].symbol == all[path].symbol || is_at_or_under(all, path, cause) ||
		    is_at_or_under(all, cause, path) ||
		    (outliers->items[i].may_be_preempted && !candidate->is_rare))
			return true;
	}
	return false;
}

void outliers_find(struct outliers *outliers, const struct analysis *analysis)
{
	const struct path *all = analysis->paths.all.items;
	VEC(struct candidate) candidates = { 0 };
	struct view *view = analysis->view;

	outliers->count = 0;
	for (uint32_t i = 1; i < analysis->paths.all.count; i++) {
		uint64_t duration = longest_of(analysis, i);
		bool is_rare;

		if (duration < DURATION_MIN || !all[i].calls)
			continue;
		is_rare = all[i].calls <= all[all[i].parent].calls / RARE_FACTOR &&
			  is_unusual(analysis, all[i].parent, duration);
		if (is_rare ||
		    (!dominant_child(analysis, i, duration) && is_unusual(analysis, i, duration))) {
			uint64_t score = is_rare ? duration : duration / RARE_WEIGHT;

			if (score >= DURATION_MIN)
				view_got(view, vec_push(&candidates,
							(struct candidate){ -score, i, is_rare }));
		}
	}
	if (view_got(view, vec_sort_by_key(&candidates)))
		for (size_t i = 0; i < candidates.count && outliers->count < OUTLIERS_MAX; i++)
			if (-candidates.items[i].score >= -candidates.items->score / MINOR_FACTOR &&
			    !is_told(outliers, all, &candidates.items[i]))
				outliers->items[outliers->count++] =
					explain(analysis, &candidates.items[i]);
	vec_free(&candidates);
}
