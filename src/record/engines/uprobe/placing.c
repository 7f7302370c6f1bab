#include "src/record/engines/uprobe/placing.h"

/* A probe moves across this many instructions at most. */
#define MOVE_MAX 16
/* A return is split into this many sites at most, since each takes time to define. */
#define WAYS_MAX 3

/* A place for a probe, and what turns its stack pointer into the one that is wanted. */
struct spot {
	struct insn insn;
	int32_t shift;
	uint8_t condition;
};

static struct probe *used_site(const struct placing *placing, uint64_t address)
{
	struct probe *site = map_get(&placing->sites, address);

	return site && (site->arrival || site->departure) ? site : NULL;
}

static struct probe *site_on(struct placing *placing, const struct routine *routine,
			     const struct insn *insn)
{
	struct probe *site = used_site(placing, insn->address);

	if (site)
		return site;
	site = arena_alloc(placing->arena, sizeof(*site));
	if (!site || !map_put(&placing->sites, insn->address, site)) {
		placing->out_of_memory = true;
		return NULL;
	}
	site->address = insn->address;
	site->function = routine->function;
	site->stepped = insn_handling(insn) == HANDLING_STEPPED;
	site->condition = CONDITION_ALWAYS;
	placing->count++;
	return site;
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
	struct probe *site;

	/* The kernel refuses the padded call that finds a thread's variables. */
	if (insn_handling(branch) == HANDLING_UNSAFE &&
	    (transfer->target.kind != TARGET_IMPORT || branch->flow == X86_BRANCH ||
	     is_join(placing, branch->address) || !step_back(placing, &spot)))
		return NULL;
	site = site_on(placing, routine, &spot.insn);
	if (!site)
		return NULL;
	site->departure = departure;
	site->departure_shift = spot.shift;
	site->condition = insn_condition(branch);
	site->branch_end = branch->end;
	site->branch_size = branch->end - branch->address;
	return site;
}

static int merit(const struct placing *placing, const struct insn *insn)
{
	enum handling handling = insn_handling(insn);

	if (handling == HANDLING_UNSAFE)
		return 0;
	if (used_site(placing, insn->address))
		return 4;
	/* A return may later move to a branch. */
	return handling == HANDLING_STEPPED ? 1 : insn->flow == X86_NO_BRANCH ? 2 : 3;
}

/* Looks for the best spot in the straight code from @address on, and returns its merit. */
static int look_ahead(const struct placing *placing, uint64_t address, bool may_move,
		      struct spot *best, bool *joined)
{
	const struct flow *flow = placing->flow;
	struct spot spot = { 0 };
	int most = 0;

	for (int i = 0; (i < MOVE_MAX || !most) && flow_marks(flow, address) & MARK_START &&
			flow_read(flow, address, &spot.insn);
	     i++, address = spot.insn.end) {
		struct effect effect;
		int here;

		if (i && is_join(placing, address) && most)
			break;
		*joined |= i && is_join(placing, address);
		here = merit(placing, &spot.insn);
		if (here > most) {
			most = here;
			*best = spot;
		}
		if (!most && insn_can_be_passed(&spot.insn))
			continue;
		effect = may_move ? insn_effect(flow->reader, &spot.insn) : (struct effect){ 0 };
		if (!effect.harmless)
			break;
		spot.shift -= effect.stack;
	}
	return most;
}

struct probe *place_arrival(struct placing *placing, const struct routine *routine,
			    uint64_t address, uint8_t arrival)
{
	bool may_move = !routine->has_table || arrival == ARRIVAL_RETURN, joined = false;
	struct probe *site;
	struct spot spot;

	if (!look_ahead(placing, address, may_move, &spot, &joined))
		return NULL;
	site = site_on(placing, routine, &spot.insn);
	if (!site || (site->arrival && site->arrival_address != address))
		return NULL;
	site->arrival |= joined ? arrival & ~ARRIVAL_ONLY_RETURN : arrival;
	site->arrival_address = address;
	site->arrival_shift = spot.shift;
	return site;
}

/* The ways into an epilogue. */
struct ways {
	struct spot spots[WAYS_MAX];
	size_t count;
	bool cheaper;
};

/* A conditional branch must have a probe already: it may lie in a loop. */
static bool add_branch(const struct placing *placing, struct ways *ways, struct spot spot)
{
	const struct probe *site = used_site(placing, spot.insn.address);
	bool conditional = spot.insn.flow == X86_BRANCH;

	if (ways->count == WAYS_MAX || insn_handling(&spot.insn) != HANDLING_EMULATED ||
	    (site && site->departure) || (conditional && !site))
		return false;
	for (size_t i = 0; i < ways->count; i++)
		if (ways->spots[i].insn.address == spot.insn.address)
			return false;
	ways->spots[ways->count++] = spot;
	ways->cheaper = true;
	return true;
}

/* Steps back until a site, a join, or an instruction that cannot be crossed. */
static void go_back(const struct placing *placing, struct spot *spot)
{
	for (int i = 0; i < MOVE_MAX && !is_join(placing, spot->insn.address); i++)
		if (!step_back(placing, spot) || used_site(placing, spot->insn.address))
			return;
}

static bool add_fall_through(const struct placing *placing, struct ways *ways, struct spot spot)
{
	const struct probe *site;
	struct insn before;

	if (!flow_read_before(placing->flow, spot.insn.address, &before))
		return true;
	if (before.flow == X86_BRANCH)
		return add_branch(placing, ways,
				  (struct spot){ before, spot.shift, insn_condition(&before) ^ 1 });
	if (ways->count == WAYS_MAX || !step_back(placing, &spot))
		return false;
	if (!used_site(placing, spot.insn.address))
		go_back(placing, &spot);
	site = used_site(placing, spot.insn.address);
	ways->cheaper |= site != NULL;
	ways->spots[ways->count++] = spot;
	return !site || !site->departure;
}

static bool find_ways(const struct placing *placing, const struct routine *routine,
		      struct spot start, struct ways *ways)
{
	uint64_t address = start.insn.address;

	if (flow_marks(placing->flow, address) & MARK_OPEN || used_site(placing, address))
		return false;
	for (size_t i = 0; is_join(placing, address) && i < routine->transfers.count; i++) {
		const struct transfer *branch = &routine->transfers.items[i];
		struct spot spot = { branch->insn, start.shift, insn_condition(&branch->insn) };

		if (branch->target.kind == TARGET_DIRECT && branch->target.address == address &&
		    !add_branch(placing, ways, spot))
			return false;
	}
	return add_fall_through(placing, ways, start) && ways->cheaper;
}

/* The kernel steps a ret. If all ways into the epilogue can be probed, and some of them for less,
 * then those report the return. */
void move_return(struct placing *placing, const struct routine *routine, const struct transfer *ret)
{
	struct probe *site = used_site(placing, ret->insn.address);
	struct spot start = { ret->insn, 0, CONDITION_ALWAYS };
	struct ways ways = { 0 };

	if (!site || site->arrival || !site->stepped || routine->has_table)
		return;
	site->departure = DEPARTURE_NONE;
	go_back(placing, &start);
	if (!find_ways(placing, routine, start, &ways)) {
		site->departure = DEPARTURE_RETURN;
		return;
	}
	placing->count--;
	for (size_t i = 0;
	     i < ways.count && (site = site_on(placing, routine, &ways.spots[i].insn)); i++) {
		site->departure = DEPARTURE_RETURN;
		site->departure_shift = ways.spots[i].shift;
		site->condition = ways.spots[i].condition;
	}
}
