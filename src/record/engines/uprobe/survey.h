/* Decides which functions of a file get probes, and what a call to each of them needs. */
#pragma once

#include "src/record/engines/uprobe/flow.h"
#include "src/record/engines/uprobe/probe.h"
#include "src/record/session/values.h"

/* Gives each routine its callee, and returns how many are wanted; -1 if memory ran out. */
long survey_select(struct flow *flow, struct recorder *recorder, struct selection *selection,
		   bool is_program, struct probe_plan *plan);

/* After flow_follow(): turns the functions that cannot be probed into leaves, and finds those that
 * may return unseen. */
void survey_settle(struct flow *flow);

/* The function that a direct call or jump enters, or NULL. */
const struct callee *survey_callee(const struct flow *flow, const struct branch_target *target);
