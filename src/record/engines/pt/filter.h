/* --only, on the hardware's address filters. */
#pragma once

#include "src/record/session/events.h"
#include "src/record/session/targets.h"

/* Finds the code, and fits it into @filter_count ranges. The caller frees @ranges. */
int pt_filter_plan(struct recorder *recorder, uint32_t filter_count, target_list *ranges,
		   struct pttrace_error *error);

int pt_filter_apply(struct recorder *recorder, const target_list *ranges,
		    const struct event_set *events, struct pttrace_error *error);
