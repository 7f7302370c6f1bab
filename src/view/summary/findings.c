#include "src/view/summary/findings.h"

/* What has less than this part of the time is not listed. */
#define SMALLEST_PART 200

static void rank(struct view *view, ranked_list *list, uint64_t weight, uint32_t index)
{
	view_got(view, vec_push(list, (struct ranked){ -(weight ? weight : 1), index }));
}

static void sort(struct view *view, ranked_list *list, uint64_t least)
{
	view_got(view, vec_sort_by_key(list));
	while (list->count && weight_of(&list->items[list->count - 1]) < least)
		list->count--;
}

static void gather_threads(struct findings *findings, const struct analysis *analysis)
{
	struct view *view = analysis->view;
	struct map processes = { 0 };

	for (uint32_t i = 0; i < analysis->threads.count; i++) {
		struct analysis_thread *thread = &analysis->threads.items[i];

		if (!thread->events)
			continue;
		findings->calls += thread->calls;
		rank(view, &findings->threads,
		     pttrace_info(view->trace)->has_switches ? analysis_cpu_time(thread)
							     : thread->calls,
		     i);
		view_got(view, map_put(&processes, (uint32_t)thread->thread.pid, thread));
	}
	sort(view, &findings->threads, 0);
	findings->processes = processes.count;
	map_free(&processes);
}

static void gather_busiest(struct findings *findings, const struct analysis *analysis)
{
	struct view *view = analysis->view;

	for (size_t i = 0; i < analysis->profile.rows.count; i++) {
		const struct profile_row *row = analysis->profile.rows.items[i];
		uint64_t waited = findings->waiting.by_symbol.items[row->symbol->index];
		uint64_t work = row->self > waited ? row->self - waited : 0;

		work = view->timed ? work : profile_calls(row);
		findings->work += work;
		if (work)
			rank(view, &findings->busiest, work, row->symbol->index);
	}
	sort(view, &findings->busiest, findings->work / SMALLEST_PART);
	for (size_t i = findings->busiest.count; i--;) {
		const struct profile_row *row =
			analysis_row(analysis, findings->busiest.items[i].index);

		if (i < FINDINGS_MAX && profile_calls(row) > 1)
			findings->busy_callee = row->symbol->function.name;
	}
}

static void gather_waits(struct findings *findings, const struct analysis *analysis)
{
	uint64_t least = analysis->paths.all.items->total / SMALLEST_PART + 1;

	for (size_t i = 0; i < findings->waiting.paths.count; i++) {
		const struct off_cpu *off = &findings->waiting.paths.items[i];

		findings->preempted += off->preempted;
		if (off->waited >= least)
			rank(analysis->view, &findings->waits, off->waited, off->path);
	}
	sort(analysis->view, &findings->waits, least);
	if (findings->preempted < least)
		findings->preempted = 0;
}

static void gather_gaps(struct findings *findings, const struct analysis *analysis)
{
	uint64_t most = 0;

	for (size_t i = 0; i < analysis->gaps.count; i++) {
		if (analysis->gaps.items[i] > most) {
			most = analysis->gaps.items[i];
			findings->gap_reason = analysis->view->symbols.items[i];
		}
	}
}

static bool is_listed(const struct findings *findings, const char *module)
{
	for (size_t i = 0; i < findings->stripped.count; i++)
		if (!strcmp(findings->stripped.items[i], module))
			return true;
	return false;
}

/* Only functions that take time count: most programs have a few start-up routines with no name. */
static void gather_stripped(struct findings *findings, const struct analysis *analysis)
{
	uint64_t least = analysis->paths.all.items->total / SMALLEST_PART;
	struct view *view = analysis->view;

	for (size_t i = 0; i < analysis->profile.rows.count; i++) {
		const struct profile_row *row = analysis->profile.rows.items[i];
		const char *module = row->symbol->function.module;

		if (row->symbol->lacks_symbol && findings->stripped.count < FINDINGS_MAX &&
		    (view->timed ? row->total : profile_calls(row)) >= least &&
		    !is_listed(findings, module))
			view_got(view, vec_push(&findings->stripped, module));
	}
}

void findings_gather(struct findings *findings, const struct analysis *analysis)
{
	*findings = (struct findings){ 0 };
	waiting_find(&findings->waiting, analysis);
	if (analysis->view->failed)
		return;
	gather_threads(findings, analysis);
	gather_busiest(findings, analysis);
	gather_gaps(findings, analysis);
	gather_stripped(findings, analysis);
	if (analysis->view->timed) {
		gather_waits(findings, analysis);
		outliers_find(&findings->outliers, analysis);
	}
}

void findings_free(struct findings *findings)
{
	waiting_free(&findings->waiting);
	vec_free(&findings->threads);
	vec_free(&findings->busiest);
	vec_free(&findings->waits);
	vec_free(&findings->stripped);
}
