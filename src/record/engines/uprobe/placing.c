#include "src/record/engines/uprobe/placing.h"

/* A probe moves across this many instructions at most. */
#define MOVE_MAX 16
/* A return is reported by this many probes at most, since each takes time to define. */
#define PATHS_MAX 3

/* A place for a probe, and what turns its stack pointer into the one that is wanted. */
struct spot {
	struct insn insn;
	int32_t shift;
	uint8_t condition;
};

static struct probe *used_probe(const struct placing *placing, uint64_t address)
{
	struct probe *probe = map_get(&placing->probes, address);

	return probe && (probe->arrival || probe->departure) ? probe : NULL;
}

static struct probe *probe_on(struct placing *placing, const struct routine *routine,
			      const struct insn *insn)
{
	struct probe *probe = used_probe(placing, insn->address);

	if (probe)
		return probe;
	probe = arena_alloc(placing->arena, sizeof(*probe));
	if (!probe || !map_put(&placing->probes, insn->address, probe)) {
		placing->out_of_memory = true;
		return NULL;
	}
	probe->address = insn->address;
	probe->function = routine->function;
	probe->stepped = insn_handling(insn) == HANDLING_STEPPED;
	probe->condition = CONDITION_ALWAYS;
	placing->count++;
	return probe;
}

static bool is_join(const struct placing *placing, uint64_t address)
{
	return flow_marks(placing->flow, address) & MARK_JOIN;
}

/* The instruction before @address, if nothing can tell whether a probe is before or after it. */
static bool step_back(const struct placing *placing, struct spot *spot)
{
	struct effect effect;
	struct insn before;

	if (!flow_read_before(placing->flow, spot->insn.address, &before))
		return false;
	effect = insn_effect(placing->flow->reader, &before);
	if (!effect.harmless || effect.stores || insn_handling(&before) == HANDLING_UNSAFE)
		return false;
	spot->insn = before;
	spot->shift += effect.stack;
	return true;
}

struct probe *place_departure(struct placing *placing, const struct routine *routine,
			      const struct transfer *transfer, enum departure departure)
{
	const struct insn *branch = &transfer->insn;
	struct spot spot = { *branch };
	struct probe *probe;

	/* The kernel refuses the padded call that finds a thread's variables. */
	if (insn_handling(branch) == HANDLING_UNSAFE &&
	    (transfer->target.kind != TARGET_IMPORT || branch->flow == X86_BRANCH ||
	     is_join(placing, branch->address) || !step_back(placing, &spot)))
		return NULL;
	probe = probe_on(placing, routine, &spot.insn);
	if (!probe)
		return NULL;
	probe->departure = departure;
	probe->departure_shift = spot.shift;
	probe->condition = insn_condition(branch);
	probe->branch_end = branch->end;
	probe->branch_size = branch->end - branch->address;
	return probe;
}

static int score(const struct placing *placing, const struct insn *insn)
{
	enum handling handling = insn_handling(insn);

	if (handling == HANDLING_UNSAFE)
		return 0;
	if (used_probe(placing, insn->address))
		return 4;
	/* A return may later move to a branch. */
	return handling == HANDLING_STEPPED ? 1 : insn->flow == X86_NO_BRANCH ? 2 : 3;
}

/* Looks for the best spot in the straight code from @address on, and returns its score. */
static int look_ahead(const struct placing *placing, uint64_t address, bool may_move,
		      struct spot *best, bool *joined)
{
	const struct flow *flow = placing->flow;
	struct spot spot = { 0 };
	int best_score = 0;

	for (int i = 0; (i < MOVE_MAX || !best_score) && flow_marks(flow, address) & MARK_START &&
			flow_read(flow, address, &spot.insn);
	     i++, address = spot.insn.end) {
		struct effect effect;
		int here;

		if (i && is_join(placing, address) && best_score)
			break;
		*joined |= i && is_join(placing, address);
		here = score(placing, &spot.insn);
		if (here > best_score) {
			best_score = here;
			*best = spot;
		}
		if (!best_score && insn_can_be_passed(&spot.insn))
			continue;
		effect = may_move ? insn_effect(flow->reader, &spot.insn) : (struct effect){ 0 };
		if (!effect.harmless)
			break;
		spot.shift -= effect.stack;
	}
	return best_score;
}

