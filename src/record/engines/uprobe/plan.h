/* Chooses the probes of a surveyed file. */
#pragma once

#include "src/record/engines/uprobe/survey.h"

/* The file that defines an import. */
struct provider {
	const char *library;         /* its path; "" if there is none */
	const struct callee *callee; /* NULL unless it is one of the program's own libraries */
};

struct plan_request {
	struct selection *selection;
	struct provider (*resolve)(void *context, const char *import); /* may be NULL */
	void *context;
	size_t probes_max;         /* planning stops once there are more probes than this */
	struct recorder *recorder; /* needed only for -A and -R */
};

/* Fills in the probes, replacing any earlier ones. False if memory ran out. */
bool plan_probes(struct probe_plan *plan, const struct flow *flow,
		 const struct plan_request *request);

void plan_free(struct probe_plan *plan);
