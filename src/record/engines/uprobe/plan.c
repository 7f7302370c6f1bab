#include "src/record/engines/uprobe/plan.h"

#include "src/record/engines/uprobe/imports.h"
#include "src/record/engines/uprobe/placing.h"
#include "support/sorted.h"

struct planner {
	struct probe_plan *plan;
	const struct flow *flow;
	const struct plan_request *request;
	struct placing placing;
	struct map imports; /* callees, by the address of their name */
};

struct import {
	struct callee callee;
	bool asked_for; /* by --only, so that its calls are shown wherever they come from */
};

static const struct import *new_import(struct planner *planner, const char *name)
{
	const struct plan_request *request = planner->request;
	const struct binary *binary = planner->flow->binary;
	struct import *import = arena_alloc(&planner->plan->arena, sizeof(*import));
	const struct function *named =
		symbolizer_named(binary->symbolizer, name, binary->module->path, NULL, 0);
	struct provider provider = { "" };
	struct module *library;
	const char *shown;
	unsigned choices;

	if (!import || !named)
		return NULL;
	if (request->resolve)
		provider = request->resolve(request->context, name);
	if (provider.callee && provider.callee->kind != CALLEE_LEAF) {
		import->callee = *provider.callee;
		return import;
	}
	shown = binary_name(binary, named);
	name = arena_printf(&planner->plan->arena, "%s", name); /* the file may be overwritten */
	library = symbolizer_module(binary->symbolizer, provider.library, NULL);
	if (!name || !library)
		return NULL;
	choices = selection_of_symbol(request->selection, library, name).choices;
	import->asked_for = choices & CHOICE_ONLY;
	import->callee = (struct callee){
		.kind = choices & CHOICE_SKIP ? CALLEE_HIDDEN : CALLEE_LEAF,
		.name = name,
		.shown_name = shown,
		.library = provider.library,
		.never_returns = import_never_returns(name),
		.returns_twice = named->flags & (FUNCTION_SETJMP | FUNCTION_SWITCHES_STACK),
		.ends_thread = import_ends_thread(name),
		.calls_back = import_calls_back(name, provider.library),
	};
	if (choices & CHOICE_VALUES)
		import->callee.captures =
			values_for_symbol(request->recorder, request->selection, library, name);
	return import;
}

static const struct import *import_of(struct planner *planner, const char *name)
{
	static const struct import failed = { { CALLEE_HIDDEN } };
	const struct import *import = map_get(&planner->imports, (uintptr_t)name);

	if (import)
		return import;
	import = new_import(planner, name);
	if (import && map_put(&planner->imports, (uintptr_t)name, (void *)import))
		return import;
	planner->placing.out_of_memory = true;
	return &failed;
}

/* NULL for an indirect target. */
static const struct callee *callee_of(struct planner *planner, const struct branch_target *target)
{
	static const struct callee chosen = { CALLEE_PROBED }, nameless = { CALLEE_HIDDEN };
	const struct callee *callee = survey_callee(planner->flow, target);

	switch (target->kind) {
	case TARGET_DIRECT:
		return callee ? callee : &nameless;
	case TARGET_IMPORT:
		return &import_of(planner, target->import)->callee;
	case TARGET_IFUNC:
		return &chosen;
	default:
		return NULL;
	}
}

/* Whether a call needs probes of its own, where the callee's do not show it. */
static bool is_seen_from_outside(struct planner *planner, const struct routine *routine,
				 const struct branch_target *target)
{
	const struct callee *callee = callee_of(planner, target);

	if (callee && callee->kind != CALLEE_LEAF)
		return false;
	if (routine->probed || !callee)
		return routine->probed;
	return target->kind != TARGET_IMPORT || import_of(planner, target->import)->asked_for;
}

static enum departure departure_of(struct planner *planner, const struct routine *routine,
				   const struct transfer *transfer)
{
	const struct branch_target *target = &transfer->target;

	if (transfer->kind == TRANSFER_CALL &&
	    (target->kind != TARGET_INDIRECT || target->operand.kind != OPERAND_UNKNOWN))
		return is_seen_from_outside(planner, routine, target) ? DEPARTURE_CALL
								      : DEPARTURE_NONE;
	if (transfer->kind == TRANSFER_RETURN && routine->probed)
		return DEPARTURE_RETURN;
	if (transfer->kind != TRANSFER_JUMP || !routine->probed)
		return DEPARTURE_NONE;
	return target->kind == TARGET_DIRECT && target->address == routine->function->entry
		       ? DEPARTURE_LOOP
		       : DEPARTURE_JUMP;
}

/* Both give NULL if nothing is to be captured. */
static const struct capture_list *arguments_of(const struct callee *callee)
{
	return callee && callee->captures && callee->captures->at_entry.count
		       ? &callee->captures->at_entry
		       : NULL;
}

static const struct capture_list *result_of(const struct callee *callee)
{
	return callee && callee->captures && callee->captures->at_return.count
		       ? &callee->captures->at_return
		       : NULL;
}

static void plan_departure(struct planner *planner, const struct routine *routine,
			   const struct transfer *transfer)
{
	enum departure departure = departure_of(planner, routine, transfer);
	struct probe *probe =
		departure ? place_departure(&planner->placing, routine, transfer, departure) : NULL;

	if (probe && departure == DEPARTURE_RETURN)
		probe->departure_values = result_of(routine->callee);
	if (!probe || departure == DEPARTURE_RETURN)
		return;
	probe->callee = callee_of(planner, &transfer->target);
	probe->import = probe->callee ? probe->callee->shown_name : NULL;
	if (probe->import)
		probe->departure_values = arguments_of(probe->callee);
	/* A hit has room for the flags or for the target. */
	if (!probe->callee && probe->condition == CONDITION_ALWAYS)
		probe->operand = transfer->target.operand;
}