struct probe *place_arrival(struct placing *placing, const struct routine *routine,
			    uint64_t address, uint8_t arrival, const struct capture_list *values)
{
	bool may_move = !values && (!routine->has_table || arrival == ARRIVAL_RETURN),
	     joined = false;
	struct probe *probe;
	struct spot spot;

	if (!look_ahead(placing, address, may_move, &spot, &joined))
		return NULL;
	probe = probe_on(placing, routine, &spot.insn);
	if (!probe || (probe->arrival && probe->arrival_address != address))
		return NULL;
	probe->arrival |= joined ? arrival & ~ARRIVAL_ONLY_RETURN : arrival;
	probe->arrival_address = address;
	if (values)
		probe->arrival_values = values;
	probe->arrival_shift = spot.shift;
	return probe;
}

/* The paths into an epilogue. */
struct epilogue_paths {
	struct spot spots[PATHS_MAX];
	size_t count;
	bool cheaper;
};

/* A conditional branch must have a probe already: it may lie in a loop. */
static bool add_branch(const struct placing *placing, struct epilogue_paths *paths,
		       struct spot spot)
{
	const struct probe *probe = used_probe(placing, spot.insn.address);
	bool conditional = spot.insn.flow == X86_BRANCH;

	if (paths->count == PATHS_MAX || insn_handling(&spot.insn) != HANDLING_EMULATED ||
	    (probe && probe->departure) || (conditional && !probe))
		return false;
	for (size_t i = 0; i < paths->count; i++)
		if (paths->spots[i].insn.address == spot.insn.address)
			return false;
	paths->spots[paths->count++] = spot;
	paths->cheaper = true;
	return true;
}

/* Steps back until a probe, a join, or an instruction that cannot be crossed. */
static void go_back(const struct placing *placing, struct spot *spot)
{
	for (int i = 0; i < MOVE_MAX && !is_join(placing, spot->insn.address); i++)
		if (!step_back(placing, spot) || used_probe(placing, spot->insn.address))
			return;
}

static bool add_fall_through(const struct placing *placing, struct epilogue_paths *paths,
			     struct spot spot)
{
	const struct probe *probe;
	struct insn before;

	if (!flow_read_before(placing->flow, spot.insn.address, &before))
		return true;
	if (before.flow == X86_BRANCH)
		return add_branch(placing, paths,
				  (struct spot){ before, spot.shift, insn_condition(&before) ^ 1 });
	if (paths->count == PATHS_MAX || !step_back(placing, &spot))
		return false;
	if (!used_probe(placing, spot.insn.address))
		go_back(placing, &spot);
	probe = used_probe(placing, spot.insn.address);
	paths->cheaper |= probe != NULL;
	paths->spots[paths->count++] = spot;
	return !probe || !probe->departure;
}

static bool find_paths(const struct placing *placing, const struct routine *routine,
		       struct spot start, struct epilogue_paths *paths)
{
	uint64_t address = start.insn.address;

	if (flow_marks(placing->flow, address) & MARK_OPEN || used_probe(placing, address))
		return false;
	for (size_t i = 0; is_join(placing, address) && i < routine->transfers.count; i++) {
		const struct transfer *branch = &routine->transfers.items[i];
		struct spot spot = { branch->insn, start.shift, insn_condition(&branch->insn) };

		if (branch->target.kind == TARGET_DIRECT && branch->target.address == address &&
		    !add_branch(placing, paths, spot))
			return false;
	}
	return add_fall_through(placing, paths, start) && paths->cheaper;
}

/* The kernel steps a ret. If all paths into the epilogue can be probed, and some of them for less,
 * then those report the return. */
void move_return(struct placing *placing, const struct routine *routine, const struct transfer *ret)
{
	struct probe *probe = used_probe(placing, ret->insn.address);
	struct spot start = { ret->insn, 0, CONDITION_ALWAYS };
	struct epilogue_paths paths = { 0 };

	if (!probe || probe->arrival || !probe->stepped || routine->has_table)
		return;
	probe->departure = DEPARTURE_NONE;
	go_back(placing, &start);
	if (!find_paths(placing, routine, start, &paths)) {
		probe->departure = DEPARTURE_RETURN;
		return;
	}
	placing->count--;
	for (size_t i = 0;
	     i < paths.count && (probe = probe_on(placing, routine, &paths.spots[i].insn)); i++) {
		probe->departure = DEPARTURE_RETURN;
		probe->departure_shift = paths.spots[i].shift;
		probe->condition = paths.spots[i].condition;
	}
}
