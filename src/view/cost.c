#include "src/view/cost.h"

#include <string.h>

/* The cost is an average, so what is left of this small a part is mostly its error. */
#define COST_FACTOR_MAX 5

static bool has_only_slow_calls(const struct pttrace_info *info)
{
	for (size_t i = 0; i < info->fact_count; i++)
		if (!strcmp(info->facts[i].key, "shortest call stored"))
			return true;
	return false;
}

const char *cost_warning(struct view *view, uint64_t work)
{
	const struct pttrace_options *trace = view->options->trace;
	uint64_t cost = pttrace_info(view->trace)->subtracted_cost;

	/* The cost counts calls that filters removed. */
	if (!trace || trace->keep || trace->only_modules || trace->min_duration || trace->from ||
	    trace->tids || trace->pids || has_only_slow_calls(pttrace_info(view->trace)) ||
	    cost / COST_FACTOR_MAX <= work)
		return NULL;
	return "the ranking cannot be trusted: tracing cost 5x the work; try --only, or Intel PT";
}