/* What the place after a call has to report. */
static uint8_t arrival_after(struct planner *planner, const struct routine *routine,
			     const struct transfer *call)
{
	const struct callee *callee = callee_of(planner, &call->target);
	bool only_way =
		!routine->has_table && !(flow_marks(planner->flow, call->insn.end) & MARK_JOIN);

	if (callee && callee->never_returns)
		return 0;
	if (callee && callee->returns_twice && routine->probed)
		return ARRIVAL_RETURN | ARRIVAL_ONLY_RETURN;
	if (is_seen_from_outside(planner, routine, &call->target))
		return ARRIVAL_RETURN |
		       (callee && only_way && routine->probed ? ARRIVAL_ONLY_RETURN : 0);
	return callee && callee->kind == CALLEE_PROBED && callee->ends_unseen ? ARRIVAL_RETURN : 0;
}

static void plan_after_call(struct planner *planner, const struct routine *routine,
			    const struct transfer *call)
{
	const struct callee *callee = callee_of(planner, &call->target);
	uint8_t arrival = arrival_after(planner, routine, call);
	uint64_t address = call->insn.end;
	struct probe *probe;

	if (!arrival || flow_routine_at(planner->flow, address) != routine)
		return;
	probe = place_arrival(&planner->placing, routine, address, arrival,
			      callee && callee->name ? result_of(callee) : NULL);
	if (!probe)
		return;
	if (callee && callee->kind == CALLEE_LEAF && callee->name) {
		probe->returning = callee;
		probe->import = probe->departure ? probe->import : callee->shown_name;
	}
	planner->placing.out_of_memory |= !map_put(&planner->plan->watched, address, probe);
}

static void plan_entry(struct planner *planner, const struct routine *routine)
{
	uint64_t entry = routine->function->entry;

	place_arrival(&planner->placing, routine, entry,
		      ARRIVAL_ENTRY |
			      (entry == planner->flow->binary->file->entry ? ARRIVAL_START : 0) |
			      (routine->falls_through ? ARRIVAL_FALLS : 0),
		      arguments_of(routine->callee));
}

static void plan_pads(struct planner *planner, const struct routine *routine)
{
	for (size_t i = 0; i < routine->extents.count; i++) {
		const struct extent *extent = &routine->extents.items[i];

		for (uint64_t at = extent->start; at < extent->end; at++)
			if (flow_marks(planner->flow, at) & MARK_PAD)
				place_arrival(&planner->placing, routine, at, ARRIVAL_PAD, NULL);
	}
}

static void plan_routine(struct planner *planner, const struct routine *routine)
{
	const struct transfer *transfers = routine->transfers.items;
	size_t count = routine->transfers.count;

	for (size_t i = 0; i < count; i++)
		plan_departure(planner, routine, &transfers[i]);
	if (routine->callee->kind == CALLEE_PROBED)
		plan_entry(planner, routine);
	if (routine->probed)
		plan_pads(planner, routine);
	for (size_t i = 0; i < count; i++)
		if (transfers[i].kind == TRANSFER_CALL)
			plan_after_call(planner, routine, &transfers[i]);
	for (size_t i = 0; i < count; i++)
		if (transfers[i].kind == TRANSFER_RETURN && !result_of(routine->callee))
			move_return(&planner->placing, routine, &transfers[i]);
}

/* In a program at a fixed address, a pointer to a library's function points at its stub. */
static void list_stubs(struct planner *planner)
{
	struct branch_target target;

	for (size_t i = 0; i < planner->flow->extents.count; i++) {
		struct extent extent = planner->flow->extents.items[i];

		if (!(extent.function->flags & FUNCTION_PLT))
			continue;
		for (uint64_t at = extent.start; at < extent.end; at += 8)
			if (flow_stub(planner->flow, at, &target) &&
			    !map_put(&planner->plan->callees, at,
				     (void *)callee_of(planner, &target)))
				planner->placing.out_of_memory = true;
	}
}

static int by_address(const void *left, const void *right)
{
	const struct probe *const *a = left, *const *b = right;

	return COMPARE((*a)->address, (*b)->address);
}

static bool collect_probes(struct probe_plan *plan, const struct placing *placing)
{
	size_t position = 0;

	for (struct probe *probe; (probe = map_next(&placing->probes, &position));)
		if ((probe->arrival || probe->departure) && !vec_push(&plan->probes, probe))
			return false;
	if (plan->probes.count)
		qsort(plan->probes.items, plan->probes.count, sizeof(*plan->probes.items),
		      by_address);
	return true;
}

bool plan_probes(struct probe_plan *plan, const struct flow *flow,
		 const struct plan_request *request)
{
	struct planner planner = { plan, flow, request, placing_make(flow, &plan->arena) };
	bool fine;

	plan->probes.count = 0;
	map_free(&plan->watched);
	for (size_t i = 0; i < flow->routines.count && planner.placing.count <= request->probes_max;
	     i++)
		if (!flow->routines.items[i]->problem)
			plan_routine(&planner, flow->routines.items[i]);
	list_stubs(&planner);
	fine = !planner.placing.out_of_memory && collect_probes(plan, &planner.placing);
	map_free(&planner.placing.probes);
	map_free(&planner.imports);
	return fine;
}

void plan_free(struct probe_plan *plan)
{
	vec_free(&plan->probes);
	map_free(&plan->callees);
	map_free(&plan->watched);
	arena_free(&plan->arena);
}
