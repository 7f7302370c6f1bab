#include "src/record/engines/uprobe/costs.h"

#include "support/glob.h"
#include "support/sorted.h"

#include <stdio.h>
#include <string.h>

#define CULPRITS_MAX 4
#define REPORT_THRESHOLD 200e6 /* nanoseconds */
#define SKIP_TEXT_MAX 900

struct culprit {
	const char *name;
	double cost;
};

typedef VEC(struct culprit) culprit_list;

/* The shorter intervals hold next to none of the program's own work. 0 if there were none. */
static double hit_cost(const uint64_t *intervals)
{
	uint64_t total = 0, seen = 0;

	for (int i = 0; i < COST_STEPS; i++)
		total += intervals[i];
	for (int i = 0; total && i < COST_STEPS; i++) {
		seen += intervals[i];
		if (seen * 4 >= total)
			return (i + 0.5) * COST_STEP;
	}
	return 0;
}

/* The name that --skip needs to remove the probe. */
static const char *name_to_skip(const struct probed_file *file, const struct probe *probe)
{
	return probe->import ? probe->import : binary_name(&file->binary, probe->function);
}

/* The user asked for it by its name, and not just for its module. */
static bool is_named_by_only(const struct probed_files *files, const struct probed_file *file,
			     const struct probe *probe)
{
	for (size_t i = 0; i < files->selection.patterns.count; i++) {
		const struct pattern *pattern = &files->selection.patterns.items[i];

		if (pattern->choice == CHOICE_ONLY &&
		    glob_matches(pattern->function, name_to_skip(file, probe)))
			return true;
	}
	return false;
}

static bool blame(culprit_list *culprits, const char *name, double cost)
{
	for (size_t i = culprits->count; i--;) {
		if (!strcmp(culprits->items[i].name, name)) {
			culprits->items[i].cost += cost;
			return true;
		}
	}
	return vec_push(culprits, (struct culprit){ name, cost });
}

static int by_cost(const void *left, const void *right)
{
	const struct culprit *a = left, *b = right;

	return COMPARE(b->cost, a->cost);
}

/* Only probes with a thousandth of the cost are counted, which keeps the list short. */
static void find_culprits(const struct probed_files *files, const double hit_costs[2], double total,
			  culprit_list *culprits)
{
	for (size_t i = 0; i < files->all.count; i++) {
		const struct probed_file *file = files->all.items[i];
		bool is_readable = file->state == FILE_PROBED && !probed_file_has_changed(file);

		for (size_t k = 0; is_readable && k < file->plan.probes.count; k++) {
			const struct probe *probe = file->plan.probes.items[k];
			double cost = probe->hits * hit_costs[probe->stepped];

			if (cost * 1000 >= total && !is_named_by_only(files, file, probe) &&
			    !blame(culprits, name_to_skip(file, probe), cost))
				return;
		}
	}
	if (culprits->count)
		qsort(culprits->items, culprits->count, sizeof(*culprits->items), by_cost);
}

static void name_culprits(const struct probed_files *files, const double hit_costs[2], double total)
{
	char options[SKIP_TEXT_MAX] = "";
	culprit_list culprits = { 0 };
	double blamed = 0;

	find_culprits(files, hit_costs, total, &culprits);
	for (size_t i = 0; i < culprits.count && i < CULPRITS_MAX; i++) {
		size_t used = strlen(options);

		if (culprits.items[i].cost * 10 < total)
			break;
		blamed += culprits.items[i].cost;
		snprintf(options + used, sizeof(options) - used, " --skip '%.200s'",
			 culprits.items[i].name);
	}
	if (blamed * 2 > total)
		recorder_say(
			files->uprobes->recorder, MESSAGE_NOTE,
			"probes cost about %.1f s, %.0f%% of it in a few small functions; to leave them out, add%s",
			total / 1e9, 100 * blamed / total, options);
	vec_free(&culprits);
}

void costs_report(const struct costs *costs, const struct probed_files *files)
{
	const double hit_costs[2] = { hit_cost(costs->intervals[0]),
				      hit_cost(costs->intervals[1]) };
	const struct uprobes *uprobes = files->uprobes;
	struct perf_writer *writer = uprobes->recorder->writer;
	double total = 0, hits = 0;

	for (size_t i = 0; i < uprobes->probes.count; i++) {
		const struct probe *probe = uprobes->probes.items[i];

		hits += probe->hits;
		total += probe->hits * hit_costs[probe->stepped];
	}
	if (total > 0)
		perf_writer_fact(writer, FACT_PROBE_COST, "%.0f ns", total / hits);
	perf_writer_fact(writer, "probes", "%zu", uprobes->probes.count);
	if (total > 0 && costs->calls)
		perf_writer_fact(writer, "slowed", "probes add about %.1f us to each call",
				 total / costs->calls / 1000);
	else
		perf_writer_fact(writer, "slowed", "probes add microseconds to each call");
	if (total >= REPORT_THRESHOLD)
		name_culprits(files, hit_costs, total);
}
